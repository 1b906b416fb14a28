import { crc32 } from "node:zlib";
import { conditionOf, fails, withCondition } from "../../../resources/conditions.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Mode, P4Target } from "../../../resources/p4-target.ts";
import { tolerates } from "../../../resources/toleration.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { warnOfLostState } from "../../scheduler/nf-state.ts";
import { recordEvent } from "../../state/events.ts";
import { defineIndex, derive, type Fleet } from "../../state/fleet.ts";
import { LOST } from "../../state/topology.ts";
import type { Reconciler } from "../reconciler.ts";

/** Nothing replaces an NF that has no owner, so it waits this long for its switch to be restarted. */
const LONE_GRACE_MS = 10_000;

/** Many targets lost at once point to a fault in the management network, where moving their NFs would not help. */
const STORM = { withinMs: 30_000, leastTargets: 3, leastShare: 1 / 3, graceMs: 60_000 };

/** Takes an NF off a target that is gone, lost, or no longer fit for it, and leaves it Failed. */
export const evict: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet) {
    const name = nf.status.placement?.target;
    if (name === undefined) return;
    const threat = threatTo(fleet, name);
    const taint = threat?.taints.find((each) => !tolerates(nf.spec.tolerations, each));
    if (!threat) fail(fleet, nf, "TargetLost", `P4Target ${name} was deleted`);
    else if (taint) fail(fleet, nf, "Evicted", `${name} has the NoExecute taint ${taint.key}`);
    else if (!suits(fleet, nf, threat.mode)) fail(fleet, nf, "Evicted", `${name} has become ${threat.mode}`);
    else if (threat.lostAt !== undefined && fleet.hasReached(threat.lostAt + graceMs(fleet, nf, name, threat.lostAt))) {
      fail(fleet, nf, "TargetLost", `the switch of ${name} was lost`);
    }
  },
};

export function fail(fleet: Fleet, nf: NetworkFunction, reason: string, message: string): void {
  const { pinned, predecessor } = nf.status;
  const failed: NetworkFunction = { ...nf, status: { phase: "Failed", pinned, predecessor, conditions: [] } };
  fleet.put(withCondition(failed, "Ready", fails(reason, message), fleet.now));
  recordEvent(fleet, nf, "Warning", reason, message);
  warnOfLostState(fleet, nf, message);
}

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
  const { fleetSize, times } = losses(fleet);
  const together = times.filter((time) => Math.abs(time - since) <= STORM.withinMs).length;
  // Each target's NFs then move at a time of their own.
  if (together >= STORM.leastTargets && together > fleetSize * STORM.leastShare)
    return STORM.graceMs + (crc32(target) % STORM.graceMs);
  return nf.metadata.ownerReferences ? 0 : LONE_GRACE_MS;
}
