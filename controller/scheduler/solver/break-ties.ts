import { at, real } from "./indexed.ts";
import { charge, type Model, move, type Piece, type Solution, UNPLACED, uncongestedCost } from "./model.ts";
import { Router, solutionOf } from "./route.ts";
import type { Pausable } from "./step-clock.ts";
import { justAbove } from "./tolerance.ts";

/** Pieces and the targets they would move to. */
type Change = readonly (readonly [Piece, number])[];

/** What a change gains in spread, in score and in low target indices. Earlier entries count first. */
type Gain = readonly [spread: number, score: number, index: number];

const compare = (a: Gain, b: Gain): number => a[0] - b[0] || a[1] - b[1] || a[2] - b[2];

const NO_GAIN: Gain = [0, 0, 0];

/**
 * Climbs towards the preferred solution among those that cost no more, by moving one piece, moving all that share
 * a target, or swapping two. Every target is tried for every piece, so a lone piece gets exactly its best one.
 */
export function* breakTies(model: Model, start: Solution, maxSteps: number): Pausable<Solution> {
  const { movable, pieces, clock, room } = model;
  const deadline = clock.steps + maxSteps;
  const router = new Router(model);
  const gainOf = createAppraiser(model);
  let current = start;

  /** Takes the most preferred change that fits and costs no more, if there is one. */
  function* takeBest(changes: readonly Change[]): Pausable<void> {
    const gains = changes.map((change) => ({ change, gain: gainOf(change) }));
    const wanted = gains.filter(({ gain }) => compare(gain, NO_GAIN) > 0).sort((a, b) => compare(b.gain, a.gain));
    for (const { change } of wanted) {
      if (clock.pauseIsDue()) yield;
      if (clock.steps > deadline && movable.length > 1) return;
      const undo: Change = change.map(([piece]) => [piece, piece.target]);
      const maxCongestion = apply(change) ? justAbove(current.cost) - uncongestedCost(model) : 0;
      const routing = maxCongestion > 0 ? yield* router.route({ maxCongestion, maxSteps: maxSteps / 16 }) : undefined;
      if (routing?.best) {
        current = solutionOf(
          pieces.map((piece) => piece.target),
          routing.best,
        );
        return;
      }
      apply(undo);
    }
  }

  function apply(change: Change): boolean {
    clock.steps += 100 * change.length;
    for (const [piece] of change) move(model, piece, UNPLACED);
    for (const [piece, target] of change) {
      if (!room.fits(target, piece)) return false;
      move(model, piece, target);
    }
    return true;
  }

  /** Moves of a group to one target, less those whose flows would cost more even without congestion. */
  function relocations(group: readonly Piece[]): Change[] {
    const { domain } = at(group, 0);
    const outer = group.flatMap((piece) => piece.ties).filter(({ other }) => !group.includes(other));
    const rows = outer.map(({ flow, other, inward }) => ({ flow, distances: inward.distancesFrom(other.target) }));
    const inner = model.flows.filter(({ from, to }) => !group.includes(from) && !group.includes(to));
    const allowance = inner.reduce(
      (left, { from, to, weight, forward }) => left - weight * real(forward.distancesFrom(from.target), to.target),
      justAbove(current.cost),
    );
    const costOn = (target: number) =>
      rows.reduce((sum, { flow, distances }) => sum + charge(flow.weight, real(distances, target)), 0);
    clock.steps += 5 * (domain.size * (2 + rows.length) + (1 + group.length) * model.flows.length);
    return Array.from(domain.targets)
      .filter((target) => costOn(target) < allowance && group.every((piece) => piece.domain.has(target)))
      .map((target) => group.map((piece) => [piece, target]));
  }

  function swaps(piece: Piece): Change[] {
    return movable
      .filter((other) => other.index > piece.index && other.domain.has(piece.target) && piece.domain.has(other.target))
      .map((other) => [
        [piece, other.target],
        [other, piece.target],
      ]);
  }

  for (const piece of movable) move(model, piece, at(start.targets, piece.index));
  for (let before: Solution | undefined; before !== current; ) {
    before = current;
    for (const piece of movable) {
      const housemates = movable.filter((other) => other.target === piece.target);
      const together = housemates.length > 1 && housemates[0] === piece ? relocations(housemates) : [];
      yield* takeBest([...relocations([piece]), ...together, ...swaps(piece)]);
      if (clock.steps > deadline) return current;
      if (clock.pauseIsDue()) yield;
    }
  }
  return current;
}

/** Measures a change against the model's current placement. */
function createAppraiser({ problem, pieces, network, clock }: Model): (change: Change) => Gain {
  const scores = problem.nodes.map(({ candidates }) => {
    const byTarget = new Float64Array(candidates.length > 1 ? network.size : 0);
    if (candidates.length > 1) for (const { target, score } of candidates) byTarget[target] = score;
    return byTarget;
  });
  const siblings = problem.nodes.map(({ spreadGroup }, self) =>
    pieces.filter(
      ({ index }) => spreadGroup !== undefined && index !== self && problem.nodes[index]?.spreadGroup === spreadGroup,
    ),
  );
  return (change) => {
    let [spread, scoreBefore, scoreAfter, index] = [0, 0, 0, 0];
    for (const [piece, target] of change) {
      for (const sibling of at(siblings, piece.index)) {
        const moved = change.find(([other]) => other === sibling)?.[1];
        const parted = Number(sibling.target === piece.target) - Number((moved ?? sibling.target) === target);
        // A pair that both move is met from each side.
        spread += moved === undefined ? parted : parted / 2;
        clock.steps += 4;
      }
      scoreBefore += real(at(scores, piece.index), piece.target);
      scoreAfter += real(at(scores, piece.index), target);
      // Earlier nodes get low indices first.
      index += (piece.target - target) * (pieces.length - piece.index);
      clock.steps += 40;
    }
    return [spread, scoreAfter - scoreBefore, index];
  };
}
