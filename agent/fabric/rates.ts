import { groupBy } from "../../base/group-by.ts";
import type { Answer } from "../../metrics/counters.ts";
import type { Rule } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import { type CellCounts, readCells, sumOf } from "./counters.ts";
import { type Allocation, idIn } from "./numbering.ts";
import { forwardingCells, legCell, ruleCells } from "./rule-cells.ts";

/* Rates come from two readings of the rules' counters. Nothing is read until the controller asks. */

export const MIN_WINDOW_MS = 1000;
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

/** When counters were read: within `errorMs` of `atMs`, on a clock that is never set. */
export interface Timed {
  readonly atMs: number;
  readonly errorMs: number;
}

export async function timed(read: () => Promise<CellCounts>): Promise<Timed & { counts: CellCounts }> {
  const askedMs = performance.now();
  const counts = await read();
  const errorMs = (performance.now() - askedMs) / 2;
  return { atMs: askedMs + errorMs, errorMs, counts };
}

/** The samples that a window which ends at the last one may start at. */
export const recentOf = <S extends Timed>(samples: readonly S[]): S[] =>
  samples.filter(({ atMs }) => (samples.at(-1)?.atMs ?? atMs) - atMs <= MAX_WINDOW_MS);

/** The shortest window that ends at the last sample and is long enough to trust. */
export function windowIn<S extends Timed>(
  samples: readonly S[],
  maxError = MAX_TIMING_ERROR,
): [first: S, last: S] | undefined {
  const last = samples.at(-1);
  const first = samples.findLast(
    ({ atMs, errorMs }) => last && last.atMs - atMs >= Math.max(MIN_WINDOW_MS, (errorMs + last.errorMs) / maxError),
  );
  return first && last && [first, last];
}

export interface Sample extends Timed, Pick<Metered, "serial" | "pairs"> {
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
    samples = recentOf([...earlier, latest]);
    lastSession = metered.session;
    return ratesIn(samples);
  };
}

async function takeSample({ session, serial, pairs, rules: all }: Metered): Promise<Sample> {
  const counted = all.filter(({ uid, metered }) => metered && idIn(pairs, uid) !== undefined);
  const rules = groupBy(counted, ({ uid }) => uid);
  const cells = [...rules.keys()].flatMap((uid) => cellsOf(pairs, uid));
  const reading = await timed(async () => (cells.length > 0 ? readCells(session, cells) : new Map()));
  return { ...reading, serial, pairs, rules };
}

export function ratesIn(samples: readonly Sample[]): RuleRates {
  const [first, last] = windowIn(samples) ?? [];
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
