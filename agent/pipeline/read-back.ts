import { same } from "../../base/same.ts";
import type { PipelineRecord, ReadBack } from "../stored-state.ts";
import { describeGaps, type Gap } from "../tables/gaps.ts";
import { type GapListener, readUnnamedDefaults } from "../tables/read-section.ts";
import { itemOf, type Section } from "../tables/section.ts";
import { type Pipeline, readBackOf, type SyncContext, shadowsOf } from "./pipeline.ts";

/* Stores what a restarted agent could not find out from its switch, so that a restart writes nothing. */

async function update(context: SyncContext, record: PipelineRecord, change: Partial<ReadBack>): Promise<void> {
  const before = readBackOf(context, record);
  const readBack = { ...before, ...change };
  if (!same(readBack, before)) await context.folder.save({ readBack }, context.blobs);
}

/** Call this before anything is written to a new pipeline. `isRepair` is as for `ReadBack`. */
export async function recordFresh(context: SyncContext, record: PipelineRecord, isRepair: boolean): Promise<void> {
  const defaults: ReadBack["defaults"] = {};
  for (const { resident, program } of context.nfs) {
    const section = program && context.mode.sectionOf(resident.slot, program.p4info);
    for (const entity of section ? await readUnnamedDefaults(context.session, section) : []) {
      const { identity, content } = itemOf(entity);
      defaults[identity] = content;
    }
  }
  await update(context, record, { defaults, isRepair });
}

/** What a push cures: entries that were written through Thrift, behind the back of BMv2's P4Runtime server. */
export const isOutOfSync = (pipeline: Pipeline): boolean =>
  shadowsOf(pipeline).some((shadow) => shadow.gaps().some(({ reason }) => reason?.includes("out-of-sync")));

/** Call this when the switch has converged. `wasRead` says that it has just been read. */
export function recordConverged(context: SyncContext, pipeline: Pipeline, wasRead: boolean): Promise<void> {
  const written = Object.fromEntries(shadowsOf(pipeline).flatMap((shadow) => shadow.fingerprints()));
  const isCured = wasRead && !isOutOfSync(pipeline);
  return update(context, pipeline.record, { written, ...(isCured && { isRepair: false }) });
}

const cannotRead = ({ session }: SyncContext, gaps: readonly Gap[], section: Section): string =>
  `switch ${session.address} cannot read ${describeGaps(gaps, section)}`;

/** Tells of what is missing from a resident's entries or counters, as they were just read. */
export function reportLeftOut(context: SyncContext, uid: string, section: Section): GapListener {
  return (gaps) => {
    const message = `${cannotRead(context, gaps, section)}, so that was left out of its entries and counters`;
    context.notify({ uid, warning: true, reason: "Unreadable", message });
  };
}

export const THRIFT_ADVICE =
  "Writes through Thrift can cause this; restart the agent with --overwrite to push the pipeline again";

/** What drift checks leave out, by the uid of the resident whose it is. The fabric's uid is empty. */
export function unreadableIn(context: SyncContext, pipeline: Pipeline | undefined): Map<string, string> {
  if (!pipeline) return new Map();
  const advice = isOutOfSync(pipeline) && !readBackOf(context, pipeline.record).isRepair ? `. ${THRIFT_ADVICE}` : "";
  return new Map(
    [["", pipeline.fabric] as const, ...pipeline.residents].flatMap(([uid, shadow]) => {
      const gaps = shadow.gaps();
      const isHere = uid === "" || context.nfs.some(({ resident }) => resident.uid === uid);
      if (gaps.length === 0 || !isHere) return [];
      return [
        [uid, `${cannotRead(context, gaps, shadow.section)}; that is written, and not checked for drift${advice}`],
      ];
    }),
  );
}
