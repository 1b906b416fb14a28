import { MAKING_ROOM, type Move, planOf } from "../../../resources/move-plan.ts";
import type { Change } from "../../state/fleet.ts";

/** A move or an eviction, as `plan`, dry runs and `rebalance` show it. */
export interface PlannedMove extends Omit<Move, "uid"> {
  /** Counts from 1. Moves with the same number are made together. */
  readonly step: number;
}

export interface RoomMade {
  /** The NF or the graph that the room is for. */
  readonly namespace: string;
  readonly name: string;
  readonly moves: readonly PlannedMove[];
}

export const numbered = (steps: readonly (readonly Move[])[]): PlannedMove[] =>
  steps.flatMap((moves, at) =>
    moves.map(({ namespace, name, from, to }) => ({ step: at + 1, namespace, name, from, to })),
  );

/** A plan is over by the time that a fleet has settled, so it is read from the write that stored it. */
export function roomMadeBy({ before, after }: Change): RoomMade[] {
  const plan = planOf(before) ? undefined : planOf(after);
  if (!after || plan?.purpose !== MAKING_ROOM) return [];
  return [{ namespace: after.metadata.namespace ?? "", name: after.metadata.name, moves: numbered(plan.steps) }];
}
