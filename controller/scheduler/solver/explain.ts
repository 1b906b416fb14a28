import { at } from "./indexed.ts";
import type { Meter, Pausable } from "./meter.ts";
import { findAny } from "./minimize.ts";
import { createModel } from "./model.ts";
import type { Problem, Refusal } from "./problem.ts";

/** A constraint, named by the refusal that blames it. */
type Constraint = Exclude<Refusal, { kind: "no-candidate" | "out-of-steps" }>;

/**
 * Names the constraint in the way of a problem that is proved impossible: bisection finds the shortest impossible
 * prefix of its constraints, whose last one is to blame. A prefix that cannot be decided in time counts as possible.
 */
export function* explain(problem: Problem, meter: Meter, maxSteps: number): Pausable<Refusal> {
  const constraints = listConstraints(problem);
  const stepsPerProbe = maxSteps / Math.log2(constraints.length + 1);
  let possible = 0;
  let impossible = constraints.length;
  while (impossible - possible > 1) {
    const middle = (possible + impossible) >> 1;
    const model = yield* createModel(keepOnly(problem, constraints.slice(0, middle)), meter);
    const { best, complete } = yield* findAny(model, stepsPerProbe);
    if (complete && !best) impossible = middle;
    else possible = middle;
  }
  return at(constraints, impossible - 1);
}

function listConstraints({ nodes, demands }: Problem): Constraint[] {
  const room = nodes.flatMap(({ requests }, node) =>
    requests.flatMap((amount, resource) => (amount > 0 ? [{ kind: "no-room", node, resource } as const] : [])),
  );
  const each = (kind: "no-path" | "no-bandwidth" | "too-slow") => demands.map((_, demand) => ({ kind, demand }));
  return [
    ...room.sort((a, b) => a.resource - b.resource),
    ...each("no-path"),
    ...each("no-bandwidth").filter(({ demand }) => at(demands, demand).bandwidthMbps > 0),
    ...each("too-slow").filter(({ demand }) => at(demands, demand).maxLatency !== undefined),
  ];
}

function keepOnly(problem: Problem, constraints: readonly Constraint[]): Problem {
  const kept = new Set(constraints.map((c) => (c.kind === "no-room" ? `${c.node}/${c.resource}` : c.kind + c.demand)));
  const nodes = problem.nodes.map((node, index) => ({
    ...node,
    requests: node.requests.map((amount, resource) => (kept.has(`${index}/${resource}`) ? amount : 0)),
  }));
  const demands = problem.demands.map((demand, index) => ({
    ...demand,
    bandwidthMbps: kept.has(`no-bandwidth${index}`) ? demand.bandwidthMbps : 0,
    maxLatency: kept.has(`too-slow${index}`) ? demand.maxLatency : undefined,
  }));
  return { ...problem, nodes, demands: demands.filter((_, index) => kept.has(`no-path${index}`)) };
}
