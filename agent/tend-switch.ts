import { FleetError, messageOf } from "../base/fleet-error.ts";
import type { StreamMessageResponse } from "../proto/gen/p4/v1/p4runtime_pb.ts";
import { Health_State } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { Refused } from "./p4runtime/channel.ts";
import { openSession, type Session } from "./p4runtime/session.ts";
import type { Parts } from "./parts.ts";
import { Blocked, blockedBy, type Health, HOLDING_NOTHING } from "./status.ts";
import { backOff } from "./waits.ts";

const MAX_RECONNECT_MS = 1000;
const FIRST_RETRY_MS = 250;
/** A check for drift reads every entry, so it comes less often for more: each this many add one `auditMs`. */
const ENTRIES_PER_AUDIT_INTERVAL = 2000;
/** The switch may take a moment to notice that our own last stream has closed. */
const CLASHES_FORGIVEN = 4;
/** A session that ends sooner does not count as a recovery, so a switch that keeps dropping it is not hammered. */
const STEADY_MS = 2000;

const STANDING_BACK: Health = {
  state: Health_State.STARTING,
  reason: "Starting",
  message: "the agent leaves its switch alone while another agent has the target",
};

/** Keeps a session open and the switch converged, until `signal` aborts. */
export async function tendSwitch(parts: Parts, signal: AbortSignal): Promise<void> {
  const { settings, prober, carrier, states, status, uplink } = parts;
  const { address } = settings.switch;
  let electionId = settings.switch.electionId ?? 1n;
  let failures = 0;
  let clashes = 0;
  /** A session that fell silent may still be open at the switch's end, with our election id. */
  let hasGhost = false;

  while (!signal.aborted) {
    // A duplicate would take the switch whenever the target's own agent restarts, and write an old Assignment to it.
    if (uplink.isDuplicate) {
      status.setSwitch(STANDING_BACK, HOLDING_NOTHING);
      await backOff(failures++, MAX_RECONNECT_MS, signal);
      continue;
    }
    let session: Session;
    try {
      session = await openSession({
        ...settings.switch,
        electionId,
        driver: settings.driver,
        silenceMs: settings.silenceMs,
        signal,
        onMessage: (update) => demultiplex(parts, update),
        onRival: (rival) =>
          status.setSwitch(rivalled(`a client with election id ${rival} is primary on switch ${address}`)),
      });
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof FleetError && error.code === "already_exists")) {
        clashes = 0;
        status.setSwitch(healthAfter(error), HOLDING_NOTHING);
      } else if (++clashes > CLASHES_FORGIVEN && hasGhost) {
        [electionId, hasGhost, clashes] = [electionId + 1n, false, 0];
      } else if (clashes > CLASHES_FORGIVEN) {
        status.setSwitch(rivalled(error.message));
      }
      await backOff(failures++, MAX_RECONNECT_MS, signal);
      continue;
    }

    const openedMs = performance.now();
    // A gate that is shut sends its packets from now on.
    states.loaded.channelOf(session);
    carrier.attach(session);
    clashes = 0;
    await keepConverged(parts, session);
    prober.halt();
    if (signal.aborted) return;
    const reason: FleetError = session.ended.reason;
    hasGhost = reason.code === "deadline_exceeded" || reason.code === "resource_exhausted";
    // A cut stream is no news unless the next one fails too.
    if (reason.code === "deadline_exceeded") status.setSwitch(healthAfter(reason), HOLDING_NOTHING);
    if (performance.now() - openedMs > STEADY_MS) failures = 0;
    else await backOff(failures++, MAX_RECONNECT_MS, signal);
  }
}

/**
 * Gives each message from the switch to the part that it is for. A packet's first bytes say which: the pipeline writes
 * those, and no NF can. A switch with no channel runs its program as it is, so all of its packets are that program's.
 */
function demultiplex(
  { settings, prober, states, captures, streams }: Parts,
  update: StreamMessageResponse["update"],
): void {
  if (update.case === "digest") streams.receiveDigests(update.value);
  if (update.case === "idleTimeoutNotification") streams.receiveIdleTimeouts(update.value);
  if (update.case !== "packet") return;
  const { payload } = update.value;
  const isOurs =
    settings.driver.registers === "channel" &&
    (prober.receive(payload) || states.loaded.receive(payload) || captures.receive(payload));
  if (!isOurs) streams.receivePacket(update.value);
}

/** Returns when the session has ended. */
async function keepConverged(parts: Parts, session: Session): Promise<void> {
  const { settings, reconciler, prober, streams, status, assigned, clock } = parts;
  const ready = { state: Health_State.READY, reason: "Ready", message: `switch ${session.address} is programmed` };
  let auditAtMs = 0;
  let retryMs = FIRST_RETRY_MS;
  while (!session.ended.aborted) {
    const audit = performance.now() >= auditAtMs;
    let sleepMs: number;
    try {
      const converged = await reconciler.converge(session, { audit });
      streams.run(session);
      status.setSwitch(ready, converged);
      prober.run(session, converged.probing);
      const nowMs = performance.now();
      if (audit) auditAtMs = nowMs + settings.auditMs * (1 + converged.entries / ENTRIES_PER_AUDIT_INTERVAL);
      sleepMs = Math.min(auditAtMs - nowMs, converged.untilMs - clock.now());
      retryMs = FIRST_RETRY_MS;
    } catch (error) {
      if (session.ended.aborted) return;
      if (!(error instanceof FleetError) && retryMs === FIRST_RETRY_MS) settings.log.error(error);
      status.setSwitch(blockedBy({ reason: reasonFor(error), message: messageOf(error) }));
      sleepMs = Math.min(retryMs, settings.auditMs);
      retryMs *= 2;
    }
    await assigned.sleep(Math.ceil(Math.max(0, sleepMs)), session.ended);
  }
}

function reasonFor(error: unknown): string {
  if (error instanceof Blocked) return error.reason;
  if (error instanceof Refused) return "Refused";
  return error instanceof FleetError ? "BadAssignment" : "InternalError";
}

function rivalled(what: string): Health {
  return blockedBy({ reason: "RivalPrimary", message: `${what}; stop that client, or outbid it with --election-id` });
}

function healthAfter(error: unknown): Health {
  if (error instanceof Refused) return blockedBy({ reason: "Refused", message: error.message });
  if (error instanceof FleetError && error.code === "not_found") {
    return blockedBy({ reason: "WrongDevice", message: `${error.message}; check --device-id` });
  }
  const message = `${messageOf(error)}; check that it runs, and --switch and its TLS flags. The agent keeps trying`;
  return { state: Health_State.UNREACHABLE, reason: "SwitchUnreachable", message };
}
