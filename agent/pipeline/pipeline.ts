import { createHash } from "node:crypto";
import { unpackProgram } from "../../p4/program.ts";
import type { PipelineRecord } from "../stored-state.ts";
import { createShadowTable, type ShadowTable } from "../tables/shadow-table.ts";
import type { Mode, Pipeline, SwitchState, SyncContext } from "./contracts.ts";

type Occupant = PipelineRecord["residents"][number];

/** A cookie depends only on the programs, so an agent that has lost its records still knows the pipeline it wants. */
function cookieOf(residents: readonly Occupant[], { cookieSeed }: Mode): bigint {
  const parts = residents.map(({ slot, uid, program }) => `${slot} ${uid} ${program}`).sort();
  const hash = createHash("sha256").update([cookieSeed, ...parts].join("\n"));
  return hash.digest().readBigUInt64BE() || 1n;
}

/** The record of the next push, which has exactly the residents whose programs are good. */
export function wantedRecord({ nfs, folder, mode }: SyncContext): PipelineRecord {
  const { pipeline, pending } = folder.state;
  const residents = nfs
    .filter(({ program }) => program)
    .map(({ resident: { uid, slot, program } }) => ({ uid, slot, program }));
  const serial = Math.max(pipeline?.serial ?? 0, pending?.serial ?? 0) + 1;
  return { cookie: cookieOf(residents, mode), serial, residents };
}

export function hasResident(record: PipelineRecord | undefined, { uid, slot, program }: Occupant): boolean {
  return record?.residents.some((each) => each.uid === uid && each.slot === slot && each.program === program) ?? false;
}

/** A pipeline's ids are unknown if it was pushed with another fabric or in another mode, or its programs are lost. */
export function hasKnownIds({ blobs, mode }: SyncContext, { cookie, residents }: PipelineRecord): boolean {
  return cookie === cookieOf(residents, mode) && residents.every(({ program }) => blobs.has(program));
}

/** A pipeline with empty shadow tables. Its ids must be known. `isInSync` is as for `createShadowTable`. */
export function openPipeline({ blobs, mode }: SyncContext, record: PipelineRecord, isInSync: boolean): Pipeline {
  const residents = record.residents.map(({ uid, slot, program }): [string, ShadowTable] => {
    const { p4info } = unpackProgram(blobs.get(program) ?? new Uint8Array());
    return [uid, createShadowTable(mode.sectionOf(slot, p4info), isInSync)];
  });
  return { record, fabric: createShadowTable(mode.fabric, isInSync), residents: new Map(residents) };
}

export const shadowsOf = ({ fabric, residents }: Pipeline): ShadowTable[] => [fabric, ...residents.values()];

export const runningIn = (state: SwitchState): Pipeline | undefined =>
  state.kind === "running" ? state.pipeline : undefined;
