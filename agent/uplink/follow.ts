import { setMaxListeners } from "node:events";
import { availableParallelism, totalmem } from "node:os";
import { Code, ConnectError } from "@connectrpc/connect";
import pLimit from "p-limit";
import { LeaderResolver } from "../../client/leader-resolver.ts";
import { CARRY_FEATURE, DETOUR_FEATURE, FEATURES, RESOLUTION_FEATURE } from "../../p4/registers/limits.ts";
import type { Assignment, Query } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { hostUsage } from "../host-usage.ts";
import { type Identity, identify } from "../identity.ts";
import type { Settings } from "../options.ts";
import type { Parts } from "../parts.ts";
import { Blocked } from "../status.ts";
import { backOff } from "../waits.ts";
import { accept, fence } from "./accept.ts";
import { bearing, type Connection, type Controller, dialController, pullState } from "./client.ts";
import { answerQuery } from "./queries.ts";

/** Three of the controller's keepalives. */
const SILENCE_MS = 15_000;
const CALL_TIMEOUT_MS = 30_000;
const REPORT_MS = 2000;
const REPORT_TIMEOUT_MS = 10_000;
/** Packets may be held until the controller is back, in a transfer that it has committed. */
const MAX_RETRY_MS = 1000;
/** Packets may also be held until an Assignment is stored, so one that found the disk full is tried again this often. */
const STORE_RETRY_MS = 1000;
/** With several controllers, a new leader is only seconds away. */
const ELECTION_RETRY_MS = 800;
/** A stream that ends sooner does not count as a recovery. */
const STEADY_MS = 5000;

/** Joins the controller, takes its Assignments and queries, and reports to it, until `signal` aborts. */
export async function followController(parts: Parts, signal: AbortSignal): Promise<void> {
  const { settings, folder, clock, uplink } = parts;
  const { name, log } = settings;
  const { address, token } = settings.controller;
  const { credential } = folder.state;
  const leaders = new LeaderResolver(settings.controller);
  const identity = identify(settings);
  let mustJoin = !folder.state.assignment;
  let failures = 0;
  let lastLogged = "";
  const say = (level: "info" | "warn", message: string): void => {
    if (message !== lastLogged) log[level](message);
    lastLogged = message;
  };

  while (!signal.aborted) {
    const connection = dialController(settings.controller, credential, leaders);
    const { controller, close } = connection;
    let openedMs = Number.POSITIVE_INFINITY;
    const onOpen = (): void => {
      openedMs = performance.now();
      uplink.isDuplicate = false;
      say("info", `following the controller at ${address}`);
    };
    try {
      if (mustJoin)
        await controller.join({ name, credential }, { headers: bearing(token), signal, timeoutMs: CALL_TIMEOUT_MS });
      mustJoin = false;
      await follow(connection, parts, identity, signal, onOpen);
    } catch (error) {
      if (signal.aborted) return;
      const failure = ConnectError.from(error);
      const isUnknown = failure.code === Code.Unauthenticated;
      if (!mustJoin && failure.code === Code.AlreadyExists) uplink.isDuplicate = true;
      if (failure.code === Code.FailedPrecondition) uplink.isDuplicate = false;
      if (mustJoin || !isUnknown)
        say("warn", `${complaint(failure, settings)}. The switch keeps what it has, and the agent keeps trying`);
      // Its own credential may be good though the join token is not, and the other way round.
      if (isUnknown) mustJoin = !mustJoin;
    } finally {
      close();
    }
    clock.remember();
    if (performance.now() - openedMs > STEADY_MS) failures = 0;
    await backOff(failures++, leaders.hasSeveral ? ELECTION_RETRY_MS : MAX_RETRY_MS, signal);
  }
}

