import type { Search } from "./branch-and-bound.ts";
import { at } from "./indexed.ts";
import { type Model, move, type Piece, type Solution, UNPLACED } from "./model.ts";
import type { Random } from "./random.ts";
import type { Pausable } from "./step-clock.ts";
import { justAbove, justBelow } from "./tolerance.ts";

const MAX_LIFTED = 13;
const STEPS_PER_MOVE = 1_000_000;
/** How much dearer a result may be at the start, on average, as a share of the current cost. */
const DRIFT = 0.05;

/**
 * Large neighbourhood search: lift a few related pieces, forbid one of them its target, and let branch and bound
 * put them back. A slightly dearer result is accepted, less so as the steps run out, so that the walk can leave a
 * local optimum. Takes and leaves the model with no movable piece placed.
 */
export function* improve(
  model: Model,
  search: Search,
  start: Solution,
  maxSteps: number,
  random: Random,
): Pausable<Solution> {
  const { clock, movable } = model;
  const deadline = clock.steps + maxSteps;
  let current = start;
  let best = start;
  while (clock.steps < deadline && best.cost > 0) {
    const lifted = chooseRelated(model, current, 2 + Math.floor(random() * (MAX_LIFTED - 1)), random);
    for (const piece of movable) move(model, piece, lifted.has(piece) ? UNPLACED : at(current.targets, piece.index));
    const [evicted = at(movable, 0)] = lifted;
    evicted.domain.remove(at(current.targets, evicted.index));
    const drift = (-Math.log(1 - random()) * DRIFT * (deadline - clock.steps)) / maxSteps;
    const outcome = yield* search({ cutoff: justAbove(current.cost * (1 + drift)), maxSteps: STEPS_PER_MOVE, random });
    evicted.domain.reset();
    current = outcome.best ?? current;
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
    if (next && next.domain.size > 1) chosen.add(next);
    clock.steps += 50;
  }
  return chosen;
}
