import { invalid, messageOf } from "../../base/fleet-error.ts";
import { MARK_VALID, withoutMarkValid } from "../../bmv2/link/mark-valid.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import { tagOf } from "../state/loaded.ts";
import { writeNative } from "../state/native-registers.ts";
import { initialValues, reportMisfits } from "../state/start.ts";
import { Blocked, CommitRefused } from "../status.ts";
import type { PipelineRecord } from "../stored-state.ts";
import { noneIfRefused, readCounters } from "../tables/read-section.ts";
import { renumber } from "../tables/section.ts";
import { versionOf } from "./catalog.ts";
import { fill } from "./fill.ts";
import {
  hasResident,
  openPipeline,
  type Pipeline,
  type Quarantine,
  runningIn,
  type StepOutcome,
  type SwitchState,
  type SyncContext,
  twinOf,
  wantedRecord,
} from "./pipeline.ts";
import { recordFresh, reportLeftOut } from "./read-back.ts";

/**
 * Replaces the switch's pipeline with the wanted one. If that cannot be built or is refused, the residents
 * that are new in it are to be quarantined, and the switch must be read again.
 */
export async function push(context: SyncContext, state: SwitchState): Promise<StepOutcome> {
  const { session, settings, mode, folder, blobs, pushes } = context;
  const old = runningIn(state);
  const key = context.nfs.flatMap(({ resident, program }) => (program ? versionOf(resident) : [])).join("\n");
  pushes.check(key);
  const wanted = { ...wantedRecord(context), orphans: old && (await mode.orphansAfter?.(context, old)) };
  const record = withGates(context, wanted.cookie === old?.record.cookie ? twinOf(wanted, mode) : wanted, old?.record);
  const newcomers = context.nfs.filter(({ resident, program }) => program && !hasResident(old?.record, resident));
  const unknown = { kind: "unknown", last: old } as const;
  const shut = new Set(record.residents.flatMap(({ slot, gate }) => (gate ? slot : [])));
  const built = await mode.build(context, newcomers, { cpuPort: settings.cpuPort, tag: tagOf(record), shut });
  if ("error" in built) return { state: unknown, quarantines: [built] };

  await folder.save({ pending: record }, blobs);
  // The counters are read now, because reads go to the new pipeline after SAVE.
  const counters = old && settings.driver.stages ? await countersToCarry(context, old, record) : [];
  await mode.beforePush?.(context);
  pushes.noteSent(key);
  try {
    await send(context, built, record.cookie);
  } catch (refusal) {
    if (!(refusal instanceof Refused)) throw refusal;
    const advice = `check that it is device ${settings.switch.deviceId} and suits the ${settings.driverName} driver`;
    const error = `${refusal.message}; ${old ? mode.afterRefusedPush : advice}`;
    pushes.noteRefused(key, error);
    if (newcomers.length === 0) throw new Blocked("PushFailed", error);
    return { state: unknown, quarantines: newcomers.map(({ resident }) => ({ resident, part: "program", error })) };
  }

  // At its next check the agent would take the pipeline for someone else's, or find none, and push again.
  if ((await session.cookie()) !== record.cookie) {
    const problem = `switch ${session.address} took a pipeline, and does not show its cookie`;
    const why = new Blocked("PushFailed", `${problem}; check its log, and restart the agent to push again`);
    pushes.noteFutile(key, why);
    throw why;
  }
  await recordFresh(context, record, state.kind === "replaceable" && state.isRepair === true);
  const pipeline = openPipeline(context, record, false);
  const quarantines = settings.driver.stages ? await fillAndCommit(context, pipeline, counters) : [];
  quarantines.push(...(await initializeNative(context)));
  await recordCommit(context, record);
  return { state: { kind: "running", pipeline }, quarantines };
}

/**
 * Saves a pipeline, or pushes it to a switch that cannot stage one. The embedded switch of release 551445d lacks a
 * primitive that the linker uses, and only its refusal tells it from BMv2.
 */
async function send({ session, settings }: SyncContext, built: Program, cookie: bigint): Promise<void> {
  if (!settings.driver.stages) return session.push(built, cookie);
  try {
    await session.save(built, cookie);
  } catch (refusal) {
    if (!(refusal instanceof Refused && refusal.message.includes(`primitive ${MARK_VALID}`))) throw refusal;
    await session.save(withoutMarkValid(built), cookie);
  }
}

