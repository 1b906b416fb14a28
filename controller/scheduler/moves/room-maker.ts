import { LRUCache } from "lru-cache";
import { withStatus } from "../../../resources/conditions.ts";
import { countOf, MAKING_ROOM } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { formatTime, type Reference } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { moverOf } from "../../state/move-plans.ts";
import { placedFunctions, restEndOf, whyItStays } from "../movable.ts";
import { emptied } from "../target-info.ts";
import { type Allowance, nextAllowedMs } from "./allowance.ts";
import { type Claimant, claimantsOf, type MoveContext, ownGraphOf, yieldsTo } from "./claimant.ts";
import { findMoves, hasRoomInAll, type Room, seenBy } from "./find-moves.ts";
import { findVictims, placeWithout } from "./find-victims.ts";
import { canMoveSoon } from "./outlook.ts";

/** The searches that may fail for claimants that are alike, and for all those of one namespace. */
const FOR_ALIKE: Allowance = { burst: 4, intervalMs: 10_000 };
const FOR_NAMESPACE: Allowance = { burst: 32, intervalMs: 1000 };
const MAX_REMEMBERED = 10_000;

/** How long a claimant that preempts waits for replicas that cannot move just now, before it evicts. */
const MAX_WAIT_MS = 60_000;

/** What a search has learnt that found no room. */
interface NoRoom {
  /** When a replica's rest or the claimant's wait ends, which may help though nothing else has changed. */
  readonly expiresAtMs: number;
  /** Since when it has held back from evicting, because moves would do once other work is over. */
  readonly waitingSinceMs?: number | undefined;
  /** Whether it would have found victims, if it could evict in other namespaces. */
  readonly isDenied?: boolean | undefined;
}

/** The latest search that found nothing for some claimants. */
interface Failure extends NoRoom {
  readonly epoch: number;
  readonly allowedAtMs: number | undefined;
}

/**
 * Stores a MovePlan for an NF or a graph that fits nowhere. A search is costly and most find nothing, so one that has
 * failed is repeated only after a change that could help, and only as often as its allowances permit.
 */
export class RoomMaker {
  readonly #failures = new LRUCache<string, Failure>({ max: MAX_REMEMBERED });
  readonly #namespaces = new LRUCache<string, number>({ max: MAX_REMEMBERED });
  #epoch = 0;

  /** Call this for every change that could let a search succeed which has failed. */
  invalidate(): void {
    this.#epoch++;
  }

