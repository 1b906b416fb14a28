/** One NF that is to leave its target. */
export interface Move {
  /** The namespace and the name are empty where a tenant is shown another's NF, and no tenant is shown a uid. */
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly from: string;
  /** Where its replacement goes. Unset for an NF that is evicted. */
  readonly to?: string | undefined;
}

/** Bandwidth along one path. */
export interface BookedPath {
  readonly targets: readonly string[];
  /** The names of the Links between those targets. */
  readonly cables: readonly string[];
  /** What it books on each of them. */
  readonly mbps: number;
  readonly oneWay?: boolean | undefined;
}

/** The target on which room is kept for an NF that waits. */
export interface Nomination {
  readonly name: string;
  readonly target: string;
}

/** Moves that are under way. They are in the status of the NF, Deployment or graph for whose sake they are made. */
export interface MovePlan {
  readonly purpose: typeof MAKING_ROOM | typeof REBALANCING;
  /** The `metadata.generation` that it was made for. An edit calls it off. */
  readonly generation: number;
  /** The steps that are left. The first is being taken, and the moves of one step are made together. */
  readonly steps: readonly (readonly Move[])[];
  readonly stepStartedAt: string;
  readonly nominations: readonly Nomination[];
  /** Bandwidth that other graphs may not take meanwhile. */
  readonly paths: readonly BookedPath[];
}

export const MAKING_ROOM = "MakingRoom";
export const REBALANCING = "Rebalancing";

/** The reason of the Event about a plan that was given up before its end. */
export const MOVES_ABANDONED = "MovesAbandoned";

/** The condition of a graph that would cost much less after a rebalance. It is there only while it is true. */
export const CHEAPER_PLACEMENT = "CheaperPlacement";

/** The plan that a resource of any kind has under way. */
export function planOf(resource: { readonly status: object | undefined } | undefined): MovePlan | undefined {
  const status: { readonly moves?: MovePlan } | undefined = resource?.status;
  return status?.moves;
}

/** Counts moves in words, such as "2 moves" or "1 eviction". */
export function countOf(moves: readonly Move[]): string {
  const noun = moves.every(({ to }) => to === undefined) ? "eviction" : "move";
  return `${moves.length} ${noun}${moves.length === 1 ? "" : "s"}`;
}

export const formatCost = (cost: number): string => String(Number(cost.toFixed(3)));
