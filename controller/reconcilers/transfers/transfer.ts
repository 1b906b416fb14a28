/*
 * A rule spreads its flows over hash buckets, and each bucket of a stateful function has one owner, whose registers
 * hold the state of those flows. A transfer moves buckets with that state from a donor to an heir. It is stored in
 * the heir's status:
 *
 *     Copying ---> Flipping ---> Flipped ---> done
 *        ^------------'
 *
 *   Copying   The donor serves. The heir holds packets, and its agent copies the donor's state until it says STAGED.
 *   Flipping  The commit: rules now send the buckets to the heir. If their switches do not confirm that in time, the
 *             transfer starts again under a new id, which is safe because the heir has processed no packet.
 *   Flipped   Nothing more is sent to the donor. The heir's agent reads the last changes, opens, and says DONE.
 *
 * The buckets stay in the donor's status until the transfer is done. So the donor is not deleted before that, and
 * they are its own again if the heir vanishes. Whenever buckets change owner in any other way, StateReset says so.
 * owners.ts starts the transfers of a Deployment, and predecessor.ts those of a stand-alone NF.
 */
import { bucketsIn } from "../../../p4/fabric/buckets.ts";
import { BUCKETS } from "../../../p4/fabric/constants.ts";
import { TransferState_Stage } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import {
  conditionOf,
  isTrue,
  PROGRESSING,
  withCondition,
  withoutCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import type { AttachmentPoint, FlowRule } from "../../../resources/flow-rule.ts";
import {
  formatBuckets,
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  parseBuckets,
  STALLED,
  TRANSFERRING,
  type Transfer,
} from "../../../resources/network-function.ts";
import { byName, formatTime } from "../../../resources/resource.ts";
import { targetOf } from "../../scheduler/movable.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { hasStateToLose, recordStateReset } from "../../scheduler/nf-state.ts";
import { rulesFollowing } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { agentsOf, getsTraffic, silentBetween } from "../../state/silence.ts";
import { isReachable, keepsWritten } from "../../state/topology.ts";
import type { Switches } from "../reconciler.ts";
import { AWAITING_OUTPUT } from "../steering/serving.ts";

/** How long the heir may hold packets for a flip that is not confirmed. */
const FLIP_TIMEOUT_MS = 1500;

/** An heir with no registers has only what the donor's clients wrote to take over. */
function canTakeOver(fleet: Fleet, donor: NetworkFunction, heir: NetworkFunction): boolean {
  if (!donor.status.portable) return false;
  const takesWritten = donor.status.written === true && keepsWritten(fleet, targetOf(heir));
  if (placedProgramOf(fleet, heir).registerBits === 0) return takesWritten;
  return heir.status.portable === true && (takesWritten || placedProgramOf(fleet, donor).registerBits > 0);
}

/** Starts to move some or all of a donor's buckets. State that cannot be carried is not waited for. */
export function startTransfer(fleet: Fleet, donor: NetworkFunction, heir: NetworkFunction, buckets: bigint): void {
  const splits = buckets !== parseBuckets(donor.status.buckets) || undefined;
  const transfer = { donor: donor.metadata.name, buckets: formatBuckets(buckets), splits };
  if (canTakeOver(fleet, donor, heir)) fleet.put(withTransfer(fleet, heir, newAttempt(fleet, transfer)));
  else handOverWithoutState(fleet, donor, heir, buckets);
}

/** Ends a transfer that is not done. The heir's agent drops what it has copied. */
export function withdrawTransfer(fleet: Fleet, heir: NetworkFunction): void {
  fleet.put(withoutTransfer(heir));
}

/** Takes an heir's transfer one stage on, or ends it. The donor is undefined if it has failed or gone. */
export function advanceTransfer(
  fleet: Fleet,
  switches: Switches,
  heir: NetworkFunction,
  donor: NetworkFunction | undefined,
): void {
  const { transfer } = heir.status;
  if (!transfer) return;
  const buckets = parseBuckets(transfer.buckets);
  const reported = switches.resident(targetOf(heir), instanceIdOf(heir))?.transfer;
  const report = reported?.id === transfer.id ? reported : undefined;

  if (transfer.stage === "Flipped" && report?.stage === TransferState_Stage.DONE) {
    moveBuckets(fleet, donor, heir, buckets);
    const share = transfer.splits ? `, and ${bucketsIn(buckets).length} of the ${BUCKETS} buckets of flows` : "";
    const place = donor ? ` on ${targetOf(donor)}` : "";
    recordEvent(fleet, heir, "Normal", "StateCarried", `it has the state of ${transfer.donor}${place}${share}`);
    if (donor?.status.written && !keepsWritten(fleet, targetOf(heir)))
      recordStateReset(fleet, heir, `it has only the registers of ${transfer.donor}, because ${tooOld(heir)}`);
  } else if (!isRunning(heir) || (transfer.stage === "Copying" && heir.metadata.deletionTimestamp)) {
    withdrawTransfer(fleet, heir);
    // An heir that has left its switch was warned of then.
    if (hasStateToLose(fleet, heir)) {
      recordStateReset(fleet, heir, `it stopped, so its flows go back to the older state of ${transfer.donor}`);
    }
  } else if (donor && !isRunning(donor) && transfer.stage === "Copying") {
    withdrawTransfer(fleet, heir);
  } else if (!donor || !isRunning(donor)) {
    moveBuckets(fleet, donor, heir, buckets);
    recordStateReset(fleet, heir, `it starts with no state, because ${transfer.donor} was lost while that was copied`);
  } else if (!canTakeOver(fleet, donor, heir)) {
    handOverWithoutState(fleet, donor, heir, buckets);
  } else {
    const parties = { fleet, switches, donor, heir, transfer };
    const isStaged = report?.stage === TransferState_Stage.STAGED && !report.error;
    const obstacle = silenceOf(fleet, [heir, donor].map(targetOf)) ?? (report?.error || undefined);
    if (transfer.stage === "Copying") commitIfReady(parties, isStaged, obstacle);
    else if (transfer.stage === "Flipping") confirmFlip(parties, isStaged && !obstacle);
    else fleet.put(withTransfer(fleet, heir, transfer, obstacle));
  }
}

interface Parties {
  readonly fleet: Fleet;
  readonly switches: Switches;
  readonly donor: NetworkFunction;
  readonly heir: NetworkFunction;
  readonly transfer: Transfer;
}

/** Packets are held from the commit on, so it waits until nothing is known that would delay the rest. */
function commitIfReady(parties: Parties, isStaged: boolean, trouble: string | undefined): void {
  const { fleet, switches, donor, heir, transfer } = parties;
  const rules = rulesFollowing(fleet, donor).sort(byName);
  const sources = rules.flatMap((rule) => sourcesOf(fleet, rule));
  const changing = rules.filter((rule) => [PROGRESSING, AWAITING_OUTPUT].includes(reasonOf(rule)));
  const cutOff = rules.find((rule) => !changing.includes(rule) && !reachesHeir(parties, rule));
  const obstacle = trouble ?? silenceOf(fleet, sources) ?? (cutOff && whyNoPath(fleet, cutOff, heir));
  const isConnected = (target: string): boolean => switches.hasApplied(target, 0);
  if (obstacle || !isStaged || changing.length > 0 || ![targetOf(donor), ...sources].every(isConnected)) {
    fleet.put(withTransfer(fleet, heir, transfer, obstacle));
    return;
  }
  fleet.put(withTransfer(fleet, heir, { ...transfer, stage: "Flipping", committedAt: formatTime(fleet.now) }));
}

function whyNoPath(fleet: Fleet, rule: FlowRule, heir: NetworkFunction): string {
  const silent = sourcesOf(fleet, rule).flatMap((source) => silentBetween(fleet, source, targetOf(heir)) ?? []);
  return `FlowRule ${rule.metadata.name} has no path to it${silent.length > 0 ? ` without ${agentsOf(silent)}` : ""}`;
}

/** After Flipped there is no way back, so the heir must still be able to finish. */
function confirmFlip(parties: Parties, canFinish: boolean): void {
  const { fleet, switches, donor, heir, transfer } = parties;
  if (canFinish && rulesFollowing(fleet, donor).every((rule) => hasFlipped(parties, rule))) {
    fleet.put(withTransfer(fleet, heir, { ...transfer, stage: "Flipped" }));
    return;
  }
  const sinceMs = Math.max(Date.parse(transfer.committedAt ?? ""), switches.listeningSinceMs);
  if (!fleet.hasReached(sinceMs + FLIP_TIMEOUT_MS)) return;
  fleet.put(withTransfer(fleet, heir, newAttempt(fleet, transfer)));
  const message = `its flows go back to ${transfer.donor} for now, because an agent did not answer in time`;
  recordEvent(fleet, heir, "Warning", "TransferRestarted", message);
}

function hasFlipped(parties: Parties, rule: FlowRule): boolean {
  const { fleet, switches, donor, heir, transfer } = parties;
  const { branches = [], owners } = rule.status.route ?? {};
  const buckets = parseBuckets(transfer.buckets);
  const hasDonor = branches.some(({ legs }) => legs.some(({ to }) => to.uid === instanceIdOf(donor)));
  const isSteered = (parseBuckets(owners?.[instanceIdOf(heir)]) & buckets) === buckets && reachesHeir(parties, rule);
  if (hasDonor && !isSteered) return false;
  // Steering records the switches' answer in the Ready condition, and that write is newer than what they have.
  if (isTrue(rule, "Ready") || reasonOf(rule) === AWAITING_OUTPUT) return true;
  return sourcesOf(fleet, rule).every((target) => switches.hasApplied(target, rule.metadata.resourceVersion));
}

/** Whether each source that can reach the donor can reach the heir too. A path is in a route only once it is laid. */
function reachesHeir({ fleet, donor, heir }: Parties, { status }: FlowRule): boolean {
  return (status.route?.branches ?? []).every(({ from, legs }) => {
    const reaches = (nf: NetworkFunction): boolean => legs.some(({ to }) => to.uid === instanceIdOf(nf));
    return reaches(heir) || !reaches(donor) || !maySend(fleet, from);
  });
}

/** The targets that classify a rule's packets. One that is lost, or silent and sent nothing, is not waited for. */
function sourcesOf(fleet: Fleet, { status }: FlowRule): string[] {
  return (status.route?.branches ?? []).flatMap(({ from }) => (maySend(fleet, from) ? from.target : []));
}

function maySend(fleet: Fleet, source: AttachmentPoint): boolean {
  return isReachable(fleet, source.target) || getsTraffic(fleet, source);
}

const reasonOf = (rule: FlowRule): string => conditionOf(rule, "Ready")?.reason ?? "";

function silenceOf(fleet: Fleet, targets: readonly string[]): string | undefined {
  const silent = targets.find((target) => !isReachable(fleet, target));
  return silent && `${silent} is not Ready, so it is waiting for ${agentsOf([silent])}`;
}

const tooOld = (heir: NetworkFunction): string =>
  `the agent of ${targetOf(heir)} is too old to keep what clients write`;

function handOverWithoutState(fleet: Fleet, donor: NetworkFunction, heir: NetworkFunction, buckets: bigint): void {
  moveBuckets(fleet, donor, heir, buckets);
  if (!hasStateToLose(fleet, donor)) return;
  const cause = !donor.status.portable
    ? `its registers cannot be read on ${targetOf(donor)}`
    : donor.status.written && !keepsWritten(fleet, targetOf(heir))
      ? tooOld(heir)
      : `${heir.metadata.name} has no registers on ${targetOf(heir)} that can be written`;
  recordStateReset(fleet, donor, `its flows go to ${heir.metadata.name} without their state, because ${cause}`);
}

/** Also ends the heir's transfer. */
export function moveBuckets(
  fleet: Fleet,
  donor: NetworkFunction | undefined,
  heir: NetworkFunction,
  buckets: bigint,
): void {
  if (donor) setBuckets(fleet, donor, parseBuckets(donor.status.buckets) & ~buckets);
  setBuckets(fleet, withoutTransfer(heir), parseBuckets(heir.status.buckets) | buckets);
}

export function setBuckets(fleet: Fleet, nf: NetworkFunction, buckets: bigint): void {
  fleet.put(withStatus(nf, { buckets: formatBuckets(buckets) }));
}

/** The id has the time in it, because a store that is restored from a backup counts some revisions twice. */
function newAttempt(
  fleet: Fleet,
  { donor, buckets, splits }: Pick<Transfer, "donor" | "buckets" | "splits">,
): Transfer {
  return { id: `${fleet.now.toString(36)}-${fleet.revision}`, stage: "Copying", donor, buckets, splits };
}

function withTransfer(fleet: Fleet, heir: NetworkFunction, transfer: Transfer, obstacle?: string): NetworkFunction {
  const state = `the state of ${transfer.donor}`;
  const progress = obstacle
    ? { reason: STALLED, message: `it cannot take over ${state}: ${obstacle}` }
    : { reason: transfer.stage, message: `it is taking over ${state}` };
  return withCondition(withStatus(heir, { transfer }), TRANSFERRING, { status: "True", ...progress }, fleet.now);
}

function withoutTransfer(heir: NetworkFunction): NetworkFunction {
  return withStatus(withoutCondition(heir, TRANSFERRING), { transfer: undefined });
}
