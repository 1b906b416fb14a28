// Offers a workload to a method, and checks every answer against the limits by its own bookkeeping.
import { at } from "../../controller/scheduler/solver/indexed.ts";
import type { Graph, Request, Workload } from "./workload.ts";

/** A target for each of a request's functions, and for each of its edges the network's links from `a` to `b`. */
export interface Embedding {
  readonly targets: readonly number[];
  readonly paths: readonly (readonly number[])[];
}

export type Running = ReadonlyMap<Request, Embedding>;

export interface Arrival {
  readonly request: Request;
  readonly network: Graph;
  /** The network with only what the running requests have left of it. */
  readonly left: Graph;
  readonly running: Running;
}

/** Accepts a request by giving its embedding, and new ones for any others that it moves. Undefined refuses it. */
export type Method = (arrival: Arrival) => Running | undefined | Promise<Running | undefined>;

export interface Tally {
  readonly accepted: number;
  /** How many functions changed their target. */
  readonly moves: number;
}

/** Plays a workload to its end. A refused request is not tried again. Throws if the method breaks a limit. */
export async function play({ network, requests }: Workload, method: Method): Promise<Tally> {
  const running = new Map<Request, Embedding>();
  let [accepted, moves] = [0, 0];
  for (const request of requests) {
    for (const each of running.keys()) if (each.departure <= request.arrival) running.delete(each);
    const changes = await method({ request, network, left: leftOf(network, running), running });
    for (const [each, embedding] of changes ?? []) {
      check(network, each, embedding);
      moves += running.get(each)?.targets.filter((target, node) => target !== embedding.targets[node]).length ?? 0;
      running.set(each, embedding);
    }
    const { cpu, edges } = leftOf(network, running);
    if (cpu.some((left) => left < 0) || edges.some(({ mbps }) => mbps < 0))
      throw new Error("the network is overbooked");
    if (running.has(request)) accepted++;
  }
  return { accepted, moves };
}

function leftOf(network: Graph, running: Running): Graph {
  const cpu = [...network.cpu];
  const edges = network.edges.map((edge) => ({ ...edge }));
  for (const [request, { targets, paths }] of running) {
    for (const [node, target] of targets.entries()) cpu[target] = at(cpu, target) - at(request.cpu, node);
    for (const [edge, path] of paths.entries())
      for (const link of path) at(edges, link).mbps -= at(request.edges, edge).mbps;
  }
  return { cpu, edges };
}

function check(network: Graph, request: Request, { targets, paths }: Embedding): void {
  if (targets.length !== request.cpu.length || paths.length !== request.edges.length)
    throw new Error("an embedding does not match its request");
  if (new Set(targets).size !== request.cpu.length) throw new Error("two functions of a request share a target");
  for (const [edge, { a, b }] of request.edges.entries()) {
    let here = at(targets, a);
    for (const link of at(paths, edge).map((index) => at(network.edges, index))) {
      here = here === link.a ? link.b : here === link.b ? link.a : Number.NaN;
    }
    if (here !== targets[b]) throw new Error("a path does not join its functions");
  }
}