/** Says which gates start shut: those of NFs whose state is carried, and of those that must be written before they run. */
function withGates(
  { nfs, states }: SyncContext,
  record: PipelineRecord,
  old: PipelineRecord | undefined,
): PipelineRecord {
  const residents = record.residents.map((each): PipelineRecord["residents"][number] => {
    const nf = nfs.find(({ resident }) => resident.uid === each.uid);
    if (!each.state || !nf) return each;
    const stays = old?.residents.some(({ uid, slot }) => uid === each.uid && slot === each.slot);
    if (stays && states.loaded.isPortable(each.uid) && !nf.resident.discardsState) return { ...each, gate: "carried" };
    return nf.resident.transfer || nf.entries?.registers.length ? { ...each, gate: "shut" } : each;
  });
  return { ...record, residents };
}

/** Writes configs' registers on a switch that has no channel. It has no gates either, so its NF is running by then. */
async function initializeNative({ nfs, session, settings }: SyncContext): Promise<Quarantine[]> {
  const quarantines: Quarantine[] = [];
  for (const nf of nfs.filter(({ program, entries }) => program && !program.state && entries?.registers.length)) {
    try {
      if (settings.driver.registers !== "p4runtime")
        throw invalid(`the ${settings.driverName} driver cannot reach them`);
      if (nf.program) await writeNative(session, nf.program.p4info, initialValues(nf));
    } catch (error) {
      session.ended.throwIfAborted();
      const problem = `its registers cannot be written: ${messageOf(error)}; take them out of its config`;
      quarantines.push({ resident: nf.resident, part: "entries", error: problem });
    }
  }
  return quarantines;
}

/** Fills a saved pipeline while the old one still forwards, and then swaps it in. */
async function fillAndCommit(context: SyncContext, saved: Pipeline, counters: Entity[]): Promise<Quarantine[]> {
  const { session } = context;
  const { quarantines } = await fill(context, saved);
  // Refusals are ignored: they are for the counters of entries that have gone meanwhile.
  await session.write(counters.map((entity) => ({ type: Update_Type.MODIFY, entity })));
  await commit(context, saved.record).catch((error) => {
    throw error instanceof Refused ? new CommitRefused(error) : error;
  });
  return quarantines;
}

/** Swaps in the saved pipeline of `record`, with its NFs' state. */
export function commit(context: SyncContext, record: PipelineRecord): Promise<void> {
  const { session, settings, states } = context;
  return states.commit(context, record, () => settings.aroundCommit(() => session.commit()));
}

/** Stores that the pipeline of `record` now forwards, and tells of the registers that this cleared. */
export async function recordCommit(context: SyncContext, record: PipelineRecord): Promise<void> {
  const { folder, blobs, nfs, settings } = context;
  for (const { resident } of nfs) {
    const [before, now] = [folder.state.pipeline, record].map((each) =>
      each?.residents.find(({ uid }) => uid === resident.uid),
    );
    // A record of the first release does not say which programs have registers.
    const packed = before && !before.state && !folder.state.pipeline?.cpuPort ? blobs.get(before.program) : undefined;
    const hadRegisters = before?.state || (packed && unpackProgram(packed).p4info.registers.length > 0);
    if (!hadRegisters || now?.gate === "carried") continue;
    // Its clients go on if all that has happened is that its new program has no registers.
    const isUpdate = now && !now.state && now.program !== before?.program && !resident.discardsState;
    const names = before?.state?.registers.map(({ name }) => name);
    if (isUpdate && names && context.written.has(resident.uid)) await reportMisfits(context, { resident }, names);
    else await context.reportReset(resident, `the pipeline of ${settings.name} was pushed again`);
  }
  await folder.save({ pipeline: record, pending: undefined }, blobs);
  settings.log.info(`pushed a pipeline with ${record.residents.length} NF${record.residents.length === 1 ? "" : "s"}`);
}

/** Under the new pipeline's ids. A counter keeps its id through a change of program, since p4c makes that from its name. */
async function countersToCarry(context: SyncContext, old: Pipeline, next: PipelineRecord): Promise<Entity[]> {
  const { session, mode, nfs } = context;
  const parts: Entity[][] = [];
  for (const { resident, program } of nfs) {
    const before = old.residents.get(resident.uid)?.section;
    if (!before || !program) continue;
    const { toSwitch } = mode.sectionOf(resident.slot, program.p4info);
    const counters = await readCounters(session, before, reportLeftOut(context, resident.uid, before));
    parts.push(counters.map((entity) => renumber(entity, (id) => toSwitch(before.toProgram(id)))));
  }
  const staying = old.record.residents.filter((resident) => hasResident(next, resident));
  return [...parts, await mode.countersToCarry(context, staying).catch(noneIfRefused)].flat();
}
