import { at, real } from "./indexed.ts";
import { priceOfLink } from "./metric.ts";
import type { Node, Placement, Problem } from "./problem.ts";
import { SLACK } from "./tolerance.ts";

/** Where a problem's nodes and demands are now. There is no entry for one that is not placed. */
export interface Running {
  readonly targets: readonly (number | undefined)[];
  /** As in `Placement.paths`. */
  readonly paths: readonly (readonly number[] | undefined)[];
}

/** Placing some nodes, with all others fixed, as a problem of its own. */
export interface Subproblem {
  readonly problem: Problem;
  /** The layout with an answer to that problem filled in. */
  accept(placement: Pick<Placement, "targets" | "paths">): Layout;
}

/** Part of a problem placed, with the room and the bandwidth that this leaves. */
export class Layout implements Running {
  private constructor(
    readonly problem: Problem,
    /** For each node, the demands that it is an end of. */
    readonly demandsAt: readonly (readonly number[])[],
    readonly targets: (number | undefined)[],
    readonly paths: (readonly number[] | undefined)[],
    /** In rows by target, with an entry for each resource. */
    readonly free: Float64Array,
    /** Two entries for each link, as in `Link.freeMbps`. */
    readonly freeMbps: Float64Array,
  ) {}

  /** What the problem says is free must be what is left beside all that is running. */
  static of(problem: Problem, { targets, paths }: Running): Layout {
    const { nodes, demands, links } = problem;
    const demandsAt = nodes.map((): number[] => []);
    for (const [index, { from, to }] of demands.entries())
      for (const end of new Set([from, to])) at(demandsAt, end).push(index);
    const resources = nodes.reduce((most, { requests }) => Math.max(most, requests.length), 0);
    const free = problem.targets.flatMap((target) =>
      Array.from({ length: resources }, (_, resource) => target.free[resource] ?? Infinity),
    );
    return new Layout(
      problem,
      demandsAt,
      nodes.map((_, node) => targets[node]),
      demands.map(({ from, to }, demand) =>
        targets[from] === undefined || targets[to] === undefined ? undefined : paths[demand],
      ),
      new Float64Array(free),
      new Float64Array(links.flatMap((link) => link.freeMbps)),
    );
  }

  /** A copy in which the nodes are not placed, and their demands have no paths. */
  without(nodes: readonly number[]): Layout {
    const { problem, demandsAt, targets, paths, free, freeMbps } = this;
    const copy = new Layout(problem, demandsAt, [...targets], [...paths], free.slice(), freeMbps.slice());
    for (const node of nodes) copy.#lift(node);
    return copy;
  }

  /** Puts a node back as it is in `before`, with its paths. False if it no longer fits, or lacks a path that it now needs. */
  putBack(node: number, before: Layout): boolean {
    let fits = this.#place(node, at(before.targets, node));
    for (const demand of at(this.demandsAt, node)) {
      const { from, to } = at(this.problem.demands, demand);
      if (this.targets[from] === undefined || this.targets[to] === undefined) continue;
      const path = before.paths[demand];
      fits &&= path !== undefined && this.#route(demand, path);
    }
    if (!fits) this.#lift(node);
    return fits;
  }

