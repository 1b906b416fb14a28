import { conditionOf, isTrue, withCondition, withoutCondition } from "../../../resources/conditions.ts";
import { timesOf } from "../../../resources/lease.ts";
import { MAKING_ROOM } from "../../../resources/move-plan.ts";
import { isEditUnseen, type NetworkFunction } from "../../../resources/network-function.ts";
import { formatTime } from "../../../resources/resource.ts";
import { placedInfoOf } from "../../scheduler/nf-info.ts";
import { canMakeWay } from "../../scheduler/nf-state.ts";
import { displaced, residentsAt } from "../../scheduler/occupancy.ts";
import { factsOf, targetWith } from "../../scheduler/target-info.ts";
import { recordEvent } from "../../state/events.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { plansUnderWay } from "../../state/move-plans.ts";
import { DISRUPTION_TARGET, isDrainingNamed } from "../../state/moves.ts";
import { comingStarts, grantsAt, grantsInForce, isGrantedTo, leaseOf } from "../../state/reservations.ts";
import { fail } from "../health/evict.ts";
import type { Reconciler } from "../reconciler.ts";

/** How long a new NF is left alone before it is asked to move. It keeps `plan` to where things go first. */
const SETTLING_MS = 1000;

/** The least time from its warning to its eviction for an NF that can move with its state, however late that warning is. */
export const LEAST_NOTICE_MS = 5000;

/** The NFs that leases displace from a target, now and at a start that is near: by uid, with the reasons. */
const displacedOn = derive((fleet, name: string): Record<"now" | "soon", Map<string, string>> => {
  const [grants, starts] = [grantsInForce(fleet, name), comingStarts(fleet, name)];
  const stored = grants.length + starts.length > 0 && fleet.get("P4Target", name);
  if (!stored) return { now: new Map(), soon: new Map() };
  const nfInfos = fleet.lookup(residents, name).map((nf) => placedInfoOf(fleet, nf));
  const target = targetWith(factsOf(stored), nfInfos);
  const soon = starts.flatMap((start) =>
    [...displaced(target, grantsAt(fleet, name, start), residentsAt(fleet, target, start))].map(
      ([uid, reason]): [string, string] => [uid, `from ${formatTime(start)}, ${name} ${reason}`],
    ),
  );
  return { now: displaced(target, grants, residentsAt(fleet, target, fleet.now)), soon: new Map(soon) };
});

/** Why an NF has to go, for its condition and its Event. */
interface Notice {
  readonly reason: string;
  readonly message: string;
}

const LEASE_STARTING = "LeaseStarting";
const PREEMPTED = "Preempted";

/** The NFs that the present step of a MovePlan takes off a target, by uid. They are not told for whom. */
const orderedOff = derive((fleet, name: string): Map<string, Notice> => {
  const notices = plansUnderWay(fleet).flatMap(({ plan: { purpose, steps } }) =>
    (steps[0] ?? [])
      .filter(({ from }) => from === name)
      .map(({ uid, to }): [string, Notice] => {
        if (to === undefined)
          return [uid, { reason: PREEMPTED, message: `an NF of higher priority needs its room on ${name}` }];
        const aim = purpose === MAKING_ROOM ? `to make room on ${name}` : "in a rebalance";
        return [uid, { reason: purpose, message: `it is being moved to ${to}, ${aim}` }];
      }),
  );
  return new Map(notices);
});

/** Whether a target still has NFs in room that leases in force have reserved. */
export const isBeingVacated = derive((fleet, name: string): boolean => displacedOn(fleet, name).now.size > 0);

/**
 * Takes an NF off room that is not its own: a lease's NFs when it ends, and the others when one starts.
 * The others are warned first, which makes a ReplicaSet move its replicas while they still serve, and
 * the scheduler move a stand-alone NF whose state is carried. The movers of a MovePlan get the same warning.
 */
export const handOver: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet) {
    const { placement } = nf.status;
    // After an edit it is for the scheduler to say whether the NF may stay.
    if (!placement || isEditUnseen(nf)) {
      // One that runs on meanwhile keeps its warning, or each edit would put off its eviction.
      if (!nf.status.placedSpec) fleet.put(withoutCondition(nf, DISRUPTION_TARGET));
      return;
    }
    const { now, soon } = displacedOn(fleet, placement.target);
    const lapse = lapseOf(fleet, nf, placement.target);
    const obstacle = now.get(nf.metadata.uid);
    const order = orderedOff(fleet, placement.target).get(nf.metadata.uid);
    if (lapse) fail(fleet, nf, "ReservationLost", lapse);
    else if (obstacle) displace(fleet, nf, `${placement.target} ${obstacle}`);
    else if (order?.reason === PREEMPTED) fail(fleet, nf, order.reason, order.message);
    else if (order) warn(fleet, nf, order);
    else setWarning(fleet, nf, soon.get(nf.metadata.uid));
  },
};

function displace(fleet: Fleet, nf: NetworkFunction, message: string): void {
  const warnedMs = Date.parse(conditionOf(nf, DISRUPTION_TARGET)?.lastTransitionTime ?? "") || fleet.now;
  if (canMakeWay(nf) && !fleet.hasReached(warnedMs + LEAST_NOTICE_MS))
    warn(fleet, nf, { reason: LEASE_STARTING, message });
  else fail(fleet, nf, "Displaced", message);
}

/** Why the reservation that an NF names no longer covers it. On a draining target it stays until it has moved. */
function lapseOf(fleet: Fleet, nf: NetworkFunction, target: string): string | undefined {
  const { reservation } = nf.spec;
  if (reservation === undefined) return undefined;
  const lease = leaseOf(fleet, nf);
  if (!lease) return `no lease has reservation ${reservation} any more`;
  const { end } = timesOf(lease);
  if (fleet.hasReached(end)) return `lease ${lease.metadata.name} ended at ${formatTime(end)}`;
  if (grantsInForce(fleet, target).some((grant) => isGrantedTo(grant, nf))) return undefined;
  if (isDrainingNamed(fleet, target) && fleet.hasReached(timesOf(lease).start)) return undefined;
  return `${target} is no longer in reservation ${reservation} of lease ${lease.metadata.name}`;
}

function setWarning(fleet: Fleet, nf: NetworkFunction, message: string | undefined): void {
  if (message === undefined) {
    fleet.put(withoutCondition(nf, DISRUPTION_TARGET));
  } else if (fleet.hasReached(Date.parse(nf.metadata.creationTimestamp) + SETTLING_MS)) {
    warn(fleet, nf, { reason: LEASE_STARTING, message });
  }
}

function warn(fleet: Fleet, nf: NetworkFunction, { reason, message }: Notice): void {
  fleet.put(withCondition(nf, DISRUPTION_TARGET, { status: "True", reason, message }, fleet.now));
  if (isTrue(nf, DISRUPTION_TARGET)) return;
  if (reason === LEASE_STARTING) recordEvent(fleet, nf, "Warning", reason, `it has to go: ${message}`);
  else recordEvent(fleet, nf, "Normal", reason, message);
}
