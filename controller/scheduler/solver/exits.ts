import { at, int, real } from "./indexed.ts";
import { type Flow, type Model, type Piece, UNPLACED } from "./model.ts";
import type { Pausable } from "./step-clock.ts";
import { SLACK } from "./tolerance.ts";

/** Packing only serves to prune, so a hard instance is given up on. */
const MAX_PACKING_TRIES = 100;

/**
 * Removes from each piece's domain the targets whose links could not carry what would have to leave them. Routing
 * would learn that only once the neighbours are placed, and only by trying every detour.
 */
export type ExitFilter = (pieces: readonly Piece[]) => Pausable<void>;

export function createExitFilter({ network, pieces, room, clock }: Model): ExitFilter {
  /** For each target, what is free on each of its links: outwards, and inwards. */
  const links = network.exits.map((exits) => ({
    outward: exits.map((arc) => arc.freeMbps),
    inward: exits.map((arc) => at(network.arcs, arc.id ^ 1).freeMbps),
  }));
  const widest = Float64Array.from(links, ({ outward, inward }) =>
    outward.reduce((most, mbps, index) => Math.max(most, Math.min(mbps, at(inward, index))), 0),
  );
  const traffic = Float64Array.from(pieces, ({ ties }) => ties.reduce((sum, { flow }) => sum + flow.bandwidthMbps, 0));
  /** What each target's widest link would have left if it carried all its residents' flows. */
  const spare = new Float64Array(network.size);

  function admits(target: number, newcomer: Piece): boolean {
    const isEmpty = int(room.occupants, target) === 0;
    const residents = isEmpty ? [newcomer] : pieces.filter((piece) => piece === newcomer || piece.target === target);
    const freeSlots = int(room.freeSlots, target) - 1;
    const leaving: Flow[] = [];
    const mayStay: Flow[] = [];
    const guests: Piece[] = [];
    for (const { ties } of residents) {
      clock.steps += 20 + 10 * ties.length;
      for (const { flow, other } of ties) {
        if (flow.bandwidthMbps === 0 || residents.includes(other)) continue;
        const mayJoin = freeSlots > 0 && other.target === UNPLACED && other.domain.has(target);
        (mayJoin ? mayStay : leaving).push(flow);
        if (mayJoin && !guests.includes(other)) guests.push(other);
      }
    }
    // Each free slot keeps one neighbour's flows off the links. At best those are the heaviest, and all repeats too.
    const staying = freeSlots + mayStay.length - guests.length;
    const fitsAt = (end: "from" | "to", free: readonly number[]) => {
      const loads = (flows: readonly Flow[]) =>
        flows.filter((flow) => !flow.oneWay || residents.includes(flow[end])).map((flow) => flow.bandwidthMbps);
      const all = loads(leaving).concat(loads(mayStay).sort(descending).slice(Math.max(staying, 0)));
      return mayPack(all.sort(descending), free.slice());
    };
    const { outward, inward } = at(links, target);
    return fitsAt("from", outward) && fitsAt("to", inward);
  }

  /** False only when it is proved that the loads, largest first, do not fit. */
  function mayPack(loads: readonly number[], free: number[]): boolean {
    let tries = 0;
    const packFrom = (index: number): boolean => {
      const load = loads[index];
      if (load === undefined || ++tries > MAX_PACKING_TRIES) return true;
      return free.some((mbps, link) => {
        if (load > mbps + SLACK || free.indexOf(mbps) < link) return false;
        free[link] = mbps - load;
        const packed = packFrom(index + 1);
        free[link] = mbps;
        return packed;
      });
    };
    const packed = packFrom(0);
    clock.steps += 60 + tries * (10 + free.length);
    return packed;
  }

  return function* filter(unplaced) {
    spare.set(widest);
    for (const { index, target } of pieces) {
      if (target !== UNPLACED) spare[target] = real(spare, target) - real(traffic, index);
    }
    for (const piece of unplaced) {
      const { domain } = piece;
      clock.steps += domain.size;
      for (let index = domain.size - 1; index >= 0; index--) {
        const target = int(domain.targets, index);
        if (real(traffic, piece.index) > real(spare, target) && !admits(target, piece)) domain.remove(target);
      }
      if (clock.pauseIsDue()) yield;
    }
  };
}

const descending = (a: number, b: number): number => b - a;
