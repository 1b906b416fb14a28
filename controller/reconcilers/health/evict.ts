import { crc32 } from "node:zlib";
import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import { conditionOf, fails, withCondition } from "../../../resources/conditions.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Mode, P4Target } from "../../../resources/p4-target.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { warnOfLostState } from "../../scheduler/nf-state.ts";
import { recordEvent } from "../../state/events.ts";
import { defineIndex, derive, type Fleet } from "../../state/fleet.ts";
import { functionAt, sourcesOf } from "../../state/functions.ts";
import { linksAt } from "../../state/indexes.ts";
import { isCatchingUp, standbyReasonOf } from "../../state/standbys.ts";
import { LOST } from "../../state/topology.ts";
import type { Reconciler } from "../reconciler.ts";
import { promoteFor, successorOf } from "../standbys/promote.ts";
import { evictionByTaint } from "./taints.ts";

/** Nothing replaces an NF that has no owner, so it waits this long for its switch to be restarted. */
const LONE_GRACE_MS = 10_000;

/** A switch that no probe gets through is given this long if its agent says nothing is wrong, as it does of one that hangs. */
const ISOLATION_GRACE_MS = 1000;

/** Many targets lost at once point to a fault in the management network, where moving their NFs would not help. */
const STORM = { withinMs: 30_000, leastTargets: 3, leastShare: 1 / 3, graceMs: 60_000 };

/** Takes an NF off a target that is gone, lost, or no longer fit for it, and fails it. */
export const evict: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet) {
    const name = nf.status.placement?.target;
    const threat = name === undefined ? undefined : threatTo(fleet, name);
    const byTaint = evictionByTaint(fleet, nf, threat?.taints ?? []);
    if (name === undefined) return;
    if (!threat) fail(fleet, nf, "TargetLost", `P4Target ${name} was deleted`);
    else if (byTaint) fail(fleet, nf, "Evicted", byTaint);
    else if (!suits(fleet, nf, threat.mode)) fail(fleet, nf, "Evicted", `${name} has become ${threat.mode}`);
    else if (threat.lostAt !== undefined && fleet.hasReached(threat.lostAt + graceMs(fleet, nf, name, threat.lostAt))) {
      fail(fleet, nf, "TargetLost", `the switch of ${name} was lost`);
    } else if (isBetterLeft(fleet, nf, name)) {
      fail(fleet, nf, "TargetIsolated", `every Link of ${name} is Down`);
    }
  },
};

/** Takes an NF off its target for good. A standby takes its place if one can, and otherwise it is left Failed. */
export function fail(fleet: Fleet, nf: NetworkFunction, reason: string, message: string): void {
  recordEvent(fleet, nf, "Warning", reason, message);
  if (promoteFor(fleet, nf, message)) return;
  const { pinned, predecessor } = nf.status;
  const standby = nf.status.standby && { actives: [] };
  const failed: NetworkFunction = { ...nf, status: { phase: "Failed", pinned, predecessor, standby, conditions: [] } };
  fleet.put(withCondition(failed, "Ready", fails(reason, message), fleet.now));
  warnOfLostState(fleet, nf, message);
}

/** Whether a replica is cut off from all of its traffic, which a standby could be serving. */
function isBetterLeft(fleet: Fleet, nf: NetworkFunction, target: string): boolean {
  const standby = successorOf(fleet, nf);
  // The replica's agent is there, so a first checkpoint will soon come, or be overdue.
  if (!standby || isCatchingUp(standby) || standbyReasonOf(standby) === "NoPath") return false;
  const sinceMs = isolatedSinceMs(fleet, target);
  if (sinceMs === undefined || !fleet.hasReached(sinceMs + ISOLATION_GRACE_MS)) return false;
  return sourcesOf(fleet, nf).length > 0 && !isFedLocally(fleet, nf, target);
}

/** Whether an Endpoint on an NF's own target reaches it, directly or through other NFs there. */
function isFedLocally(fleet: Fleet, nf: NetworkFunction, target: string): boolean {
  const upstream = new Set([nf]);
  for (const each of upstream) {
    for (const source of sourcesOf(fleet, each).filter((point) => point.target === target)) {
      if (source.slot === FABRIC_SLOT) return true;
      const feeder = functionAt(fleet, nf.metadata.namespace, source);
      if (feeder) upstream.add(feeder);
    }
  }
  return false;
}

/** When the last of a target's Links went Down, if it has some and they all have. */
const isolatedSinceMs = derive((fleet, target: string): number | undefined => {
  const links = fleet.lookup(linksAt, target);
  if (links.length === 0 || links.some(({ status }) => status.phase !== "Down")) return undefined;
  return Math.max(...links.map(({ status }) => Date.parse(status.failures?.lastAt ?? "") || 0));
});

/** An agent may be started again in the other mode. */
function suits(fleet: Fleet, nf: NetworkFunction, mode: Mode | undefined): boolean {
  return mode === "Dedicated" ? nf.status.placement?.slot === 1 : placedProgramOf(fleet, nf).obstacles.length === 0;
}

function lostAt(target: P4Target): number | undefined {
  const { reason, lastTransitionTime } = conditionOf(target, "Ready") ?? {};
  return reason === LOST ? Date.parse(target.status.failures?.lastAt ?? lastTransitionTime ?? "") || 0 : undefined;
}

const threatTo = derive((fleet, name: string) => {
  const target = fleet.get("P4Target", name);
  return (
    target && {
      mode: target.status.mode,
      lostAt: lostAt(target),
      taints: target.spec.taints?.filter(({ effect }) => effect === "NoExecute") ?? [],
    }
  );
});

/** This index is read with `survey`, so that a change in usage or labels does not wake its readers. */
const byLoss = defineIndex("P4Target", (target) => [String(lostAt(target))]);

const losses = derive((fleet) => {
  const targets = fleet.survey(byLoss);
  return { fleetSize: targets.length, times: targets.flatMap((target) => lostAt(target) ?? []) };
});

function graceMs(fleet: Fleet, nf: NetworkFunction, target: string, since: number): number {
  // A promotion moves nothing, so it need not wait out a storm.
  if (successorOf(fleet, nf)) return 0;
  const { fleetSize, times } = losses(fleet);
  const together = times.filter((time) => Math.abs(time - since) <= STORM.withinMs).length;
  // Each target's NFs then move at a time of their own.
  if (together >= STORM.leastTargets && together > fleetSize * STORM.leastShare)
    return STORM.graceMs + (crc32(target) % STORM.graceMs);
  return nf.metadata.ownerReferences ? 0 : LONE_GRACE_MS;
}
