import { seeded } from "../bmv2/switch/seeded.ts";
import type { StoreKind } from "./cluster.ts";
import { FAULTS } from "./faults.ts";
import { EDITS, type Edit } from "./workload.ts";

const FAULTS_PER_SEED = 3;
const EDITS_PER_SEED = 10;
const START_WITHIN_MS = 1500;
/** The longer ones outlast a leader's lease, and the time for which an agent lets its switch be silent. */
const DURATIONS_MS = [50, 300, 300, 1000, 1000, 2000, 3500, 6000];
/** More than etcd takes in one transaction. */
const MANY_RECEIPTS = 140;

export interface Schedule {
  readonly faults: readonly { kind: string; victim: number; atMs: number; forMs: number }[];
  readonly edits: readonly { edit: Edit; atMs: number; receipts: number }[];
}

export const storeOf = (seed: number): StoreKind => (seed % 3 === 0 ? "etcd" : "lmdb");
export const suits = (kind: string, seed: number): boolean => [undefined, storeOf(seed)].includes(FAULTS[kind].store);

/** Faults of different kinds, which often overlap, and the edits to make meanwhile. */
export function scheduleOf(seed: number): Schedule {
  const { below, pick } = seeded(seed);
  const kinds = Object.keys(FAULTS).filter((kind) => suits(kind, seed) && !FAULTS[kind].isAimedOnly);
  const faults = Array.from({ length: FAULTS_PER_SEED }, () => ({
    kind: kinds.splice(below(kinds.length), 1)[0],
    victim: below(3),
    atMs: below(START_WITHIN_MS),
    forMs: pick(DURATIONS_MS),
  }));
  const endMs = Math.max(...faults.map(({ atMs, forMs }) => atMs + forMs));
  const edits = Array.from({ length: EDITS_PER_SEED }, (_, at) => ({
    edit: pick(EDITS)(below),
    // The first ones come just before a fault, which then finds them under way.
    atMs: at < faults.length ? Math.max(0, faults[at].atMs - below(60)) : below(endMs),
    receipts: below(15) === 0 ? MANY_RECEIPTS : 2,
  }));
  return { faults, edits: edits.toSorted((a, b) => a.atMs - b.atMs) };
}
