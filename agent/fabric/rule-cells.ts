import { cached } from "../../base/cached.ts";
import { groupBy } from "../../base/group-by.ts";
import { FIRST_PORT_CELL, FIRST_RULE_CELL } from "../../p4/fabric/constants.ts";
import type { Rule } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Allocation, allocate, idIn } from "./numbering.ts";

/*
 * Which cells of the fabric's counter count a rule's packets. Every rule has a pair, under its uid, for what it forwards
 * and what it drops. A metered rule also has one for each leg, under "UID REPLICA". A packet is counted in one cell
 * either way, so metering costs the switch nothing, and what a rule has forwarded is the sum over all of its pairs.
 */

/** The last pair is shared by the rules that find no other, and is not reported. */
const MAX_PAIRS = (FIRST_PORT_CELL - FIRST_RULE_CELL) / 2 - 1;

const legKey = (uid: string, replica: string): string => `${uid} ${replica}`;
const firstCellOf = (pair: number): number => FIRST_RULE_CELL + 2 * pair;

interface LegPair {
  readonly key: string;
  readonly uid: string;
  readonly replica: string;
  readonly pair: number;
}

const legPairsByRule = cached(({ ids }: Allocation): ReadonlyMap<string, LegPair[]> => {
  const pairs = Object.entries(ids).flatMap(([key, pair]) => {
    const [uid = "", replica] = key.split(" ");
    return replica === undefined ? [] : { key, uid, replica, pair };
  });
  return groupBy(pairs, ({ uid }) => uid);
});

/**
 * Gives pairs to `rules` and their legs, and returns `previous` itself if nothing changes. A leg's pair stays with its
 * rule when the leg goes, and passes to the next new one, so the rule's count never falls. Legs take at most half of
 * what the rules leave.
 */
export function allocateCells(previous: Allocation, rules: readonly Rule[]): Allocation {
  const byUid = groupBy(rules, ({ uid }) => uid);
  const inherited = new Map<string, string>();
  const [kept, added] = [[] as string[], [] as string[]];
  for (const [uid, sources] of byUid) {
    const wanted = new Set(sources.flatMap(({ metered, legs }) => (metered ? legs : []).map((leg) => leg.replica)));
    const own = legPairsByRule(previous).get(uid) ?? [];
    const vacant = own.filter(({ replica }) => !wanted.has(replica));
    for (const key of [...wanted].map((replica) => legKey(uid, replica))) {
      if (idIn(previous, key) !== undefined) continue;
      const left = vacant.pop();
      if (left) inherited.set(left.key, key);
      else added.push(key);
    }
    kept.push(...own.map(({ key }) => inherited.get(key) ?? key));
  }
  const renamed = Object.entries(inherited.size > 0 ? previous.ids : {}).map(([key, pair]) => [
    inherited.get(key) ?? key,
    pair,
  ]);
  const start = inherited.size > 0 ? { ...previous, ids: Object.fromEntries(renamed) } : previous;
  const legs = [...kept, ...added].slice(0, Math.max(0, MAX_PAIRS - byUid.size) / 2);
  return allocate(start, [...byUid.keys(), ...legs], MAX_PAIRS);
}

/** A rule's own two cells. */
export function ruleCells(pairs: Allocation, uid: string): { forwarded: number; dropped: number } {
  const forwarded = firstCellOf(idIn(pairs, uid) ?? MAX_PAIRS);
  return { forwarded, dropped: forwarded + 1 };
}

/** The cell that counts what a rule sends to one replica. It is the rule's own, if the leg has none. */
export function legCell(pairs: Allocation, uid: string, replica: string): number {
  const pair = idIn(pairs, legKey(uid, replica));
  return pair === undefined ? ruleCells(pairs, uid).forwarded : firstCellOf(pair);
}

/** All the cells that count what a rule forwards. */
export function forwardingCells(pairs: Allocation, uid: string): number[] {
  const legs = legPairsByRule(pairs).get(uid) ?? [];
  return [ruleCells(pairs, uid).forwarded, ...legs.map(({ pair }) => firstCellOf(pair))];
}

/** The cells of all the pairs that have been given out. */
export function cellsInUse({ ids }: Allocation): number[] {
  return Object.values(ids).flatMap((pair) => [firstCellOf(pair), firstCellOf(pair) + 1]);
}
