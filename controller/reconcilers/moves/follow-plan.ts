// Carries out a MovePlan, one step at a time. The NFs of the first step are told to leave by `handOver`, as for a lease,
// and their ReplicaSets replace them, as in a drain. The step is over when they have left their targets.
//
// Dropping a plan is always safe: a mover that is no longer told to leave goes on serving, and its ReplicaSet retires
// whichever of it and its replacement is needed less.
import { conditionOf, SCHEDULED, withStatus } from "../../../resources/conditions.ts";
import { MAKING_ROOM, MOVES_ABANDONED, type Move, type MovePlan } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { formatTime } from "../../../resources/resource.ts";
import { cordon, ready, taints } from "../../scheduler/filters/availability.ts";
import { selector, tenant } from "../../scheduler/filters/selection.ts";
import { checkAll } from "../../scheduler/framework.ts";
import { minReadyMsOf, replacementInfoOf } from "../../scheduler/movable.ts";
import { nfInfoOf } from "../../scheduler/nf-info.ts";
import { activePolicy } from "../../scheduler/policy.ts";
import { factsOf, targetWith } from "../../scheduler/target-info.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { moverOf, PLAN_OWNERS, type PlanOwner, replacementFor } from "../../state/move-plans.ts";
import type { Reconciler } from "../reconciler.ts";

/** How long a step may take, beyond its movers' `minReadySeconds`. */
const STEP_TIMEOUT_MS = 120_000;
/** How long an NF may find no place where the plan has one for it. Its companions may be a moment behind it. */
const PLACING_TIMEOUT_MS = 2000;
/** How long a replica is left alone after a move for room, and after a move that has failed. */
export const REST_MS = { moved: 60_000, failed: 600_000 };

export const followPlans: readonly Reconciler[] = PLAN_OWNERS.map((kind) => ({
  kind,
  reconcile(owner: PlanOwner, fleet: Fleet) {
    if (owner.status.moves) follow(fleet, owner, owner.status.moves);
  },
}));

export function abandonPlan(fleet: Fleet, owner: PlanOwner, cause: string): void {
  fleet.put(withStatus(owner, { moves: undefined }));
  recordEvent(fleet, owner, "Warning", MOVES_ABANDONED, `the moves for it are called off, because ${cause}`);
}

function follow(fleet: Fleet, owner: PlanOwner, plan: MovePlan): void {
  const [step, ...later] = plan.steps;
  const update = (moves: MovePlan | undefined): void => void fleet.put(withStatus(owner, { moves }));
  const abandon = (cause: string): void => abandonPlan(fleet, owner, cause);
  const isMoot = plan.purpose === MAKING_ROOM && !isAnyWaiting(fleet, owner, plan);

  if (plan.purpose === MAKING_ROOM) for (const move of step ?? []) restAfterMove(fleet, move);
  if (plan.generation !== owner.metadata.generation) {
    abandon("it was edited");
  } else if (!step) {
    if (isMoot || plan.purpose !== MAKING_ROOM) update(undefined);
    else if (hasLasted(fleet, plan, PLACING_TIMEOUT_MS)) abandon("it does not fit in the room that was made");
  } else if (step.every((move) => !moverOf(fleet, move))) {
    update({ ...plan, steps: isMoot ? [] : later, stepStartedAt: formatTime(fleet.now) });
  } else {
    const lost = lostTarget(fleet, owner, plan);
    const failure = lost ? undefined : failureOf(fleet, plan, step);
    if (failure) for (const move of step) rest(fleet, moverOf(fleet, move), REST_MS.failed);
    if (failure || lost) abandon(failure ?? `${lost} can no longer take an NF`);
  }
}

function isAnyWaiting(fleet: Fleet, { metadata }: PlanOwner, { nominations }: MovePlan): boolean {
  return nominations.some(({ name }) => {
    const nf = fleet.get("NetworkFunction", name, metadata.namespace);
    return nf !== undefined && !nf.status.placement;
  });
}

const hasLasted = (fleet: Fleet, { stepStartedAt }: MovePlan, ms: number): boolean =>
  fleet.hasReached(Date.parse(stepStartedAt) + ms);

/** Why a step will not end. It names no NF, since that may be another tenant's. */
function failureOf(fleet: Fleet, plan: MovePlan, step: readonly Move[]): string | undefined {
  for (const move of step) {
    const mover = moverOf(fleet, move);
    if (!mover) continue;
    const replacement = replacementFor(fleet, move);
    const isRefused = replacement && conditionOf(replacement, SCHEDULED)?.status === "False";
    if (isRefused && hasLasted(fleet, plan, PLACING_TIMEOUT_MS)) return `a replica no longer fits on ${move.to}`;
    const timeoutMs = STEP_TIMEOUT_MS + minReadyMsOf(fleet, mover);
    if (hasLasted(fleet, plan, timeoutMs)) return `a replica has not left ${move.from} in ${timeoutMs / 1000} s`;
  }
  return undefined;
}

/** The filters by which an admin or a fault closes a target to an NF, however much room it has. */
const CLOSING_FILTERS = [ready, cordon, taints, selector, tenant];

/** A target that the rest of the plan counts on, and that its NF can no longer take. Going on would move NFs in vain. */
function lostTarget(fleet: Fleet, { metadata }: PlanOwner, { steps, nominations }: MovePlan): string | undefined {
  const replacements = steps.flat().flatMap((move) => {
    const mover = replacementFor(fleet, move)?.status.placement ? undefined : moverOf(fleet, move);
    return mover && move.to !== undefined ? { nfInfo: replacementInfoOf(fleet, mover), target: move.to } : [];
  });
  const nominees = nominations.flatMap(({ name, target }) => {
    const nf = fleet.get("NetworkFunction", name, metadata.namespace);
    return nf && !nf.status.placement ? { nfInfo: nfInfoOf(fleet, nf), target } : [];
  });
  const snapshot = { fleet, targets: [], policy: activePolicy(fleet) };
  return [...replacements, ...nominees].find(({ nfInfo, target }) => {
    const stored = fleet.get("P4Target", target);
    return !stored || checkAll(CLOSING_FILTERS, nfInfo, snapshot)(targetWith(factsOf(stored), [])) !== undefined;
  })?.target;
}

/** A replacement's rest is counted from when it has a place, and again from when its mover has gone. */
function restAfterMove(fleet: Fleet, move: Move): void {
  const replacement = move.to === undefined ? undefined : replacementFor(fleet, move);
  if (!replacement?.status.placement) return;
  if (replacement.status.staysUntil === undefined || !moverOf(fleet, move)) rest(fleet, replacement, REST_MS.moved);
}

function rest(fleet: Fleet, nf: NetworkFunction | undefined, ms: number): void {
  if (nf) fleet.put(withStatus(nf, { staysUntil: formatTime(fleet.now + ms) }));
}
