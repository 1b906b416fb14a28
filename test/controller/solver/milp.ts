import { createRequire } from "node:module";
import type { Problem } from "../../../controller/scheduler/solver/problem.ts";

export interface MilpResult {
  /** The best cost found; `Infinity` when none was. */
  readonly cost: number;
  /** False when the time limit ended the search. */
  readonly proved: boolean;
  /** The time inside HiGHS, which leaves out writing the model. */
  readonly elapsedMs: number;
}

// The package's types describe its CommonJS build.
const loadHighs: typeof import("highs").default = createRequire(import.meta.url)("highs");
const highs = await loadHighs();

/** Solves a problem with HiGHS, through a model that shares no code with the solver. */
export function solveMilp(problem: Problem, timeLimitSeconds = 60): MilpResult {
  const model = toLp(problem);
  const start = performance.now();
  const { Status, ObjectiveValue } = highs.solve(model, { time_limit: timeLimitSeconds, mip_rel_gap: 0 });
  const elapsedMs = performance.now() - start;
  if (Status === "Infeasible") return { cost: Infinity, proved: true, elapsedMs };
  if (Status !== "Optimal" && Status !== "Time limit reached") throw new Error(`HiGHS ended with status ${Status}`);
  return { cost: ObjectiveValue, proved: Status === "Optimal", elapsedMs };
}

type Term = readonly [coefficient: number, variable: string];

/** The usual arc-flow model: `x_n_t` puts node n on target t, and `f_d_a` sends demand d over arc a. */
function toLp({ targets, links, nodes, demands, spreads = [] }: Problem): string {
  const arcs = links
    .flatMap((link) => [
      { ...link, tail: link.a, head: link.b, free: link.freeMbps[0] },
      { ...link, tail: link.b, head: link.a, free: link.freeMbps[1] },
    ])
    .map((arc, id) => ({ ...arc, id }))
    .filter(({ tail, head }) => tail !== head);
  const binaries = new Set<string>();
  // LP text has no empty sum, so every sum starts with a variable that is fixed at zero.
  const sum = (terms: Term[]) => {
    for (const [, variable] of terms) binaries.add(variable);
    return `0 zero ${terms.map(([k, variable]) => `${k < 0 ? "-" : "+"} ${Math.abs(k)} ${variable}`).join("\n ")}`;
  };
  const on = (node: number, target: number, k: number): Term[] =>
    nodes[node]?.candidates.some((candidate) => candidate.target === target) ? [[k, `x_${node}_${target}`]] : [];
  const over = (demand: number, arc: number, k: number): Term => [k, `f_${demand}_${arc}`];
  const routable = [...demands.entries()].filter(([, { from, to }]) => from !== to);

  const rows = nodes.map((_, node) => `${sum(targets.flatMap((_, target) => on(node, target, 1)))} = 1`);
  targets.forEach(({ free, transit }, target) => {
    free.forEach((amount, resource) => {
      const requests = nodes.flatMap(({ requests }, node) => on(node, target, requests[resource] ?? 0));
      if (amount < Infinity) rows.push(`${sum(requests)} <= ${amount}`);
    });
    for (const [d, { from, to }] of routable) {
      const leaving = arcs.filter(({ tail }) => tail === target).map(({ id }) => over(d, id, 1));
      const entering = arcs.filter(({ head }) => head === target).map(({ id }) => over(d, id, -1));
      rows.push(`${sum([...leaving, ...entering, ...on(from, target, -1), ...on(to, target, 1)])} = 0`);
      if (!transit) rows.push(`${sum([...leaving, ...on(from, target, -1)])} <= 0`);
    }
  });
  // `least_s` is continuous, and no more than any domain's count. A domain that takes a member has at most one more.
  for (const [s, { nodes: members, domains }] of spreads.entries()) {
    for (const node of members) {
      rows.push(`${sum(domains.flatMap((domain) => domain.targets.flatMap((target) => on(node, target, 1))))} = 1`);
    }
    for (const [d, { targets: within, placed }] of domains.entries()) {
      const taken = members.flatMap((node) => within.flatMap((target) => on(node, target, 1)));
      const [takes, big] = [`takes_${s}_${d}`, members.length + placed];
      rows.push(`${sum(taken)} - least_${s} >= ${-placed}`, `${sum([...taken, [-big, takes]])} <= 0`);
      rows.push(`${sum([...taken, [big, takes]])} - least_${s} <= ${1 + big - placed}`);
    }
  }
  for (const { id, free } of arcs) {
    const booked = routable.flatMap(([d, { bandwidthMbps, oneWay }]) =>
      (oneWay ? [id] : [id, id ^ 1]).map((arc) => over(d, arc, bandwidthMbps)),
    );
    rows.push(`${sum(booked)} <= ${free}`);
  }
  for (const [d, { maxLatency }] of routable) {
    if (maxLatency === undefined) continue;
    rows.push(`${sum(arcs.map(({ id, latency }) => over(d, id, latency)))} <= ${maxLatency}`);
  }
  const cost = sum(
    routable.flatMap(([d, { weight }]) =>
      arcs.map(({ id, capacityMbps }) => over(d, id, (weight * 1000) / capacityMbps)),
    ),
  );
  const constraints = rows.map((row, index) => `c${index}: ${row}`);
  return ["Minimize", cost, "Subject To", ...constraints, "Bounds", "zero = 0", "Binary", ...binaries, "End"].join(
    "\n",
  );
}
