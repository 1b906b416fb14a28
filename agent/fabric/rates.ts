import { groupBy } from "../../base/group-by.ts";
import type { Answer } from "../../metrics/counters.ts";
import type { Rule } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import { type CellCounts, readCells, sumOf } from "./counters.ts";
import { type Allocation, idIn } from "./numbering.ts";
import { forwardingCells, legCell, ruleCells } from "./rule-cells.ts";

/* Rates come from two readings of the rules' counters. Nothing is read until the controller asks. */

const MIN_WINDOW_MS = 1000;
/** A rate over a longer time says too little of the present. */
const MAX_WINDOW_MS = 10_000;
/** A slow read leaves it unclear when the counters were read. The window grows until that is only this share of it. */
const MAX_TIMING_ERROR = 0.03;

export type RuleRates = NonNullable<Answer["rates"]>;

/** A switch as it is while its counters are read. */
export interface Metered {
  readonly session: Session;
  /** Counts the pipelines that have been pushed. */
  readonly serial: number;
  readonly rules: readonly Rule[];
  readonly pairs: Allocation;
}

export interface Sample extends Pick<Metered, "serial" | "pairs"> {
  /** On a clock that is never set. The counters were read within `errorMs` of it. */
  readonly atMs: number;
  readonly errorMs: number;
  /** The metered rules by uid, each once for every port that it starts at. */
  readonly rules: ReadonlyMap<string, readonly Rule[]>;
  readonly counts: CellCounts;
}

const cellsOf = (pairs: Allocation, uid: string): number[] => [
  ...forwardingCells(pairs, uid),
  ruleCells(pairs, uid).dropped,
];

/** Returns a function that reads the metered rules' counters, and gives their rates since an earlier call. */
export function createRateMeter(): (metered: Metered) => Promise<RuleRates> {
  let lastSession: Session | undefined;
  let samples: Sample[] = [];
  return async (metered) => {
    const latest = await takeSample(metered);
    // A switch that has been out of reach may have restarted, and its counters with it.
    const earlier = metered.session === lastSession ? samples : [];
    samples = [...earlier.filter(({ atMs }) => latest.atMs - atMs <= MAX_WINDOW_MS), latest];
    lastSession = metered.session;
    return ratesIn(samples);
  };
}

async function takeSample({ session, serial, pairs, rules: all }: Metered): Promise<Sample> {
  const counted = all.filter(({ uid, metered }) => metered && idIn(pairs, uid) !== undefined);
  const rules = groupBy(counted, ({ uid }) => uid);
  const cells = [...rules.keys()].flatMap((uid) => cellsOf(pairs, uid));
  const askedMs = performance.now();
  const counts = cells.length > 0 ? await readCells(session, cells) : new Map();
  const errorMs = (performance.now() - askedMs) / 2;
  return { atMs: askedMs + errorMs, errorMs, serial, pairs, rules, counts };
}

/** The rates over the shortest window that ends at the last sample and is long enough to trust. */
export function ratesIn(samples: readonly Sample[]): RuleRates {
  const last = samples.at(-1);
  const first = samples.findLast(
    ({ atMs, errorMs }) =>
      last && last.atMs - atMs >= Math.max(MIN_WINDOW_MS, (errorMs + last.errorMs) / MAX_TIMING_ERROR),
  );
  return first && last ? [...last.rules.keys()].flatMap((uid) => rateOf(uid, first, last) ?? []) : [];
}

/** Undefined for a rule that is new, or whose counters have started again. */
function rateOf(uid: string, first: Sample, last: Sample): RuleRates[number] | undefined {
  const { pairs } = last;
  const sources = last.rules.get(uid) ?? [];
  const slot = sources[0]?.slot ?? 0;
  const [before, cells] = [new Set(cellsOf(first.pairs, uid)), cellsOf(pairs, uid)];
  const hasFallen = (cell: number): boolean =>
    !cells.includes(cell) || (last.counts.get(cell)?.packetCount ?? 0n) < (first.counts.get(cell)?.packetCount ?? 0n);
  if (!first.rules.has(uid) || [...before].some(hasFallen)) return undefined;

  const seconds = (last.atMs - first.atMs) / 1000;
  const rateIn = (some: readonly number[]) => {
    // A cell that the rule has gained meanwhile started from zero.
    const from = sumOf(
      first.counts,
      some.filter((cell) => before.has(cell)),
      slot,
    );
    const to = sumOf(last.counts, some, slot);
    return {
      packetsPerSecond: Number(to.packets - from.packets) / seconds,
      bitsPerSecond: (8 * Number(to.bytes - from.bytes)) / seconds,
    };
  };
  const legs = [...new Set(sources.flatMap(({ legs }) => legs.map(({ replica }) => replica)))].flatMap((replica) => {
    const cell = legCell(pairs, uid, replica);
    return cell === ruleCells(pairs, uid).forwarded ? [] : [[replica, rateIn([cell])] as const];
  });
  return { uid, total: rateIn(cells), legs: Object.fromEntries(legs), lowerBound: first.serial !== last.serial };
}
