import { signatureOf } from "../../../resources/flow-match.ts";
import type { SwitchPort } from "../../../resources/port.ts";
import type { Amounts } from "../../../resources/quantity.ts";
import type { GraphPath } from "../../../resources/service-graph.ts";
import { leftOn, pathFor, subtract } from "../../routing/bookings.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { End, Member, Pair } from "../../state/graph-members.ts";
import { type LiveLink, liveLinks } from "../../state/topology.ts";
import type { Domain } from "../domains.ts";
import type { TargetInfo } from "../framework.ts";
import { at } from "../solver/indexed.ts";
import type { Answer, Failure, Node, Placement, Problem, Target } from "../solver/problem.ts";
import { solve, solveAsync } from "../solver/solve.ts";

/** A member to find a target for. */
export interface UnplacedReplica {
  readonly member: Member;
  readonly needs: Amounts;
  readonly candidates: readonly { readonly target: TargetInfo; readonly score: number }[];
  /** Replicas of one group prefer different targets. */
  readonly group: string;
}

/** Some of the unplaced replicas, by their indices, which are to be kept even over domains. */
export interface PosedSpread {
  readonly nodes: readonly number[];
  readonly domains: readonly Domain[];
  /** What to say if that cannot be done. */
  readonly failure: string;
}

