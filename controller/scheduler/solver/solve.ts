import { breakTies } from "./break-ties.ts";
import { at } from "./indexed.ts";
import { linksOf } from "./metric.ts";
import { findAny, minimize } from "./minimize.ts";
import { createModel } from "./model.ts";
import type { Answer, Failure, Problem, SolveOptions } from "./problem.ts";
import { type Pausable, runToEnd, runWithPauses, StepClock } from "./step-clock.ts";

export const DEFAULT_MAX_STEPS = 160_000_000;

/** Places a graph at the least cost that it can find. One problem always gives one answer. */
export function solve(problem: Problem, options: SolveOptions = {}): Answer {
  return runToEnd(solveInSlices(problem, options));
}

/**
 * Gives the answer of `solve`, letting the event loop run every few milliseconds. Rejects with the signal's reason
 * once that is aborted. The problem must not change meanwhile.
 */
export function solveAsync(
  problem: Problem,
  options: SolveOptions & { readonly signal?: AbortSignal | undefined } = {},
): Promise<Answer> {
  return runWithPauses(solveInSlices(problem, options), options.signal);
}

/** The search behind `solve` and `solveAsync`, which yields after each slice of steps. */
export function* solveInSlices(problem: Problem, options: SolveOptions = {}): Pausable<Answer> {
  const { maxSteps = DEFAULT_MAX_STEPS } = options;
  const homeless = problem.nodes.findIndex((node) => node.candidates.length === 0);
  if (homeless >= 0) return { kind: "no-candidate", node: homeless };

  const clock = new StepClock();
  const model = yield* createModel(problem, clock);
  const { best, complete } = yield* minimize(model, maxSteps);
  if (!best) return complete ? yield* explain(problem, clock, maxSteps / 2) : { kind: "out-of-steps" };

  const { targets, paths, cost } = yield* breakTies(model, best, maxSteps / 8);
  return { kind: "placed", targets, paths: paths.map(linksOf), cost, optimal: complete };
}

/** A constraint, named by the failure that reports it. */
type Constraint = Exclude<Failure, { kind: "no-candidate" | "out-of-steps" }>;

/**
 * Names the constraint in the way of a problem that is proved impossible: bisection finds the shortest impossible
 * prefix of its constraints, whose last one is the cause. A prefix that cannot be decided in time counts as possible.
 */
function* explain(problem: Problem, clock: StepClock, maxSteps: number): Pausable<Failure> {
  const constraints = listConstraints(problem);
  const stepsPerProbe = maxSteps / Math.log2(constraints.length + 1);
  let possible = 0;
  let impossible = constraints.length;
  while (impossible - possible > 1) {
    const middle = (possible + impossible) >> 1;
    const model = yield* createModel(keepOnly(problem, constraints.slice(0, middle)), clock);
    const { best, complete } = yield* findAny(model, stepsPerProbe);
    if (complete && !best) impossible = middle;
    else possible = middle;
  }
  return at(constraints, impossible - 1);
}

function listConstraints({ nodes, demands, spreads = [] }: Problem): Constraint[] {
  const room = nodes.flatMap(({ requests }, node) =>
    requests.flatMap((amount, resource) => (amount > 0 ? [{ kind: "no-room", node, resource } as const] : [])),
  );
  const each = (kind: "no-path" | "no-bandwidth" | "too-slow") => demands.map((_, demand) => ({ kind, demand }));
  return [
    ...room.sort((a, b) => a.resource - b.resource),
    ...spreads.map((_, spread) => ({ kind: "uneven", spread }) as const),
    ...each("no-path"),
    ...each("no-bandwidth").filter(({ demand }) => at(demands, demand).bandwidthMbps > 0),
    ...each("too-slow").filter(({ demand }) => at(demands, demand).maxLatency !== undefined),
  ];
}

function keyOf(constraint: Constraint): string {
  if (constraint.kind === "no-room") return `${constraint.node}/${constraint.resource}`;
  return constraint.kind + (constraint.kind === "uneven" ? constraint.spread : constraint.demand);
}

function keepOnly(problem: Problem, constraints: readonly Constraint[]): Problem {
  const kept = new Set(constraints.map(keyOf));
  const nodes = problem.nodes.map((node, index) => ({
    ...node,
    requests: node.requests.map((amount, resource) => (kept.has(`${index}/${resource}`) ? amount : 0)),
  }));
  const demands = problem.demands.map((demand, index) => ({
    ...demand,
    bandwidthMbps: kept.has(`no-bandwidth${index}`) ? demand.bandwidthMbps : 0,
    maxLatency: kept.has(`too-slow${index}`) ? demand.maxLatency : undefined,
  }));
  const spreads = problem.spreads?.filter((_, index) => kept.has(`uneven${index}`));
  return { ...problem, nodes, spreads, demands: demands.filter((_, index) => kept.has(`no-path${index}`)) };
}
