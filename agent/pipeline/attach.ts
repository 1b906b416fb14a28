import { Blocked } from "../blocked.ts";
import { Refused } from "../p4runtime/failure.ts";
import { fill } from "./fill.ts";
import { isLegible, mirrorsOf, openPipeline, type Pipeline } from "./pipeline.ts";
import { CommitRefused, recordCommit, wantedLayout } from "./push.ts";
import type { Round } from "./round.ts";

/** What a switch runs: a pipeline of ours, none, or one that may be replaced and cannot be kept. */
export type Found = Pipeline | "empty" | "spent";

export interface Memory {
  /** What was found last time. */
  readonly last: Pipeline | undefined;
  /** Whether the switch is expected to hold this very Assignment already. */
  readonly isInSync: boolean;
  /** Whether the switch is known to have a pipeline that is saved and not committed. */
  readonly owesCommit: boolean;
}

/** Finds out what the switch runs and reads its tables. It finishes a push that was cut short. */
export async function attach(round: Round, { last, isInSync, owesCommit }: Memory): Promise<Found> {
  const { session, settings, folder, blobs } = round;
  const cookie = await session.cookie();
  if (cookie === undefined) return "empty";

  const { pending, pipeline: recorded } = folder.state;
  const layout = [pending, recorded, wantedLayout(round)].find((each) => each?.cookie === cookie);
  if (!layout && !settings.overwrite) {
    throw new Blocked(
      "ForeignPipeline",
      `switch ${session.address} runs a pipeline that this agent did not push, and is left alone; start the agent with --overwrite to replace it`,
    );
  }
  if (!layout || !isLegible(layout, blobs, settings)) return giveUp(round);

  const isKnown = last?.layout.cookie === cookie && last.layout.serial === layout.serial;
  const pipeline = isKnown ? last : openPipeline(layout, blobs, settings, isInSync && layout === recorded);
  try {
    for (const mirror of mirrorsOf(pipeline)) await mirror.reread(session);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (settings.overwrite) return giveUp(round);
    throw new Blocked(
      "Unreadable",
      `${error.message}. Writes through Thrift can cause this; start the agent with --overwrite to push the pipeline again`,
    );
  }
  if (layout === recorded) return pipeline;

  // The cookie changes at SAVE, so it does not prove a commit. A second COMMIT is refused and does no harm.
  if (settings.driver.stages) {
    await fill(round, pipeline);
    const refusal = await tryCommit(round);
    if (refusal && owesCommit) throw new CommitRefused(refusal);
  }
  await recordCommit(round, layout);
  return pipeline;
}

/** While someone's saved pipeline waits for its COMMIT, BMv2 refuses every other. */
async function giveUp(round: Round): Promise<"spent"> {
  if (round.settings.driver.stages) await tryCommit(round);
  return "spent";
}

function tryCommit({ session }: Round): Promise<Refused | undefined> {
  return session.commit().then(
    () => undefined,
    (error) => (error instanceof Refused ? error : Promise.reject(error)),
  );
}