export interface Question {
  /** The uid of the graph that asks, whose own bookings do not count. */
  readonly uid: string;
  /** Those of its own bookings that do count. */
  readonly stillBooked?: readonly GraphPath[];
  readonly targets: readonly TargetInfo[];
  readonly unplaced: readonly UnplacedReplica[];
  /** Each end has a target, or belongs to an unplaced replica. */
  readonly pairs: readonly Pair[];
  readonly spreads?: readonly PosedSpread[];
  readonly maxSteps?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface Solved {
  readonly kind: "solved";
  /** A target for each unplaced replica, and a path for each pair. */
  readonly targets: readonly string[];
  readonly paths: readonly GraphPath[];
  readonly optimal: boolean;
}

export interface Unsolved {
  readonly kind: "unsolved";
  /** The constraint that is in the way, and what to do about it. */
  readonly reason: string;
  readonly replica?: UnplacedReplica;
  readonly pair?: Pair;
}

/** A question about named things in the solver's terms, which are only numbers. */
export interface Posed {
  readonly problem: Problem;
  /** What the problem's targets, links and resources stand for. */
  readonly targets: readonly TargetInfo[];
  readonly network: readonly LiveLink[];
  readonly keys: readonly string[];
  /** The path of each pair in an answer. */
  pathsOf(answer: Pick<Placement, "targets" | "paths">): GraphPath[];
}

export function poseQuestion(fleet: Fleet, question: Question): Posed {
  const network = liveLinks(fleet);
  const keys = [...new Set(question.unplaced.flatMap(({ needs }) => [...needs.keys()]))];
  const { problem, targets } = pose(fleet, question, network, keys);
  const pathsOf: Posed["pathsOf"] = (answer) =>
    question.pairs.map((pair, index) => {
      const crossed = at(answer.paths, index).map((link) => at(network, link));
      const hops = [at(targets, at(answer.targets, at(problem.demands, index).from)).name];
      for (const { a, b } of crossed) hops.push(a.target === hops.at(-1) ? b.target : a.target);
      const names = crossed.map(({ name }) => name);
      return pathFor(pair, hops, names);
    });
  return { problem, targets, network, keys, pathsOf };
}

/** Puts a question to the solver. It reads the fleet before it waits. */
export async function askSolver(fleet: Fleet, question: Question): Promise<Solved | Unsolved> {
  const { maxSteps, signal } = question;
  const posed = poseQuestion(fleet, question);
  return readAnswer(await solveAsync(posed.problem, { maxSteps, signal }), question, posed);
}

/** Like `askSolver`, but it keeps the event loop, so the question must allow few steps. */
export function askSolverSync(fleet: Fleet, question: Question & { readonly maxSteps: number }): Solved | Unsolved {
  const posed = poseQuestion(fleet, question);
  return readAnswer(solve(posed.problem, { maxSteps: question.maxSteps }), question, posed);
}

function readAnswer(answer: Answer, question: Question, { problem, targets, keys, pathsOf }: Posed): Solved | Unsolved {
  const { pairs, unplaced } = question;
  if (answer.kind !== "placed") return explainFailure(answer, question, keys);

  const targetOf = (node: number): TargetInfo => at(targets, at(answer.targets, node));
  for (const [index, pair] of pairs.entries()) {
    const { from, to } = at(problem.demands, index);
    const isBare =
      at(answer.paths, index).length <= 1 && [from, to].every((node) => targetOf(node).mode === "Dedicated");
    if (isBare && unplaced.length === 0 && signatureOf(pair.written.match ?? {}) !== "") {
      const reason = `${nameOf(pair)} has a match, and no Shared target lies between its Dedicated ends to look at headers`;
      return { kind: "unsolved", reason, pair };
    }
  }
  const chosen = unplaced.map((_, node) => targetOf(node).name);
  return { kind: "solved", targets: chosen, paths: pathsOf(answer), optimal: answer.optimal };
}

/**
 * The unplaced replicas are the first nodes. An NF on a Dedicated target has that target's physical ports, so each
 * port of one that no replica may take is posed as a target of its own, with just the link on that port.
 */
function pose(
  fleet: Fleet,
  { uid, targets: real, unplaced, pairs, spreads = [], stillBooked = [] }: Question,
  network: readonly LiveLink[],
  keys: readonly string[],
): { problem: Problem; targets: TargetInfo[] } {
  const targets = [...real];
  const places = new Map(targets.map(({ name }, index) => [name, index]));
  const open = new Set(unplaced.flatMap(({ candidates }) => candidates.map(({ target }) => target.name)));
  const placeOf = ({ target, port }: SwitchPort): number => {
    const whole = places.get(target) ?? -1;
    if (at(targets, whole).mode !== "Dedicated" || open.has(target)) return whole;
    const place = places.get(`${target}:${port}`) ?? targets.push(at(targets, whole)) - 1;
    places.set(`${target}:${port}`, place);
    return place;
  };

  const groups = [...new Set(unplaced.map(({ group }) => group))];
  const nodes = unplaced.map(
    ({ needs, candidates, group }): Node => ({
      requests: keys.map((key) => needs.get(key) ?? 0),
      candidates: candidates.map(({ target, score }) => ({ target: places.get(target.name) ?? -1, score })),
      spreadGroup: groups.indexOf(group),
    }),
  );
  const moving = new Map(unplaced.map(({ member }, node) => [member.uid, node]));
  const fixed = new Map<number, number>();
  const nodeOf = ({ member, target = "", port }: End): number => {
    const replica = member && moving.get(member.uid);
    if (replica !== undefined) return replica;
    const place = placeOf({ target, port });
    const node = fixed.get(place) ?? nodes.push({ requests: [], candidates: [{ target: place, score: 0 }] }) - 1;
    fixed.set(place, node);
    return node;
  };
  const demands = pairs.map(({ from, to, weight, mbps, written, maxLatencyMs }) => ({
    from: nodeOf(from),
    to: nodeOf(to),
    weight,
    bandwidthMbps: mbps,
    oneWay: written.oneWay,
    maxLatency: maxLatencyMs,
  }));
  const isAt = (end: End, label: string, target: string | undefined): boolean =>
    end.label === label && end.target === target;
  const keeps = (path: GraphPath): boolean =>
    pairs.some(({ from, to }) => isAt(from, path.from, path.targets[0]) && isAt(to, path.to, path.targets.at(-1)));
  const posedLinks = network.map((link) => {
    const left = leftOn(fleet, link, uid, keeps);
    for (const path of stillBooked) subtract(left, link, path);
    const freeMbps = [Math.max(0, left[0]), Math.max(0, left[1])] as const;
    return { a: placeOf(link.a), b: placeOf(link.b), capacityMbps: link.mbps, freeMbps, latency: link.latencyMs };
  });
  const posedTargets = targets.map(
    ({ free, mode }): Target => ({
      free: keys.map((key) => free.get(key) ?? Infinity),
      transit: mode === "Shared",
    }),
  );
  const posedSpreads = spreads.map(({ nodes, domains }) => ({
    nodes,
    domains: domains.map(({ targets, replicas }) => ({
      targets: targets.map(({ name }) => places.get(name) ?? -1),
      placed: replicas,
    })),
  }));
  return { problem: { targets: posedTargets, links: posedLinks, nodes, demands, spreads: posedSpreads }, targets };
}

const nameOf = ({ link, written }: Pair): string => `link ${link} (${written.from} to ${written.to})`;

function explainFailure(
  failure: Failure,
  { unplaced, pairs, spreads = [] }: Question,
  keys: readonly string[],
): Unsolved {
  if (failure.kind === "out-of-steps") {
    const reason = "the search ended before it found a placement; loosen a bandwidth or a maxLatency, or add selectors";
    return { kind: "unsolved", reason };
  }
  if (failure.kind === "uneven") return { kind: "unsolved", reason: at(spreads, failure.spread).failure };
  if ("node" in failure) {
    const replica = at(unplaced, failure.node);
    const lack =
      failure.kind === "no-room" ? `lacks ${keys[failure.resource]} beside the graph's others` : "has no target";
    return { kind: "unsolved", reason: `function ${replica.member.function} ${lack}`, replica };
  }
  const pair = at(pairs, failure.demand);
  const { bandwidth, maxLatency } = pair.written;
  const problems = {
    "no-path": "has no path: no working Links join the targets that its ends can be on",
    "no-bandwidth": `needs bandwidth ${bandwidth}, which no path has left, and its ends cannot share a target`,
    "too-slow": `cannot keep maxLatency ${maxLatency} on any path that has room for it`,
  };
  return { kind: "unsolved", reason: `${nameOf(pair)} ${problems[failure.kind]}`, pair };
}
