import { LRUCache } from "lru-cache";
import { withStatus } from "../../../resources/conditions.ts";
import { countOf, MAKING_ROOM } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { formatTime, type Reference } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { moverOf } from "../../state/move-plans.ts";
import { nfInfoOf } from "../nf-info.ts";
import { emptied } from "../target-info.ts";
import { type Allowance, nextAllowedMs } from "./allowance.ts";
import { type Claimant, claimantsOf, type MoveContext } from "./claimant.ts";
import { findMoves, hasRoomInAll, type Room } from "./find-moves.ts";
import { findVictims, placeWithout } from "./find-victims.ts";
import { minReadyMsOf, whyItStays } from "./movable.ts";

/** The searches that may fail for claimants that are alike, and for all those of one namespace. */
const FOR_ALIKE: Allowance = { burst: 4, intervalMs: 10_000 };
const FOR_NAMESPACE: Allowance = { burst: 32, intervalMs: 1000 };
const MAX_REMEMBERED = 10_000;

/** A replica that takes longer than this to become available would hold up whoever waits for its room. */
const MAX_MIN_READY_MS = 60_000;

/** The latest search that found nothing for some claimants. */
interface Failure {
  readonly epoch: number;
  /** When a replica's rest ends, which may help though nothing else has changed. */
  readonly expiresAtMs: number;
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
    for (const claimant of claimantsOf(context, reference)) {
      const [epoch, failure] = [this.#epoch, this.#failures.get(claimant.likeness)];
      if (failure?.epoch === epoch && !(failure.expiresAtMs < Infinity && wakeAt(failure.expiresAtMs))) continue;
      if (!wakeAt(Math.max(failure?.allowedAtMs ?? 0, this.#namespaces.get(namespace) ?? 0))) continue;

      const outcome = await search(context, claimant);
      if (outcome && "steps" in outcome) {
        if (!start(fleet, claimant, outcome)) wakeAt(fleet.now + 1);
        return;
      }
      const { expiresAtMs = Infinity } = outcome ?? {};
      const allowedAtMs = outcome ? nextAllowedMs(FOR_ALIKE, failure?.allowedAtMs, fleet.now) : failure?.allowedAtMs;
      this.#failures.set(claimant.likeness, { epoch, expiresAtMs, allowedAtMs });
      if (outcome)
        this.#namespaces.set(namespace, nextAllowedMs(FOR_NAMESPACE, this.#namespaces.get(namespace), fleet.now));
      if (expiresAtMs < Infinity) wakeAt(expiresAtMs);
      // The other claimants were read before the search, and the fleet has changed under them.
      if (fleet.revision !== revision) return void wakeAt(fleet.now + 1);
    }
  }
}

/** Moves, or else evictions. Undefined if a glance shows that neither can help, which costs no allowance. */
async function search(context: MoveContext, claimant: Claimant): Promise<Room | { expiresAtMs: number } | undefined> {
  const { fleet, targetCache } = context;
  const snapshot = targetCache.snapshot();
  const mayMove = hasRoomInAll(claimant, snapshot);
  if (!mayMove && !claimant.preempts) return undefined;
  const { unplaced } = claimant.pose({ ...snapshot, targets: snapshot.targets.map(emptied) });
  if (unplaced.some(({ candidates }) => candidates.length === 0)) return undefined;

  const present = snapshot.targets.flatMap(({ residents }) =>
    residents.flatMap(
      ({ resource: { metadata } }) => fleet.get("NetworkFunction", metadata.name, metadata.namespace) ?? [],
    ),
  );
  const isMovable = (nf: NetworkFunction): boolean =>
    whyItStays(fleet, nf) === undefined &&
    nfInfoOf(fleet, nf).priority <= claimant.priority &&
    minReadyMsOf(fleet, nf) <= MAX_MIN_READY_MS;
  const movable = mayMove ? present.filter(isMovable) : [];
  if (movable.length === 0 && !claimant.preempts) return undefined;
  const restEndOf = ({ status }: NetworkFunction): number => Date.parse(status.staysUntil ?? "") || 0;
  const rested = movable.filter((nf) => restEndOf(nf) <= fleet.now);
  const nothing = { expiresAtMs: Math.min(...movable.map(restEndOf).filter((ms) => ms > fleet.now)) };

  const retiring = present.filter(({ metadata }) => metadata.deletionTimestamp);
  const isRoomComing = retiring.length > 0 && (await placeWithout(context, claimant, retiring));
  if (isRoomComing) return nothing;
  const moves = rested.length > 0 && (await findMoves(context, claimant, rested));
  if (moves || !claimant.preempts) return moves || nothing;
  const canMoveLater = rested.length < movable.length && (await findMoves(context, claimant, movable));
  return (!canMoveLater && (await findVictims(context, claimant))) || nothing;
}

/** Stores the plan, unless what it rests on has changed while it was being made. */
function start(fleet: Fleet, { owner, newcomers }: Claimant, room: Room): boolean {
  const { uid, name, namespace, generation } = owner.metadata;
  const latest = fleet.get(owner.kind, name, namespace);
  const moves = room.steps.flat();
  const isStillWaiting = newcomers.every(({ resource: { metadata } }) => {
    const nf = fleet.get("NetworkFunction", metadata.name, namespace);
    return nf?.metadata.uid === metadata.uid && !nf.status.placement;
  });
  const canStillLeave = moves.every((move) => {
    const nf = moverOf(fleet, move);
    return nf && (move.to === undefined ? nf.spec.reservation === undefined : whyItStays(fleet, nf) === undefined);
  });
  if (latest?.metadata.uid !== uid || latest.metadata.generation !== generation || latest.status.moves) return false;
  if (!isStillWaiting || !canStillLeave) return false;

  const planned = withStatus(latest, {
    moves: { purpose: MAKING_ROOM, generation, stepStartedAt: formatTime(fleet.now), ...room },
  });
  // A graph's hold would keep the movers off the targets that they are to take.
  fleet.put(planned.kind === "ServiceGraph" ? withStatus(planned, { held: undefined }) : planned);
  const targets = [...new Set(room.nominations.map(({ target }) => target))].join(", ");
  recordEvent(fleet, latest, "Normal", MAKING_ROOM, `room is being made for it on ${targets}, by ${countOf(moves)}`);
  return true;
}