  /** Moves a placed node and drops its paths, unless the target has no room for it. */
  tryMove(node: number, target: number): boolean {
    const { requests } = at(this.problem.nodes, node);
    const lacks = (amount: number, resource: number) =>
      amount > 0 && amount > real(this.free, this.#row(target) + resource) + SLACK;
    if (requests.some(lacks)) return false;
    this.#lift(node);
    return this.#place(node, target);
  }

  /** Poses the placing of some unplaced nodes, each as given, and of every demand that then lacks only a path. */
  pose(placing: ReadonlyMap<number, Node>): Subproblem {
    const { problem } = this;
    const positions = new Map([...placing.keys()].map((node, position) => [node, position]));
    const nodes = [...placing.values()];
    const positionOf = (node: number): number => {
      const position =
        positions.get(node) ??
        nodes.push({ requests: [], candidates: [{ target: at(this.targets, node), score: 0 }] }) - 1;
      positions.set(node, position);
      return position;
    };
    const isPresent = (node: number) => placing.has(node) || this.targets[node] !== undefined;
    const routing = [...problem.demands.entries()].filter(
      ([index, { from, to }]) => !this.paths[index] && isPresent(from) && isPresent(to),
    );
    const spreads = problem.spreads
      ?.filter((spread) => spread.nodes.some((node) => placing.has(node)))
      .map(({ nodes: members, domains }) => ({
        nodes: members.filter((node) => placing.has(node)).map(positionOf),
        domains: domains.map(({ targets, placed }) => ({
          targets,
          placed: placed + members.filter((node) => targets.includes(this.targets[node] ?? -1)).length,
        })),
      }));
    return {
      problem: {
        targets: problem.targets.map(({ transit }, target) => ({
          transit,
          free: [...this.free.subarray(this.#row(target), this.#row(target + 1))],
        })),
        links: problem.links.map((link, index) => ({
          ...link,
          freeMbps: [real(this.freeMbps, 2 * index), real(this.freeMbps, 2 * index + 1)],
        })),
        demands: routing.map(([, demand]) => ({ ...demand, from: positionOf(demand.from), to: positionOf(demand.to) })),
        nodes,
        spreads,
      },
      accept: ({ targets, paths }) => {
        const next = this.without([]);
        for (const node of placing.keys()) next.#place(node, at(targets, positionOf(node)));
        for (const [position, [demand]] of routing.entries()) next.#route(demand, at(paths, position));
        return next;
      },
    };
  }

  /** Of the demands that have paths. */
  cost(): number {
    const { demands, links } = this.problem;
    const priceOf = (path: readonly number[] = []) => path.reduce((sum, link) => sum + priceOfLink(at(links, link)), 0);
    return demands.reduce((sum, { weight }, demand) => sum + weight * priceOf(this.paths[demand]), 0);
  }

  #row(target: number): number {
    return (target * this.free.length) / this.problem.targets.length;
  }

  #place(node: number, target: number): boolean {
    this.targets[node] = target;
    return this.#bookRoom(node, 1);
  }

  #route(demand: number, path: readonly number[]): boolean {
    this.paths[demand] = path;
    return this.#bookPath(demand, 1);
  }

  #lift(node: number): void {
    for (const demand of at(this.demandsAt, node)) {
      this.#bookPath(demand, -1);
      this.paths[demand] = undefined;
    }
    this.#bookRoom(node, -1);
    this.targets[node] = undefined;
  }

  /** Books a placed node's requests, or with a `count` of -1 gives them back. False if that overbooks its target. */
  #bookRoom(node: number, count: 1 | -1): boolean {
    const row = this.#row(at(this.targets, node));
    const fitting = at(this.problem.nodes, node).requests.map((amount, resource) =>
      take(this.free, row + resource, count * amount),
    );
    return fitting.every(Boolean);
  }

  /** Likewise for a demand's bandwidth, along its path if it has one. */
  #bookPath(demand: number, count: 1 | -1): boolean {
    const { from, bandwidthMbps, oneWay } = at(this.problem.demands, demand);
    let here = this.targets[from];
    let fits = true;
    for (const link of this.paths[demand] ?? []) {
      const { a, b } = at(this.problem.links, link);
      const arc = 2 * link + Number(here !== a);
      for (const id of oneWay ? [arc] : [arc, arc ^ 1]) fits = take(this.freeMbps, id, count * bandwidthMbps) && fits;
      here = here === a ? b : a;
    }
    return fits;
  }
}

/** Subtracts an amount from what is left, and tells whether there was that much. */
function take(left: Float64Array, index: number, amount: number): boolean {
  left[index] = real(left, index) - amount;
  return amount === 0 || real(left, index) >= -SLACK;
}
