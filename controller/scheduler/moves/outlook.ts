// An eviction loses state, and a move does not. So before it evicts, a claimant looks at the fleet as it will be when the
// moves, rollouts and starts that are under way have ended.
import { withoutCondition, withStatus } from "../../../resources/conditions.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { referenceTo } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { moverOf, PLAN_OWNERS, plansUnderWay, replacementFor } from "../../state/move-plans.ts";
import { DISRUPTION_TARGET } from "../../state/moves.ts";
import { placedFunctions, relocated, whyItCannotMove, whyItStays } from "../movable.ts";
import { TargetCache } from "../target-cache.ts";
import { type Claimant, claimantsOf, type MoveContext, yieldsTo } from "./claimant.ts";
import { findMoves } from "./find-moves.ts";
import { placeWithout } from "./find-victims.ts";

/** Whether a claimant would fit with no eviction, once what is under way is over. */
export async function canMoveSoon(live: MoveContext, waiting: Claimant): Promise<boolean> {
  const couldMove = (fleet: Fleet, nf: NetworkFunction): boolean =>
    whyItCannotMove(fleet, nf) === undefined && yieldsTo(fleet, nf, waiting);
  const isBusy = (nf: NetworkFunction): boolean =>
    couldMove(live.fleet, nf) && whyItStays(live.fleet, nf) !== undefined;
  if (plansUnderWay(live.fleet).length === 0 && !placedFunctions(live.targetCache.snapshot()).some(isBusy))
    return false;

  const fleet = afterPlans(live.fleet);
  const context = { fleet, targetCache: new TargetCache(fleet), signal: live.signal };
  const claimant = claimantsOf(context, referenceTo(waiting.owner)).find(
    ({ likeness }) => likeness === waiting.likeness,
  );
  if (!claimant) return false;
  const movable = placedFunctions(context.targetCache.snapshot()).filter((nf) => couldMove(fleet, nf));
  return ((await placeWithout(context, claimant, [])) ?? (await findMoves(context, claimant, movable))) !== undefined;
}

/** A copy in which every plan has made its moves, and retiring replicas are gone. Plans still keep the room that they made. */
function afterPlans(live: Fleet): Fleet {
  const fleet = live.fork();
  for (const move of plansUnderWay(live).flatMap(({ plan }) => plan.steps.flat())) {
    const [mover, replacement] = [moverOf(fleet, move), replacementFor(fleet, move)];
    if (!mover) continue;
    if (move.to === undefined || replacement?.status.placement) {
      fleet.delete(mover);
    } else {
      if (replacement) fleet.delete(replacement);
      fleet.put(withoutCondition(relocated(fleet, mover, move.to), DISRUPTION_TARGET));
    }
  }
  for (const owner of PLAN_OWNERS.flatMap((kind) => fleet.list(kind))) {
    const { moves } = owner.status;
    if (owner.metadata.deletionTimestamp) fleet.delete(owner);
    else if (moves) fleet.put(withStatus(owner, { moves: { ...moves, steps: [] } }));
  }
  return fleet;
}
