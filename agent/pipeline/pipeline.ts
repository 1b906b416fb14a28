import { unpackProgram } from "../../p4/program.ts";
import type { Blobs } from "../data-folder.ts";
import { FABRIC_SECTION } from "../fabric/vocabulary.ts";
import type { Settings } from "../options.ts";
import type { Layout } from "../stored-state.ts";
import { createMirror, type Mirror } from "../tables/mirror.ts";
import { cookieOf, sectionOf } from "./layout.ts";

/** A pipeline of ours on the switch, and what its tables hold. */
export interface Pipeline {
  readonly layout: Layout;
  /** Absent on a Dedicated target. */
  readonly fabric?: Mirror;
  /** By uid. */
  readonly residents: ReadonlyMap<string, Mirror>;
}

/** False for one that was pushed with another fabric or in another mode, or whose programs are lost: its ids are unknown. */
export function isLegible({ cookie, residents }: Layout, blobs: Blobs, settings: Settings): boolean {
  return cookie === cookieOf(residents, settings) && residents.every(({ program }) => blobs.has(program));
}

/** A legible layout with empty tables. `isInSync` is as for a mirror. */
export function openPipeline(layout: Layout, blobs: Blobs, settings: Settings, isInSync: boolean): Pipeline {
  const residents = layout.residents.map(({ uid, slot, program }): [string, Mirror] => {
    const { p4info } = unpackProgram(blobs.get(program) ?? new Uint8Array());
    return [uid, createMirror(sectionOf(slot, p4info, settings), isInSync)];
  });
  const fabric = settings.mode === "shared" ? createMirror(FABRIC_SECTION, isInSync) : undefined;
  return { layout, fabric, residents: new Map(residents) };
}

export function mirrorsOf({ fabric, residents }: Pipeline): Mirror[] {
  return [...(fabric ? [fabric] : []), ...residents.values()];
}
