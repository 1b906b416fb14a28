import { seeded } from "../bmv2/switch/seeded.ts";
import type { StoreKind } from "./cluster.ts";
import { FAULTS } from "./faults.ts";
import { GRABS } from "./greedy-tenant.ts";
import { SWITCHES } from "./wiring.ts";
import { EDITS, type Edit, relayerAcl } from "./workload.ts";

const FAULTS_PER_SEED = 3;
const EDITS_PER_SEED = 10;
const CALM_EDITS = 5;
const START_WITHIN_MS = 1500;
/** The longer ones outlast a leader's lease, and the time for which an agent lets its switch be silent. */
const DURATIONS_MS = [50, 300, 300, 1000, 1000, 2000, 3500, 6000];
/** More than etcd takes in one transaction. */
const MANY_RECEIPTS = 140;

export interface Schedule {
  /** What comes before the faults: a key of GRABS, the switch that it is aimed at, and edits of configs. */
  readonly calm: { grab: string; target: string; edits: readonly Edit[] };
  readonly faults: readonly { kind: string; victim: number; atMs: number; forMs: number }[];
  readonly edits: readonly { edit: Edit; atMs: number; receipts: number }[];
}

export const storeOf = (seed: number): StoreKind => (seed % 3 === 0 ? "etcd" : "lmdb");
export const suits = (kind: string, seed: number): boolean => [undefined, storeOf(seed)].includes(FAULTS[kind].store);

/** Faults of different kinds, which often overlap, and the edits to make meanwhile. */
export function scheduleOf(seed: number): Schedule {
  const { below, pick } = seeded(seed);
  const kinds = Object.keys(FAULTS).filter((kind) => suits(kind, seed) && !FAULTS[kind].isAimedOnly);
  const faults = Array.from({ length: FAULTS_PER_SEED }, () => {
    const [kind] = kinds.splice(below(kinds.length), 1);
    const forMs = (FAULTS[kind].minMs ?? 0) + pick(DURATIONS_MS);
    return { kind, victim: below(3), atMs: below(START_WITHIN_MS), forMs };
  });
  const endMs = Math.max(...faults.map(({ atMs, forMs }) => atMs + forMs));
  const edits = Array.from({ length: EDITS_PER_SEED }, (_, at) => ({
    edit: pick(EDITS)(below),
    // The first ones come just before a fault, which then finds them under way.
    atMs: at < faults.length ? Math.max(0, faults[at].atMs - below(60)) : below(endMs),
    receipts: below(15) === 0 ? MANY_RECEIPTS : 2,
  }));
  const calm = {
    grab: pick(Object.keys(GRABS)),
    target: pick(SWITCHES),
    edits: Array.from({ length: CALM_EDITS }, () => relayerAcl(below)),
  };
  return { calm, faults, edits: edits.toSorted((a, b) => a.atMs - b.atMs) };
}
