import { createHash } from "node:crypto";
import { linkedIds } from "../../p4/fabric/merge-p4info.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { FABRIC_DIGEST } from "../fabric/vocabulary.ts";
import type { Settings } from "../options.ts";
import type { Layout, StoredState } from "../stored-state.ts";
import { createSection, type Section } from "../tables/section.ts";

type Occupant = Layout["residents"][number];
type Mode = Pick<Settings, "mode">;

/** It follows from what the pipeline holds, so an agent that has lost its records still knows the one that it wants. */
export function cookieOf(residents: readonly Occupant[], { mode }: Mode): bigint {
  const parts = residents.map(({ slot, uid, program }) => `${slot} ${uid} ${program}`).sort();
  const hash = createHash("sha256").update([mode === "shared" ? FABRIC_DIGEST : mode, ...parts].join("\n"));
  return hash.digest().readBigUInt64BE() || 1n;
}

/** The layout of the next push. */
export function layoutOf(residents: readonly Occupant[], { pipeline, pending }: StoredState, mode: Mode): Layout {
  return {
    cookie: cookieOf(residents, mode),
    serial: Math.max(pipeline?.serial ?? 0, pending?.serial ?? 0) + 1,
    residents: residents.map(({ uid, slot, program }) => ({ uid, slot, program })),
  };
}

export function holds(layout: Layout | undefined, { uid, slot, program }: Occupant): boolean {
  return layout?.residents.some((each) => each.uid === uid && each.slot === slot && each.program === program) ?? false;
}

/** A Dedicated target's resident keeps its own ids, and has the switch's groups and sessions to itself. */
export function sectionOf(slot: number, p4info: P4Info, { mode }: Mode): Section {
  return mode === "shared"
    ? createSection(p4info, linkedIds(p4info, slot))
    : createSection(p4info, (id) => id, { replicates: true });
}
