import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import { Blocked } from "../status.ts";
import type { PipelineRecord } from "../stored-state.ts";
import { readCounters } from "../tables/read-section.ts";
import { fill } from "./fill.ts";
import {
  hasResident,
  openPipeline,
  type Pipeline,
  type Quarantine,
  type StepOutcome,
  type SyncContext,
  wantedRecord,
} from "./pipeline.ts";

/** The switch took a pipeline and would not swap it in. */
export class CommitRefused extends Blocked {
  constructor(refusal: Refused) {
    super(
      "PushFailed",
      `${refusal.message}. The pipeline from before cannot be restored or changed, though it may still forward; restart the switch`,
    );
  }
}

/**
 * Replaces the switch's pipeline with the wanted one. If that cannot be built or is refused, the residents
 * that are new in it are to be quarantined, and the switch must be read again.
 */
export async function push(context: SyncContext, old: Pipeline | undefined): Promise<StepOutcome> {
  const { settings, mode, session, folder, blobs } = context;
  const record = wantedRecord(context);
  const newcomers = context.nfs.filter(({ resident, program }) => program && !hasResident(old?.record, resident));
  const unknown = { kind: "unknown", last: old } as const;
  const built = mode.build(context, newcomers);
  if ("error" in built) return { state: unknown, quarantines: [built] };

  await folder.save({ pending: record }, blobs);
  // The counters are read now, because reads go to the new pipeline after SAVE.
  const counters = old ? await countersToCarry(context, old, record) : [];
  await mode.beforePush?.(context);
  try {
    await (settings.driver.stages ? session.save(built, record.cookie) : session.push(built, record.cookie));
  } catch (refusal) {
    if (!(refusal instanceof Refused)) throw refusal;
    const advice = `check that it is device ${settings.switch.deviceId} and suits the ${settings.driverName} driver`;
    const error = `${refusal.message}; ${old ? mode.afterRefusedPush : advice}`;
    if (newcomers.length === 0) throw new Blocked("PushFailed", error);
    return { state: unknown, quarantines: newcomers.map(({ resident }) => ({ resident, part: "program", error })) };
  }

  const pipeline = openPipeline(context, record, false);
  const quarantines = settings.driver.stages ? await fillAndCommit(context, pipeline, counters) : [];
  await recordCommit(context, record);
  return { state: { kind: "running", pipeline }, quarantines };
}

/** Fills a saved pipeline while the old one still forwards, and then swaps it in. */
async function fillAndCommit(context: SyncContext, saved: Pipeline, counters: Entity[]): Promise<Quarantine[]> {
  const { session, settings } = context;
  const { quarantines } = await fill(context, saved);
  // Refusals are ignored: they are for the counters of entries that have gone meanwhile.
  await session.write(counters.map((entity) => ({ type: Update_Type.MODIFY, entity })));
  await settings
    .aroundCommit(() => session.commit())
    .catch((error) => Promise.reject(error instanceof Refused ? new CommitRefused(error) : error));
  return quarantines;
}

/** Stores that the pipeline of `record` now forwards, and tells of the registers that this cleared. */
export async function recordCommit(context: SyncContext, record: PipelineRecord): Promise<void> {
  const { folder, blobs, nfs, notify, settings } = context;
  const before = folder.state.pipeline;
  await folder.save({ pipeline: record, pending: undefined }, blobs);
  settings.log.info(`pushed a pipeline with ${record.residents.length} NF${record.residents.length === 1 ? "" : "s"}`);
  for (const { resident, program } of nfs) {
    if (!program?.p4info.registers.length || !hasResident(before, resident) || !hasResident(record, resident)) continue;
    const message = `the registers of ${resident.name} were cleared, because the pipeline of ${settings.name} was pushed again`;
    notify({ uid: resident.uid, warning: true, reason: "StateReset", message });
  }
}

async function countersToCarry(context: SyncContext, old: Pipeline, next: PipelineRecord): Promise<Entity[]> {
  const staying = old.record.residents.filter((resident) => hasResident(next, resident));
  const parts: Entity[][] = [];
  for (const [uid, { section }] of old.residents) {
    if (staying.some((each) => each.uid === uid)) parts.push(await readCounters(context.session, section));
  }
  return [...parts, await context.mode.countersToCarry(context, staying)].flat();
}
