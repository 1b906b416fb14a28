import { same } from "../../../base/same.ts";
import {
  type Description,
  type Health,
  Health_State,
  type ReportRequest,
} from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf, fails, MET, type Verdict, withCondition, withStatus } from "../../../resources/conditions.ts";
import { failedAgain, trustedFrom } from "../../../resources/failures.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import {
  describeFault,
  faultAt,
  type P4Target,
  p4Target,
  type Usage,
  withLabels,
} from "../../../resources/p4-target.ts";
import { formatTime } from "../../../resources/resource.ts";
import { STATE_RESET } from "../../scheduler/nf-state.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { isStandby } from "../../state/standbys.ts";
import { FLAPPING, isUnheardByNeighbours, LOST } from "../../state/topology.ts";
import type { Reconciler } from "../reconciler.ts";
import { withMtuFaults } from "./mtu.ts";
import { withPortFaults } from "./ports.ts";
import { READABLE, withClockSkew, withWarning } from "./warnings.ts";

/** A smaller change in usage is not worth a write, or another look at the NFs that are Pending. */
const USAGE_STEP = 0.05;

const SILENT: Verdict = { status: "Unknown", reason: "AgentSilent", message: "its agent has stopped reporting" };
const CUT_OFF = fails(LOST, "its agent is silent, and no neighbour's probes come back from it");

/** What each version of a target was last described as. */
const descriptions = new WeakMap<P4Target, Description>();

/** Registers a target, or brings it up to date with what its agent says. `agentFolder` is given if that has the switch. */
export function acceptReport(fleet: Fleet, name: string, report: ReportRequest, agentFolder?: string): void {
  const { description, health, usage, notices, portFaults, clockSkewMs } = report;
  if (!description || !health) return;
  const stored =
    fleet.get("P4Target", name) ??
    fleet.create<P4Target>({ kind: "P4Target", metadata: { name }, spec: {}, status: p4Target.status });
  const described = withStatus(withDescription(stored, description), {
    usage: usage
      ? smoothed(stored.status.usage, { cpu: usage.cpu, memory: usage.memory, diskIO: usage.diskIo })
      : stored.status.usage,
    agentFolder: agentFolder ?? stored.status.agentFolder,
  });
  // An agent that has not reached its switch yet cannot tell what a port's fault does to that.
  const watched = health.state === Health_State.STARTING ? described : withPortFaults(fleet, described, portFaults);
  const measured = withClockSkew(fleet, withMtuFaults(fleet, watched, report.mtuFaults), Number(clockSkewMs));
  const unread = report.unreadable ? fails("Unreadable", report.unreadable) : undefined;
  const observed = withWarning(measured, READABLE, unread, fleet.now);
  const verdict = readiness(observed, health, fleet.now);
  const target = verdict ? setReady(fleet, observed, verdict) : fleet.put(observed);
  descriptions.set(target, description);

  for (const { uid, warning, reason, message } of notices) {
    const nf = fleet.lookup(residents, name).find((each) => instanceIdOf(each) === uid);
    // A standby has only copies, and takes them again.
    if (nf && isStandby(nf) && reason === STATE_RESET) continue;
    recordEvent(fleet, nf ?? target, warning ? "Warning" : "Normal", reason, message);
  }
}

/** Nearly every report repeats the last one's description, and then there is nothing to rebuild. */
function withDescription(target: P4Target, description: Description): P4Target {
  if (same(descriptions.get(target), description)) return target;
  const { arch, capacity, driver, switchAddress: address } = description;
  const mode = description.dedicated ? "Dedicated" : "Shared";
  return withStatus(withLabels(target, { agentLabels: { ...description.labels, arch, mode } }), {
    arch,
    mode,
    capacity,
    allocatable: capacity,
    switch: { address, deviceId: String(description.deviceId), driver },
    cpuPort: description.cpuPort || undefined,
    features: description.features.length > 0 ? description.features : undefined,
  });
}

/** Losing an agent moves nothing: its switch goes on forwarding. */
export function acceptSilence(fleet: Fleet, name: string): void {
  const target = fleet.get("P4Target", name);
  if (target?.status.mode && conditionOf(target, "Ready")?.reason !== LOST) setReady(fleet, target, SILENT);
}

/** Lets the next agent have the target from any folder. It has joined anew, so no copy has its credential. */
export function forgetAgentFolder(fleet: Fleet, name: string): void {
  const target = fleet.get("P4Target", name);
  if (target) fleet.put(withStatus(target, { agentFolder: undefined }));
}

/** While a target's agent is silent, its neighbours' probes say whether the switch is dead too. */
export const judgeSilence: Reconciler<"P4Target"> = {
  kind: "P4Target",
  reconcile(target, fleet) {
    if (conditionOf(target, "Ready")?.reason !== SILENT.reason && !target.status.cutOff) return;
    setReady(fleet, target, isUnheardByNeighbours(fleet, target.metadata.name) ? CUT_OFF : SILENT);
  },
};

function readiness(
  { metadata, status }: P4Target,
  { state, reason, message }: Health,
  nowMs: number,
): Verdict | undefined {
  if (state === Health_State.UNREACHABLE) return fails(LOST, message);
  if (state === Health_State.BLOCKED) return fails(reason, message);
  if (state !== Health_State.READY) return undefined;
  const stall = faultAt(status.portFaults);
  if (stall) return fails(stall.reason, describeFault(metadata.name, stall));
  const from = trustedFrom(status.failures);
  return nowMs >= from ? MET : fails(FLAPPING, `it keeps failing, and takes no new NFs until ${formatTime(from)}`);
}

function setReady(fleet: Fleet, target: P4Target, verdict: Verdict): P4Target {
  const before = conditionOf(target, "Ready");
  if (before?.reason !== verdict.reason) {
    const isReady = verdict.status === "True";
    recordEvent(
      fleet,
      target,
      isReady ? "Normal" : "Warning",
      verdict.reason ?? "Ready",
      verdict.message ?? "it is ready",
    );
  }
  const isNewLoss = verdict.reason === LOST && before?.reason !== LOST;
  const failures = isNewLoss ? failedAgain(target.status.failures, fleet.now) : target.status.failures;
  const judged = withStatus(target, { failures, cutOff: verdict === CUT_OFF || undefined });
  return fleet.put(withCondition(judged, "Ready", verdict, fleet.now));
}

function smoothed(stored: Usage | undefined, measured: Usage): Usage {
  const keys = ["cpu", "memory", "diskIO"] as const;
  if (stored && keys.every((key) => Math.abs(stored[key] - measured[key]) < USAGE_STEP)) return stored;
  const round = (share: number): number => Math.round(100 * Math.min(1, Math.max(0, share || 0))) / 100;
  return { cpu: round(measured.cpu), memory: round(measured.memory), diskIO: round(measured.diskIO) };
}