/** One Follow stream and the reports that go with it. It always ends by rejecting. */
async function follow(
  { controller, dial }: Connection,
  parts: Parts,
  identity: Identity,
  stop: AbortSignal,
  onOpen: () => void,
): Promise<void> {
  const { settings, folder, status, uplink, assigned, clock } = parts;
  const life = new AbortController();
  const { signal } = life;
  setMaxListeners(0, signal);
  const end = (reason: unknown): void => life.abort(reason);
  let reporting: Promise<void> | undefined;
  let watchdog: NodeJS.Timeout | undefined;
  /** An Assignment that could not be stored. */
  let unstored: Assignment | undefined;
  const mutex = pLimit(1);

  function watch(): void {
    watchdog = setTimeout(end, SILENCE_MS, new ConnectError("it has gone silent", Code.Unavailable));
  }

  async function take(assignment: Assignment): Promise<void> {
    unstored = undefined;
    const rejection = settings.overwrite ? undefined : fence(folder.state.assignment, assignment);
    if (rejection) return status.setRejection(rejection);
    try {
      if (await accept(assignment, controller, folder, signal)) assigned.ring();
      status.setRejection(undefined);
    } catch (error) {
      if (!(error instanceof Blocked)) throw error;
      unstored = assignment;
      status.setRejection(error);
    }
  }

  async function reply(query: Query): Promise<void> {
    const answer = await answerQuery(parts, query, dial);
    // Whoever asked has a deadline of their own.
    await controller.answer({ id: query.id, ...answer }, { signal, timeoutMs: CALL_TIMEOUT_MS }).catch(() => {});
  }

  stop.addEventListener("abort", end);
  watch();
  const retrying = setInterval(() => mutex(() => unstored && take(unstored)).catch(end), STORE_RETRY_MS);
  try {
    stop.throwIfAborted();
    const askedMs = performance.now();
    const request = { agent: identity, health: status.current().health };
    for await (const { message, nowMs } of controller.follow(request, { signal })) {
      clearTimeout(watchdog);
      clock.observe(nowMs, askedMs);
      if (message.case === "assignment") await mutex(take, message.value);
      else if (message.case === "query") void reply(message.value);
      if (!reporting) onOpen();
      uplink.pull = (request, pulling) => pullState(controller, request, pulling);
      reporting ??= keepReporting(controller, parts, identity, signal).catch(end);
      watch();
    }
    throw new ConnectError("it closed the stream", Code.Unavailable);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(watchdog);
    clearInterval(retrying);
    stop.removeEventListener("abort", end);
    uplink.pull = undefined;
    end(undefined);
    // A retry that is under way must not overlap the next stream's Assignments.
    await Promise.all([reporting, mutex(() => {})]);
  }
}

function complaint({ code, rawMessage }: ConnectError, { controller: { address } }: Settings): string {
  switch (code) {
    case Code.AlreadyExists:
    case Code.FailedPrecondition:
      return rawMessage;
    case Code.Unauthenticated:
    case Code.PermissionDenied:
      return `the controller at ${address} refused the agent (${rawMessage}); give it that controller's agent.json`;
    default:
      return `cannot follow the controller at ${address} (${rawMessage || Code[code]})`;
  }
}

/** Reports now, at each change and every two seconds, until `signal` aborts. It rejects if two reports in a row fail. */
async function keepReporting(
  controller: Controller,
  parts: Parts,
  { process }: Identity,
  signal: AbortSignal,
): Promise<void> {
  const { settings, mode, status, clock, prober, carrier, states, written, resets } = parts;
  const { arch, driverName, labels, slots, capacity } = settings;
  const fixed = {
    arch,
    ...mode.describe(settings),
    driver: driverName,
    switchAddress: settings.switch.address,
    deviceId: settings.switch.deviceId,
    labels,
    capacity: { cpu: availableParallelism(), memory: totalmem(), slots, ...capacity },
  };
  async function report(): Promise<void> {
    const current = status.current();
    const residents = current.residents.map((resident) => ({
      ...resident,
      ...states.reportOf(resident.uid),
      written: written.has(resident.uid),
    }));
    const description = { ...fixed, features: featuresOf(parts) };
    const request = { description, ...current, residents, ports: prober.ports(), usage: hostUsage() };
    const ofHost = { process, clockSkewMs: BigInt(Math.round(clock.skewMs())), portFaults: carrier.faults() };
    const mtuFaults = parts.reconciler.mtuFaults();
    const askedMs = performance.now();
    const { nowMs } = await controller.report(
      { ...request, ...ofHost, mtuFaults },
      { signal, timeoutMs: REPORT_TIMEOUT_MS },
    );
    clock.observe(nowMs, askedMs);
    status.delivered(current.notices);
    resets.delivered(current.notices);
  }
  while (!signal.aborted) {
    // A kept-alive connection may have been closed just as it was used.
    await report().catch(report);
    await status.changed.sleep(REPORT_MS, signal);
  }
}

/** What the agent can do with the switch and the pipeline that it has. */
function featuresOf({ settings, mode, folder, prober }: Parts): string[] {
  const { pipeline } = folder.state;
  const hasChannel = settings.driver.registers === "channel" && !prober.lacksCpuPort();
  const hasCurrentFabric = (pipeline ? pipeline.fabric : mode.fabricDigest) !== undefined;
  const conditional: Record<string, boolean> = {
    [CARRY_FEATURE]: hasChannel,
    [DETOUR_FEATURE]: hasChannel && hasCurrentFabric,
    [RESOLUTION_FEATURE]: hasCurrentFabric,
  };
  return FEATURES.filter((each) => conditional[each] ?? true);
}
