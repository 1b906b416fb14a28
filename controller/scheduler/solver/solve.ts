import { setImmediate } from "node:timers/promises";
import { breakTies } from "./break-ties.ts";
import { explain } from "./explain.ts";
import { Meter, type Pausable } from "./meter.ts";
import { minimize } from "./minimize.ts";
import { createModel } from "./model.ts";
import type { Answer, Problem, SolveOptions } from "./problem.ts";

const DEFAULT_MAX_STEPS = 160_000_000;

/** Places a graph at the least cost that it can find. One problem always gives one answer. */
export function solve(problem: Problem, options: SolveOptions = {}): Answer {
  const slices = solveInSlices(problem, options);
  for (;;) {
    const slice = slices.next();
    if (slice.done) return slice.value;
  }
}

/**
 * Gives the answer of `solve`, letting the event loop run every few milliseconds. Rejects with the signal's reason
 * once that is aborted. The problem must not change meanwhile.
 */
export async function solveAsync(
  problem: Problem,
  options: SolveOptions & { readonly signal?: AbortSignal | undefined } = {},
): Promise<Answer> {
  const slices = solveInSlices(problem, options);
  for (;;) {
    options.signal?.throwIfAborted();
    const slice = slices.next();
    if (slice.done) return slice.value;
    await setImmediate();
  }
}

/** The search behind `solve` and `solveAsync`, which yields after each slice of steps. */
export function* solveInSlices(problem: Problem, options: SolveOptions = {}): Pausable<Answer> {
  const { maxSteps = DEFAULT_MAX_STEPS } = options;
  const homeless = problem.nodes.findIndex((node) => node.candidates.length === 0);
  if (homeless >= 0) return { kind: "no-candidate", node: homeless };

  const meter = new Meter();
  const model = yield* createModel(problem, meter);
  const { best, complete } = yield* minimize(model, maxSteps);
  if (!best) return complete ? yield* explain(problem, meter, maxSteps / 2) : { kind: "out-of-steps" };

  const { targets, paths, cost } = yield* breakTies(model, best, maxSteps / 8);
  const cables = paths.map((path) => path.arcs.map((arc) => arc.id >> 1));
  return { kind: "placed", targets, paths: cables, cost, optimal: complete };
}