  /** `wakeAt` says whether a time has come, and otherwise has this called again then. */
  async makeRoom(context: MoveContext, reference: Reference, wakeAt: (ms: number) => boolean): Promise<void> {
    const { fleet } = context;
    const { namespace = "" } = reference;
    const { revision } = fleet;
    const claimants = claimantsOf(context, reference);
    for (const claimant of claimants) {
      const [epoch, failure] = [this.#epoch, this.#failures.get(claimant.likeness)];
      if (failure?.epoch === epoch && !(failure.expiresAtMs < Infinity && wakeAt(failure.expiresAtMs))) continue;
      if (!wakeAt(Math.max(failure?.allowedAtMs ?? 0, this.#namespaces.get(namespace) ?? 0))) continue;

      const outcome = await search(context, claimant, failure?.waitingSinceMs);
      if (outcome && "steps" in outcome) {
        // Moves show that waiting pays, so the next of these claimants may wait as long again.
        if (failure && outcome.steps.flat().some(({ to }) => to !== undefined))
          this.#failures.set(claimant.likeness, { ...failure, waitingSinceMs: undefined });
        if (!start(fleet, claimant, outcome)) wakeAt(fleet.now + 1);
        return;
      }
      const { expiresAtMs = Infinity } = outcome ?? {};
      const allowedAtMs = outcome ? nextAllowedMs(FOR_ALIKE, failure?.allowedAtMs, fleet.now) : failure?.allowedAtMs;
      this.#failures.set(claimant.likeness, { ...outcome, epoch, expiresAtMs, allowedAtMs });
      if (outcome)
        this.#namespaces.set(namespace, nextAllowedMs(FOR_NAMESPACE, this.#namespaces.get(namespace), fleet.now));
      if (expiresAtMs < Infinity) wakeAt(expiresAtMs);
      // The other claimants were read before the search, and the fleet has changed under them.
      if (fleet.revision !== revision) return void wakeAt(fleet.now + 1);
    }
    const isDenied = claimants.some(({ likeness }) => this.#failures.get(likeness)?.isDenied);
    if (claimants[0]) fleet.put(withStatus(claimants[0].owner, { isPreemptionDenied: isDenied || undefined }));
  }
}

/** Moves, or else evictions. Undefined if a glance shows that neither can help, which costs no allowance. */
async function search(
  context: MoveContext,
  claimant: Claimant,
  waitingSinceMs: number | undefined,
): Promise<Room | NoRoom | undefined> {
  const { fleet, targetCache } = context;
  const snapshot = targetCache.snapshot();
  const mayMove = hasRoomInAll(claimant, seenBy(claimant, snapshot));
  if (!mayMove && !claimant.preempts) return undefined;
  const { unplaced } = claimant.pose({ ...snapshot, targets: snapshot.targets.map(emptied) });
  if (unplaced.some(({ candidates }) => candidates.length === 0)) return undefined;

  const present = placedFunctions(snapshot);
  const isMovable = (nf: NetworkFunction): boolean =>
    whyItStays(fleet, nf, ownGraphOf(claimant)) === undefined && yieldsTo(fleet, nf, claimant);
  const movable = mayMove ? present.filter(isMovable) : [];
  if (movable.length === 0 && !claimant.preempts) return undefined;
  const rested = movable.filter((nf) => restEndOf(nf) <= fleet.now);
  const nothing = { expiresAtMs: Math.min(...movable.map(restEndOf).filter((ms) => ms > fleet.now)) };

  const retiring = present.filter(({ metadata }) => metadata.deletionTimestamp);
  const isRoomComing = retiring.length > 0 && (await placeWithout(context, claimant, retiring));
  if (isRoomComing) return { ...nothing, waitingSinceMs };
  const moves = await findMoves(context, claimant, rested);
  if (moves || !claimant.preempts) return moves ?? nothing;
  if (rested.length < movable.length && (await findMoves(context, claimant, movable)))
    return { ...nothing, waitingSinceMs };

  // Alike claimants share a wait, but one that is newer than the wait has its own.
  const madeAtMs = claimant.newcomers.map(({ resource }) => Date.parse(resource.metadata.creationTimestamp));
  const sinceMs = Math.max(waitingSinceMs ?? fleet.now, Math.min(...madeAtMs));
  if (fleet.now < sinceMs + MAX_WAIT_MS && (await canMoveSoon(context, claimant)))
    return { expiresAtMs: Math.min(nothing.expiresAtMs, sinceMs + MAX_WAIT_MS), waitingSinceMs: sinceMs };

  const victims = await findVictims(context, claimant);
  if (victims || claimant.priorityElsewhere >= claimant.priority) return victims ?? nothing;
  const unconfined = { ...claimant, priorityElsewhere: claimant.priority };
  return { ...nothing, isDenied: (await findVictims(context, unconfined)) !== undefined };
}

/** Stores the plan, unless what it rests on has changed while it was being made. */
function start(fleet: Fleet, claimant: Claimant, room: Room): boolean {
  const { owner, newcomers } = claimant;
  const { uid, name, namespace, generation } = owner.metadata;
  const latest = fleet.get(owner.kind, name, namespace);
  const moves = room.steps.flat();
  const isStillWaiting = newcomers.every(({ resource: { metadata } }) => {
    const nf = fleet.get("NetworkFunction", metadata.name, namespace);
    return nf?.metadata.uid === metadata.uid && !nf.status.placement;
  });
  const canStillLeave = moves.every((move) => {
    const nf = moverOf(fleet, move);
    if (!nf) return false;
    return move.to === undefined
      ? nf.spec.reservation === undefined
      : whyItStays(fleet, nf, ownGraphOf(claimant)) === undefined;
  });
  if (latest?.metadata.uid !== uid || latest.metadata.generation !== generation || latest.status.moves) return false;
  if (!isStillWaiting || !canStillLeave) return false;

  const planned = withStatus(latest, {
    moves: { purpose: MAKING_ROOM, generation, stepStartedAt: formatTime(fleet.now), ...room },
    isPreemptionDenied: undefined,
  });
  // A graph's hold would keep the movers off the targets that they are to take.
  fleet.put(planned.kind === "ServiceGraph" ? withStatus(planned, { held: undefined }) : planned);
  const targets = [...new Set(room.nominations.map(({ target }) => target))].join(", ");
  recordEvent(fleet, latest, "Normal", MAKING_ROOM, `room is being made for it on ${targets}, by ${countOf(moves)}`);
  return true;
}
