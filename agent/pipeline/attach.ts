import { Refused } from "../p4runtime/channel.ts";
import { Blocked, CommitRefused } from "../status.ts";
import { fill } from "./fill.ts";
import {
  hasKnownIds,
  openPipeline,
  type Pipeline,
  readBackOf,
  type StepOutcome,
  type SyncContext,
  shadowsOf,
  twinOf,
  type Unread,
  wantedRecord,
} from "./pipeline.ts";
import { commit, recordCommit } from "./push.ts";
import { isOutOfSync, THRIFT_ADVICE } from "./read-back.ts";

/** Finds out what the switch runs and reads its tables. It finishes a push that was cut short. */
export async function attach(context: SyncContext, { kind, last }: Unread): Promise<StepOutcome> {
  const { session, settings, folder, isInSync } = context;
  const cookie = await session.cookie();
  if (cookie === undefined) return { state: { kind: "empty" } };

  const { pending, pipeline: committed } = folder.state;
  const wanted = wantedRecord(context);
  const record = [pending, committed, wanted, twinOf(wanted, context.mode), wantedRecord(context, false)].find(
    (each) => each?.cookie === cookie,
  );
  if (!record && !settings.overwrite) {
    throw new Blocked(
      "ForeignPipeline",
      `switch ${session.address} runs a pipeline that this agent did not push, and is left alone; start the agent with --overwrite to replace it`,
    );
  }
  if (!record || !hasKnownIds(context, record)) return giveUp(context);

  const isKnown = last?.record.cookie === cookie && last.record.serial === record.serial;
  const pipeline = isKnown ? last : openPipeline(context, record, isInSync && record === committed);
  let isAnswered = false;
  for (const shadow of shadowsOf(pipeline)) if (await shadow.reread(session)) isAnswered = true;
  // Only a start of the agent repairs, and only once, so no fault in reading can cause push after push.
  if (settings.overwrite && !last && isOutOfSync(pipeline) && !readBackOf(context, record).isRepair)
    return giveUp(context, true);
  if (!isAnswered && !settings.overwrite) refuseIfUnread(context, pipeline);
  const state = { kind: "running", pipeline } as const;
  if (record === committed) return { state };

  // The cookie changes at SAVE, so it does not prove a commit. A second COMMIT is refused and does no harm.
  const filled = settings.driver.stages ? await fill(context, pipeline) : undefined;
  const refusal = await tryCommit(context, () => commit(context, record));
  if (refusal && kind === "uncommitted") throw new CommitRefused(refusal);
  await recordCommit(context, record);
  return { state, quarantines: filled?.quarantines };
}

/** A switch that refuses every read may not run what its cookie says. */
function refuseIfUnread({ session }: SyncContext, pipeline: Pipeline): void {
  const [reason] = shadowsOf(pipeline).flatMap((shadow) => shadow.gaps().flatMap((gap) => gap.reason ?? []));
  if (reason === undefined) return;
  const advice = isOutOfSync(pipeline)
    ? THRIFT_ADVICE
    : "Restart it, or restart the agent with --overwrite to write to it unread";
  throw new Blocked("Unreadable", `switch ${session.address} refuses every read: ${reason}. ${advice}`);
}

/** Leaves the pipeline to be replaced. While someone's saved pipeline waits for its COMMIT, BMv2 refuses every other. */
async function giveUp(context: SyncContext, isRepair = false): Promise<StepOutcome> {
  await tryCommit(context, () => context.session.commit());
  return { state: { kind: "replaceable", isRepair } };
}

async function tryCommit({ settings }: SyncContext, attempt: () => Promise<void>): Promise<Refused | undefined> {
  try {
    if (settings.driver.stages) await attempt();
  } catch (error) {
    if (error instanceof Refused) return error;
    throw error;
  }
}
