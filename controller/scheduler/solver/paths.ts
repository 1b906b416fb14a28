import { at } from "./indexed.ts";
import type { Metric, Path } from "./metric.ts";

/** The cheapest path between two targets that keeps off some arcs, with the detours that have been found from it. */
export interface KnownPath extends Path {
  readonly source: number;
  readonly sink: number;
  readonly banned: readonly number[];
  /** By the id of one more arc to keep off. Null where that leaves no path. */
  detours: Map<number, KnownPath | null> | undefined;
}

/** Finds a demand's paths, and remembers them: the search asks for the same few again and again. */
export class PathFinder {
  readonly #cheapest = new Map<number, KnownPath | null>();

  constructor(
    readonly forward: Metric,
    readonly backward: Metric,
    readonly oneWay: boolean,
  ) {}

  cheapest(source: number, sink: number): KnownPath | null {
    const key = source * this.forward.network.size + sink;
    let known = this.#cheapest.get(key);
    if (known === undefined) {
      known = this.#find(source, sink, [], false);
      this.#cheapest.set(key, known);
    }
    return known;
  }

  /** The cheapest path that keeps off all that `known` does, and no longer books the arc. */
  around(known: KnownPath, arc: number): KnownPath | null {
    known.detours ??= new Map();
    let detour = known.detours.get(arc);
    if (detour === undefined) {
      const banned = this.oneWay ? [...known.banned, arc] : [...known.banned, arc, arc ^ 1];
      // A search that starts near the obstacle meets it at once. From the far end it would fan out in front of it.
      const isNearSink = 2 * known.arcs.findIndex(({ id }) => id >> 1 === arc >> 1) >= known.arcs.length;
      detour = this.#find(known.source, known.sink, banned, isNearSink);
      known.detours.set(arc, detour);
    }
    return detour;
  }

  #find(source: number, sink: number, banned: readonly number[], fromSink: boolean): KnownPath | null {
    const { forward, backward } = this;
    const path = fromSink
      ? backward.findPath(
          sink,
          source,
          banned.map((id) => id ^ 1),
          forward.distancesFrom(source),
        )
      : forward.findPath(source, sink, banned, backward.distancesFrom(sink));
    if (!path) return null;
    const arcs = fromSink ? path.arcs.map(({ id }) => at(forward.network.arcs, id ^ 1)).reverse() : path.arcs;
    return { arcs, price: path.price, source, sink, banned, detours: undefined };
  }
}
