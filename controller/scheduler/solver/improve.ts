import type { Beam } from "./beam.ts";
import type { BranchAndBound } from "./branch-and-bound.ts";
import { at } from "./indexed.ts";
import { type Model, move, type Piece, restorerOf, type Solution, UNPLACED } from "./model.ts";
import type { Random } from "./random.ts";
import type { Pausable } from "./step-clock.ts";
import { justAbove, justBelow } from "./tolerance.ts";

/** Branch and bound puts a few pieces back exactly. A beam copes with more, and can take them far from where they were. */
const DEPTH_FIRST = { maxLifted: 13, maxSteps: 1_000_000 };
const BEAM = { maxLifted: 20, width: 16 };
/** How much dearer a result may be at the start, on average, as a share of the current cost. */
const DRIFT = 0.02;

/**
 * Large neighbourhood search: lift a few related pieces, forbid one of them its target, and let a search
 * put them back. A slightly dearer result is accepted, less so as the steps run out, so that the walk can leave a
 * local optimum. Takes and leaves the model with no movable piece placed.
 */
export function* improve(
  model: Model,
  exact: BranchAndBound,
  beam: Beam,
  start: Solution,
  maxSteps: number,
  random: Random,
): Pausable<Solution> {
  const { clock, movable } = model;
  const deadline = clock.steps + maxSteps;
  let current = start;
  let best = start;
  while (clock.steps < deadline && best.cost > 0 && movable.length > 0) {
    const usesBeam = random() < 0.5;
    const { maxLifted } = usesBeam ? BEAM : DEPTH_FIRST;
    const lifted = chooseRelated(model, current, 2 + Math.floor(random() * (maxLifted - 1)), random);
    for (const piece of movable) move(model, piece, lifted.has(piece) ? UNPLACED : at(current.targets, piece.index));
    const [evicted = at(movable, 0)] = lifted;
    const restoreDomain = restorerOf([evicted]);
    evicted.domain.remove(at(current.targets, evicted.index));
    const drift = (-Math.log(1 - random()) * DRIFT * (deadline - clock.steps)) / maxSteps;
    const cutoff = justAbove(current.cost * (1 + drift));
    const found = usesBeam
      ? yield* beam.search({ root: evicted, width: BEAM.width, cutoff, maxSteps: deadline - clock.steps })
      : (yield* exact.search({ cutoff, maxSteps: Math.min(DEPTH_FIRST.maxSteps, deadline - clock.steps), random }))
          .best;
    restoreDomain();
    current = found ?? current;
    if (current.cost < justBelow(best.cost)) best = current;
  }
  for (const piece of movable) move(model, piece, UNPLACED);
  return best;
}

/** Grows a set from a random piece, along flows and sometimes to a piece that holds room nearby. */
function chooseRelated(model: Model, { targets }: Solution, count: number, random: Random): Set<Piece> {
  const { movable, network, clock } = model;
  const pick = <T>(items: readonly T[]): T | undefined => items[Math.floor(random() * items.length)];
  const rivalOf = (piece: Piece) => {
    const backend = at(targets, piece.index);
    const nearby = pick(at(network.exits, backend))?.head;
    return pick(movable.filter(({ index }) => targets[index] === backend || targets[index] === nearby));
  };
  const chosen = new Set<Piece>();
  for (let attempt = 0; chosen.size < Math.min(count, movable.length) && attempt < 20 * count; attempt++) {
    const member = pick([...chosen]);
    const next = member ? (random() < 0.1 ? rivalOf(member) : pick(member.ties)?.other) : pick(movable);
    if (next && next.domain.targets.length > 1) chosen.add(next);
    clock.steps += 50;
  }
  return chosen;
}
