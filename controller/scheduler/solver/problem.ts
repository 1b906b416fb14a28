/**
 * What the solver is asked and what it answers. All of it is plain data, and everything refers to everything
 * else by its index in the problem's lists.
 */
export interface Problem {
  readonly targets: readonly Target[];
  readonly links: readonly Link[];
  readonly nodes: readonly Node[];
  readonly demands: readonly Demand[];
  readonly spreads?: readonly Spread[] | undefined;
}

export interface Target {
  /** What is left of each resource. The caller numbers the resources; `Infinity` or no entry sets no limit. */
  readonly free: readonly number[];
  /** Whether a path may pass through. Any target may be the end of one. */
  readonly transit: boolean;
}

/** Joins targets `a` and `b`. Several links may join the same two. */
export interface Link {
  readonly a: number;
  readonly b: number;
  /** Sets the price: a demand pays its weight times `1000 / capacityMbps` to cross. */
  readonly capacityMbps: number;
  /** What other graphs have left from `a` to `b`, and from `b` to `a`. */
  readonly freeMbps: readonly [forward: number, backward: number];
  /** In the unit of `Demand.maxLatency`. */
  readonly latency: number;
}

/** One thing to place. An Endpoint, or a replica that already runs, has one candidate and no requests. */
export interface Node {
  /** How much it takes of each resource, numbered as in `Target.free`. No entry means none. */
  readonly requests: readonly number[];
  readonly candidates: readonly Candidate[];
  /** At equal cost, nodes with the same group prefer different targets. This counts before scores do. */
  readonly spreadGroup?: number | undefined;
}

/** A target that a node may take. At equal cost the higher score wins, and then the lower target index. */
export interface Candidate {
  readonly target: number;
  readonly score: number;
}

/**
 * Keeps a group even over domains: each domain that takes a member ends with at most one more than the emptiest. So no
 * two differ by more than one, unless those already placed are too uneven for the members to make up for it.
 *
 * To spread over targets, give each target a domain of its own. To spread over a label, give each value one.
 * Three replicas over two zones, of which one replica already runs in the first, are:
 *
 *     { nodes: [0, 1], domains: [{ targets: [0, 1], placed: 1 }, { targets: [2, 3], placed: 0 }] }
 *
 * A node may be in several spreads, such as its function's and its graph's.
 */
export interface Spread {
  /** The members to place, each listed once. Those that already run are not listed here, but counted in `placed`. */
  readonly nodes: readonly number[];
  /**
   * No target is in two, and a member takes no target that is in none. Every domain counts, even one with no
   * room, which then holds the others back. Leave out those that should not.
   */
  readonly domains: readonly SpreadDomain[];
}

export interface SpreadDomain {
  readonly targets: readonly number[];
  /** How many of the group already run there. */
  readonly placed: number;
}

/** Traffic between two nodes, over one path. With both on one target it costs nothing and has no limit. */
export interface Demand {
  readonly from: number;
  readonly to: number;
  /** Multiplies the price of the path. Not negative. */
  readonly weight: number;
  /** Booked on every link of the path, in both directions unless `oneWay`. 0 books nothing. */
  readonly bandwidthMbps: number;
  readonly oneWay?: boolean | undefined;
  /** The most that the latencies of the path's links may add up to. */
  readonly maxLatency?: number | undefined;
}

export type Answer = Placement | Failure;

export interface Placement {
  readonly kind: "placed";
  /** The target of each node. */
  readonly targets: readonly number[];
  /** The links of each demand, in order from `from` to `to`. Empty when both are on one target. */
  readonly paths: readonly (readonly number[])[];
  readonly cost: number;
  /** True only when it is proved that nothing costs less. */
  readonly optimal: boolean;
}

/**
 * Why there is no placement. Every kind but `out-of-steps` is a proof that none exists, and names the first
 * constraint that cannot be kept together with those before it: room by resource and then by node, the
 * spreads, and then paths, bandwidth and latency, each by demand.
 */
export type Failure =
  | { readonly kind: "no-candidate"; readonly node: number }
  | { readonly kind: "no-room"; readonly node: number; readonly resource: number }
  | { readonly kind: "uneven"; readonly spread: number }
  | { readonly kind: "no-path" | "no-bandwidth" | "too-slow"; readonly demand: number }
  | { readonly kind: "out-of-steps" };

export interface SolveOptions {
  /**
   * How long to search, in steps of a few nanoseconds each. The default takes one to two seconds.
   * Breaking ties or explaining a failure may take a fraction of it again.
   */
  readonly maxSteps?: number | undefined;
}
