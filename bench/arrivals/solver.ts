// Puts each request to the solver as `controller/scheduler/graphs/` puts a ServiceGraph with `spreadBy: target`.
import { REST_MS } from "../../controller/reconcilers/moves/follow-plan.ts";
import { MAX_MOVERS, SEARCH_STEPS } from "../../controller/scheduler/moves/find-moves.ts";
import { at } from "../../controller/scheduler/solver/indexed.ts";
import { makeRoom } from "../../controller/scheduler/solver/make-room.ts";
import type { Problem } from "../../controller/scheduler/solver/problem.ts";
import { solve } from "../../controller/scheduler/solver/solve.ts";
import type { Arrival, Embedding, Method } from "./play.ts";
import type { Request } from "./workload.ts";

/**
 * Accepts a request if it fits beside the others as they are. A smaller `maxSteps` than the controller's gives dearer
 * placements sooner. No request is refused for it: one that it leaves undecided gets the controller's steps.
 */
export function withoutMoves(maxSteps: number | undefined): Method {
  return (arrival) => {
    const problem = pose(arrival, [arrival.request]);
    let answer = solve(problem, { maxSteps });
    if (answer.kind === "out-of-steps" && maxSteps !== undefined) answer = solve(problem);
    return answer.kind === "placed" ? new Map([[arrival.request, answer]]) : undefined;
  };
}

/** Makes room for a request that does not fit, within the controller's limits on which functions it may move. */
export function withMoves(maxSteps: number | undefined): Method {
  const place = withoutMoves(maxSteps);
  /** For each function of a request, the time until which it stays after a move. */
  const restEnds = new Map<Request, number[]>();
  return async (arrival) => {
    const placed = await place(arrival);
    if (placed) return placed;
    const now = arrival.request.arrival;
    const requests = [...arrival.running.keys(), arrival.request];
    const functions = [...arrival.running].flatMap(([request, { targets }]) =>
      targets.map((target, index) => ({ request, index, target })),
    );
    const freeShare = ({ target }: { target: number }) =>
      at(arrival.left.cpu, target) / at(arrival.network.cpu, target);
    const movers = functions
      .filter(({ request, index }) => (restEnds.get(request)?.[index] ?? 0) <= now)
      .sort((a, b) => freeShare(b) - freeShare(a))
      .slice(0, MAX_MOVERS);
    const problem = pose(arrival, requests);
    const nodes = problem.nodes.map((node, index) => {
      const running = functions[index];
      return !running || movers.includes(running)
        ? node
        : { ...node, candidates: [{ target: running.target, score: 0 }] };
    });
    const running = {
      targets: functions.map(({ target }) => target),
      paths: [...arrival.running.values()].flatMap(({ paths }) => paths),
    };
    const plan = makeRoom({ ...problem, nodes, running }, { maxSteps: SEARCH_STEPS });
    if (!plan) return undefined;
    for (const { request, index } of plan.moves.map(({ node }) => at(functions, node))) {
      restEnds.set(
        request,
        (restEnds.get(request) ?? request.cpu.map(() => 0)).with(index, now + REST_MS.moved / 1000),
      );
    }
    const [targets, paths] = [[...plan.targets], [...plan.paths]];
    const takeNext = ({ cpu, edges }: Request): Embedding => ({
      targets: targets.splice(0, cpu.length),
      paths: paths.splice(0, edges.length),
    });
    return new Map(requests.map((request) => [request, takeNext(request)]));
  };
}

/** The requests' functions and edges are numbered one request after another. */
function pose({ network, left }: Arrival, requests: readonly Request[]): Problem {
  const candidates = left.cpu.map((cpu, target) => ({ target, score: cpu / at(network.cpu, target) }));
  const domains = candidates.map(({ target }) => ({ targets: [target], placed: 0 }));
  let count = 0;
  const numbered = requests.map((request) => ({ ...request, nodes: request.cpu.map(() => count++) }));
  return {
    targets: left.cpu.map((cpu) => ({ free: [cpu], transit: true })),
    links: left.edges.map(({ a, b, mbps }, link) => ({
      a,
      b,
      capacityMbps: at(network.edges, link).mbps,
      freeMbps: [mbps, mbps],
      latency: 0,
    })),
    nodes: requests.flatMap(({ cpu }) => cpu.map((amount) => ({ requests: [amount], candidates }))),
    demands: numbered.flatMap(({ edges, nodes }) =>
      edges.map(({ a, b, mbps }) => ({ from: at(nodes, a), to: at(nodes, b), weight: mbps || 1, bandwidthMbps: mbps })),
    ),
    spreads: numbered.map(({ nodes }) => ({ nodes, domains })),
  };
}
