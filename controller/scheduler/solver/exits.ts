import { at, int, real } from "./indexed.ts";
import type { Pausable } from "./meter.ts";
import { type Flow, type Model, type Piece, UNPLACED } from "./model.ts";
import { SLACK } from "./tolerance.ts";

/** Packing only serves to prune, so a hard instance is given up on. */
const MAX_PACKING_TRIES = 100;

/**
 * Removes from each piece's domain the targets whose cables could not carry what would have to leave them. Routing
 * would learn that only once the neighbours are placed, and only by trying every detour.
 */
export type ExitFilter = (pieces: readonly Piece[]) => Pausable<void>;

export function createExitFilter({ network, pieces, room, meter }: Model): ExitFilter {
  /** For each target, what is free on each of its cables: outwards, and inwards. */
  const cables = network.exits.map((exits) => ({
    outward: exits.map((arc) => arc.freeMbps),
    inward: exits.map((arc) => at(network.arcs, arc.id ^ 1).freeMbps),
  }));
  const widest = Float64Array.from(cables, ({ outward, inward }) =>
    outward.reduce((most, mbps, index) => Math.max(most, Math.min(mbps, at(inward, index))), 0),
  );
  const traffic = Float64Array.from(pieces, ({ ties }) => ties.reduce((sum, { flow }) => sum + flow.bandwidthMbps, 0));
  /** What each target's widest cable would have left if it carried all its residents' flows. */
  const spare = new Float64Array(network.size);

  function admits(target: number, newcomer: Piece): boolean {
    const isEmpty = int(room.occupants, target) === 0;
    const residents = isEmpty ? [newcomer] : pieces.filter((piece) => piece === newcomer || piece.target === target);
    const seats = int(room.seats, target) - 1;
    const leaving: Flow[] = [];
    const mayStay: Flow[] = [];
    const guests: Piece[] = [];
    for (const { ties } of residents) {
      meter.steps += 20 + 10 * ties.length;
      for (const { flow, other } of ties) {
        if (flow.bandwidthMbps === 0 || residents.includes(other)) continue;
        const mayJoin = seats > 0 && other.target === UNPLACED && other.domain.has(target);
        (mayJoin ? mayStay : leaving).push(flow);
        if (mayJoin && !guests.includes(other)) guests.push(other);
      }
    }
    // Each seat keeps one neighbour's flows off the cables. At best those are the heaviest, and all repeats too.
    const staying = seats + mayStay.length - guests.length;
    const fitsOneWay = (end: "from" | "to", free: readonly number[]) => {
      const loads = (flows: readonly Flow[]) =>
        flows.filter((flow) => !flow.oneWay || residents.includes(flow[end])).map((flow) => flow.bandwidthMbps);
      const all = loads(leaving).concat(loads(mayStay).sort(descending).slice(Math.max(staying, 0)));
      return mayPack(all.sort(descending), free.slice());
    };
    const { outward, inward } = at(cables, target);
    return fitsOneWay("from", outward) && fitsOneWay("to", inward);
  }

  /** False only when it is proved that the loads, largest first, do not fit. */
  function mayPack(loads: readonly number[], free: number[]): boolean {
    let tries = 0;
    const packFrom = (index: number): boolean => {
      const load = loads[index];
      if (load === undefined || ++tries > MAX_PACKING_TRIES) return true;
      return free.some((mbps, cable) => {
        if (load > mbps + SLACK || free.indexOf(mbps) < cable) return false;
        free[cable] = mbps - load;
        const packed = packFrom(index + 1);
        free[cable] = mbps;
        return packed;
      });
    };
    const packed = packFrom(0);
    meter.steps += 60 + tries * (10 + free.length);
    return packed;
  }

  return function* filter(unplaced) {
    spare.set(widest);
    for (const { index, target } of pieces) {
      if (target !== UNPLACED) spare[target] = real(spare, target) - real(traffic, index);
    }
    for (const piece of unplaced) {
      const { domain } = piece;
      meter.steps += domain.size;
      for (let index = domain.size - 1; index >= 0; index--) {
        const target = int(domain.targets, index);
        if (real(traffic, piece.index) > real(spare, target) && !admits(target, piece)) domain.remove(target);
      }
      if (meter.pauseIsDue()) yield;
    }
  };
}

const descending = (a: number, b: number): number => b - a;
