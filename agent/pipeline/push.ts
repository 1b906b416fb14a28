import { messageOf } from "../../base/fleet-error.ts";
import { link } from "../../bmv2/link/link.ts";
import type { Program } from "../../p4/program.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Blocked } from "../blocked.ts";
import { cellEntity, readTally } from "../fabric/tally.ts";
import { Refused } from "../p4runtime/failure.ts";
import type { Layout } from "../stored-state.ts";
import { readCounters } from "../tables/counters.ts";
import { REPLICATION } from "../tables/read-section.ts";
import type { Nf } from "./catalog.ts";
import { fill } from "./fill.ts";
import { holds, layoutOf } from "./layout.ts";
import { openPipeline, type Pipeline } from "./pipeline.ts";
import type { Round } from "./round.ts";

/** The switch took a pipeline and would not swap it in. */
export class CommitRefused extends Blocked {
  constructor(refusal: Refused) {
    super(
      "PushFailed",
      `${refusal.message}. The pipeline from before cannot be restored or changed, though it may still forward; restart the switch`,
    );
  }
}

/** The layout that holds exactly the residents whose programs are good. */
export function wantedLayout({ nfs, folder, settings }: Round): Layout {
  return layoutOf(
    nfs.filter(({ program }) => program).map(({ resident }) => resident),
    folder.state,
    settings,
  );
}

/**
 * Replaces the switch's pipeline with the wanted one, filled. If that cannot be built or is refused,
 * it blames the residents that are new, and returns undefined.
 */
export async function push(round: Round, old: Pipeline | undefined): Promise<Pipeline | undefined> {
  const { settings, session, folder, blobs } = round;
  const layout = wantedLayout(round);
  const newcomers = round.nfs.filter(({ resident }) => holds(layout, resident) && !holds(old?.layout, resident));
  const program = build(round, newcomers);
  if (!program) return undefined;

  await folder.save({ pending: layout }, blobs);
  // After SAVE, reads go to the new pipeline.
  const counters = old ? await countersToCarry(round, old, layout) : [];
  if (settings.mode === "dedicated" && settings.driver.leaksReplication) await clearReplication(round);
  try {
    await (settings.driver.stages ? session.save(program, layout.cookie) : session.push(program, layout.cookie));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const message = `${error.message}; ${aftermath(round, old)}`;
    if (newcomers.length === 0) throw new Blocked("PushFailed", message);
    for (const nf of newcomers) round.blame(nf, "program", message);
    return undefined;
  }

  const pipeline = openPipeline(layout, blobs, settings, false);
  if (settings.driver.stages) {
    await fill(round, pipeline);
    // The counter of an entry that has gone meanwhile is refused, and rightly.
    await session.write(counters.map((entity) => ({ type: Update_Type.MODIFY, entity })));
    await settings
      .aroundCommit(() => session.commit())
      .catch((error) => Promise.reject(error instanceof Refused ? new CommitRefused(error) : error));
  }
  await recordCommit(round, layout);
  return pipeline;
}

/** Stores that `layout` now forwards, and tells of the registers that this cleared. */
export async function recordCommit({ folder, blobs, nfs, notify, settings }: Round, layout: Layout): Promise<void> {
  const before = folder.state.pipeline;
  await folder.save({ pipeline: layout, pending: undefined }, blobs);
  settings.log.info(`pushed a pipeline with ${layout.residents.length} NF${layout.residents.length === 1 ? "" : "s"}`);
  for (const { resident, program } of nfs) {
    if (!program?.p4info.registers.length || !holds(before, resident) || !holds(layout, resident)) continue;
    const message = `the registers of ${resident.name} were cleared, because the pipeline of ${settings.name} was pushed again`;
    notify({ uid: resident.uid, warning: true, reason: "StateReset", message });
  }
}

function build({ nfs, settings, blame }: Round, newcomers: Nf[]): Program | undefined {
  if (settings.mode === "dedicated") return nfs.find(({ program }) => program)?.program ?? settings.driver.idle?.();
  const linkAll = (some: readonly Nf[]): Program =>
    link(new Map(some.flatMap(({ resident, program }) => (program ? [[resident.slot, program]] : []))));
  const failsAlone = (nf: Nf): boolean => {
    try {
      linkAll([nf]);
      return false;
    } catch {
      return true;
    }
  };
  try {
    return linkAll(nfs);
  } catch (error) {
    if (newcomers.length === 0) throw error;
    // If they fail only together, the last one to come goes first.
    const culprit = newcomers.find(failsAlone) ?? newcomers.at(-1);
    if (culprit) blame(culprit, "program", `it cannot be linked: ${messageOf(error)}`);
    return undefined;
  }
}

async function countersToCarry({ session, folder }: Round, old: Pipeline, layout: Layout): Promise<Entity[]> {
  const staying = old.layout.residents.filter((resident) => holds(layout, resident));
  const parts: Entity[][] = [];
  for (const { uid } of staying) {
    const mirror = old.residents.get(uid);
    if (mirror) parts.push(await readCounters(session, mirror.section));
  }
  if (old.fabric) {
    const tally = await readTally(
      session,
      folder.state.numbering.tallies,
      staying.map(({ slot }) => slot),
    );
    parts.push([...tally].map(([cell, data]) => cellEntity(cell, data)));
  }
  return parts.flat();
}

/** A Dedicated resident keeps its own ids, so groups that outlived the push would double its copies. */
async function clearReplication({ session }: Round): Promise<void> {
  // A read crashes BMv2 if it has no pipeline.
  if ((await session.cookie()) === undefined) return;
  const entities = await session.read(REPLICATION);
  await session.write(entities.map((entity) => ({ type: Update_Type.DELETE, entity })));
}

function aftermath({ settings }: Round, old: Pipeline | undefined): string {
  if (!old) return `check that it is device ${settings.switch.deviceId} and suits the ${settings.driverName} driver`;
  if (settings.mode === "shared") return "the pipeline from before keeps forwarding";
  return "the pipeline from before is not restored, since its NF has left";
}
