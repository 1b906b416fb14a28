import { createHmac } from "node:crypto";
import { BUSY_CPU } from "../../metrics/busy.ts";
import type { Detour, PortState } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import { hostUsage } from "../host-usage.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Fields, Status } from "../status.ts";
import { type DetourProbe, decodeDetourProbe, decodeProbe, encodeProbe, type Probe, TOKEN_BYTES } from "./frame.ts";
import { createDecayingMax, type LinkWatch, watchLink } from "./link-watch.ts";
import { Protection } from "./protection.ts";

/**
 * The waits between PINGs, which are most of an idle agent's work. On a link that carries a path the wait is part of an
 * outage, and most of it where a detour or a standby does the rest. Each divides the others, so links are pinged together.
 */
const PING_MS = { idle: 150, inUse: 75, protected: 37.5 };
/** A timer may fire this early, which is not worth sleeping again for. */
const EARLY_MS = 1;
/** While a link is in doubt, this many PINGs go out this often. */
const HURRIED_MS = 15;
const HURRIED_PINGS = 2;
/** BMv2's ports start a moment after its first commit, so the first HELLOs are repeated: after these waits, and then steadily. */
const HELLO_WAITS_MS = [90, 190, 700, 2000];
const HELLO_MS = 5000;
/** A flush that takes longer is no quicker than waiting for the path to drain. */
const FLUSH_MS = 250;
/** How long a push may stall the switch, as neighbours are told again and again while it lasts. */
const STALL_MS = 5000;
/** On a busy host, a switch that a flood has just hit may echo nothing for this long, with no warning. */
const BUSY_DELAY_MS = 300;
/** There, one of a switch's threads may also fall this far behind the others, so that a detour answers before its link. */
const BUSY_SKEW_MS = 20;
/** So many rounds of HELLOs with no sign of the CPU port mean that it is not the switch's. */
const ROUNDS_TO_DOUBT_CPU_PORT = 5;

/** What a converged switch asks of its prober. */
export interface Probing {
  /** Every other port is probed. */
  readonly endpointPorts: readonly number[];
  readonly linksInUse: readonly number[];
  /** The ports whose neighbours' death must show quickly. */
  readonly watchedPorts: readonly number[];
  /** Undefined if the fabric is too old to have any. */
  readonly detours: readonly Detour[] | undefined;
}

interface Link {
  /** The neighbour's token. */
  readonly heard: string;
  readonly watch: LinkWatch;
  readonly protection: Protection;
  pingAtMs: number;
  hurriedAtMs: number;
}

/** Finds neighbours, watches the links to them, and takes their detours. */
export interface Prober {
  /** Probes through `session`. Call it whenever the fabric has been filled. */
  run(session: Session, probing: Probing): void;
  /** Stops probing. The links stay as they were last seen. */
  halt(): void;
  /** Returns whether a packet from the CPU port was a probe. */
  receive(packet: Uint8Array): boolean;
  /** Runs a push, with its links held down at both ends, so that the silence it may cause is not taken for a cut. */
  pushing<T>(work: () => Promise<T>): Promise<T>;
  /**
   * Resolves true once all that the neighbour had sent to `port` has arrived, and false if that cannot be known soon.
   * The neighbour's fabric queues its echo of a PING behind those packets, unless they took a detour.
   */
  flush(port: number): Promise<boolean>;
  /** Takes the detour of the link on a port that has just lost its carrier. */
  noteNoCarrier(port: number): void;
  ports(): Fields<PortState>[];
  /** Whether probes have shown that the switch does not answer on the agent's CPU port. */
  lacksCpuPort(): boolean;
}

const isBusy = (): boolean => hostUsage().cpu > BUSY_CPU;

export function createProber(settings: Settings, folder: DataFolder, status: Status): Prober {
  const { cpuPort, log } = settings;
  const tokenFor = (port: number): string =>
    createHmac("sha256", folder.state.secret)
      .update(`${port}`)
      .digest("hex")
      .slice(0, 2 * TOKEN_BYTES);
  const tokens = new Map([...settings.ports, cpuPort].map((port) => [port, tokenFor(port)]));
  const links = new Map<number, Link>();
  const localDelay = createDecayingMax();
  let session: Session | undefined;
  let probed = new Set<number>();
  let timer: NodeJS.Timeout | undefined;
  let wakeAtMs = Number.POSITIVE_INFINITY;
  let sequence = 0;
  /** By the sequence numbers of the PINGs that they wait for. */
  const flushes = new Map<number, (isEchoed: boolean) => void>();
  let probing: Probing | undefined;
  let hellos = { rounds: 0, dueMs: 0 };
  let isPushing = false;
  let hasCpuPort = false;
  let isCpuPortInDoubt = false;
  /** The last probe sent to our own CPU port, whose return shows that agent and switch were both running. */
  let loopback: { sequence: number; sentMs: number } | undefined;

  for (const { port, heard, up } of folder.state.neighbours) if (tokens.has(port)) addLink(port, heard, up);

  function addLink(port: number, heard: string, isUp: boolean): void {
    const watch = watchLink(isUp);
    const protection = new Protection({
      port,
      link: watch,
      token: tokenFor(cpuPort),
      nextSequence: () => ++sequence,
      send: (packet) => session?.sendPacket(packet),
      ping: () => ping(port, watch, performance.now(), false),
      onChange: status.changed.ring,
    });
    protection.lay(detourOf(port), performance.now());
    links.set(port, { heard, watch, protection, pingAtMs: 0, hurriedAtMs: 0 });
  }

  function detourOf(port: number): Detour | undefined {
    return probing?.detours?.find(({ link }) => link === port);
  }

  function send(kind: Probe["kind"], port: number, number: number): void {
    const heard = kind === "hello" ? links.get(port)?.heard : undefined;
    session?.sendPacket(encodeProbe({ kind, port, token: tokens.get(port) ?? "", heard, number }));
  }
  const greet = (port: number): void => send("hello", port, isPushing ? STALL_MS : 0);

  function ping(port: number, watch: LinkWatch, nowMs: number, isRoutine: boolean): void {
    if (isPushing) watch.holdDown(nowMs + EARLY_MS);
    watch.sent(++sequence, nowMs, isRoutine && !watch.isHeldDown(nowMs));
    send("ping", port, sequence);
  }

  function sendLoopback(nowMs: number): void {
    if (loopback && nowMs - loopback.sentMs < STALL_MS / 10) return;
    loopback = { sequence: ++sequence, sentMs: nowMs };
    send("pong", cpuPort, sequence);
  }

  function changed(): void {
    status.changed.ring();
    const neighbours = [...links].map(([port, { heard, watch }]) => ({ port, heard, up: watch.isUp() }));
    // They are found again if this fails, and the next save that matters will say why.
    folder.save({ neighbours }).catch(() => {});
  }

  function greetAll(nowMs: number): void {
    for (const port of probed) if (!links.get(port)?.watch.isHeldDown(nowMs)) greet(port);
    if (!hasCpuPort) sendLoopback(nowMs);
    if (!hasCpuPort && hellos.rounds === ROUNDS_TO_DOUBT_CPU_PORT) {
      isCpuPortInDoubt = true;
      const message = `no probe comes back through CPU port ${cpuPort}, so links cannot be found; start the switch with --cpu-port ${cpuPort}`;
      status.notify({ uid: "", warning: true, reason: "NoPacketIo", message });
    }
    hellos = { rounds: hellos.rounds + 1, dueMs: nowMs + (HELLO_WAITS_MS[hellos.rounds] ?? HELLO_MS) };
  }

  function pingMsOf(port: number, { protection, watch }: Link): number {
    const isProtected = protection.id !== undefined || probing?.watchedPorts.includes(port);
    if (isProtected && watch.delayMs() < PING_MS.protected) return PING_MS.protected;
    return probing?.linksInUse.includes(port) ? PING_MS.inUse : PING_MS.idle;
  }

  /**
   * A link is left quiet during a push at either end: a frame on its way out can deadlock BMv2's COMMIT, if its ports are
   * on gRPC. One that has a detour is not, since a cut must not wait for a relink.
   */
  const isQuiet = ({ watch, protection }: Link, nowMs: number): boolean =>
    protection.id === undefined && (isPushing || watch.isHeldDown(nowMs));

  const hurryAtMs = ({ watch, hurriedAtMs }: Link, waitMs = HURRIED_MS): number =>
    isPushing ? Infinity : Math.max(watch.doubtAtMs(), hurriedAtMs + waitMs);

  function tick(): void {
    const nowMs = performance.now();
    if (!isPushing) localDelay.note(nowMs - wakeAtMs, nowMs);
    wakeAtMs = Number.POSITIVE_INFINITY;
    const hasCome = (atMs: number): boolean => nowMs + EARLY_MS >= atMs;
    if (!isPushing && hasCome(hellos.dueMs)) greetAll(nowMs);
    let isAnyInDoubt = false;
    for (const [port, link] of links) {
      const isPingDue = hasCome(link.pingAtMs);
      const isInDoubt = hurryAtMs(link, isPingDue ? 0 : HURRIED_MS) <= nowMs;
      const pingMs = pingMsOf(port, link);
      if (isPingDue) link.pingAtMs = (Math.floor((nowMs + EARLY_MS) / pingMs) + 1) * pingMs;
      if (isInDoubt) link.hurriedAtMs = nowMs;
      if (isQuiet(link, nowMs)) continue;
      if (probing?.detours && link.protection.dueAtMs(isPushing) <= nowMs) link.protection.tick(nowMs);
      for (let pings = isInDoubt && link.watch.wantsPings() ? HURRIED_PINGS : Number(isPingDue); pings > 0; pings--)
        ping(port, link.watch, nowMs, isPingDue && pings === 1);
      isAnyInDoubt ||= isInDoubt;
    }
    if (isAnyInDoubt) sendLoopback(nowMs);
    schedule();
  }

  /** Sleeps until the next probe is due. With every echo in, that is the next routine one. */
  function schedule(): void {
    const nowMs = performance.now();
    let atMs = isPushing ? Infinity : hellos.dueMs;
    for (const link of links.values()) {
      const isProtecting = probing?.detours && !isQuiet(link, nowMs);
      atMs = Math.min(
        atMs,
        link.pingAtMs,
        hurryAtMs(link),
        isProtecting ? link.protection.dueAtMs(isPushing) : Infinity,
      );
    }
    if (atMs === wakeAtMs || Math.max(atMs, wakeAtMs) <= nowMs || !session) return;
    clearTimeout(timer);
    wakeAtMs = Math.max(atMs, nowMs);
    if (atMs < Infinity) timer = setTimeout(tick, Math.ceil(wakeAtMs - nowMs));
  }

  function onHello({ port, token, heard, number: stallMs }: Probe, nowMs: number): void {
    const isNew = links.get(port)?.heard !== token;
    if (isNew) {
      addLink(port, token, true);
      log.info(`found a neighbour on port ${port}`);
      changed();
    }
    if (isNew || heard !== tokens.get(port)) greet(port);
    const watch = links.get(port)?.watch;
    if (stallMs > 0) watch?.holdDown(nowMs + Math.min(stallMs, STALL_MS));
    else watch?.endHoldDown(nowMs);
  }

  function onEcho({ port, number }: Probe, nowMs: number): void {
    const [link, flush] = [links.get(port), flushes.get(number)];
    flush?.(true);
    if (!link || flush) return;
    if (!link.watch.isUp()) link.protection.doubt();
    track(port, link.watch, () => link.watch.echoed(number, nowMs));
    if (probing?.detours && !isQuiet(link, nowMs)) link.protection.onEcho(nowMs);
  }

  function onDetourProbe(probe: DetourProbe, nowMs: number): void {
    const link = [...links.values()].find(({ protection }) => protection.id === probe.id);
    link?.protection.onDetourProbe(probe, nowMs, isBusy() ? BUSY_SKEW_MS : 0);
  }

  function onLoopback({ number }: Probe, nowMs: number): void {
    hasCpuPort = true;
    if (number !== loopback?.sequence) return;
    const { sentMs } = loopback;
    loopback = undefined;
    if (isPushing) return;
    localDelay.note(nowMs - sentMs, nowMs);
    const delayMs = Math.max(localDelay.at(nowMs), isBusy() ? BUSY_DELAY_MS : 0);
    for (const [port, { watch, protection }] of links) {
      const seemsDead = protection.hasFallenSilent && probing?.watchedPorts.includes(port);
      track(port, watch, () => watch.judge(sentMs, delayMs, seemsDead));
    }
  }

  function onProbe(probe: Probe, nowMs: number): void {
    if (probe.kind === "hello" && probed.has(probe.port)) onHello(probe, nowMs);
    if (probe.kind === "select" && probe.token === tokens.get(cpuPort))
      links.get(probe.port)?.protection.onSelected(probe.number);
    if (probe.kind !== "pong" || probe.token !== tokens.get(probe.port)) return;
    if (probe.port === cpuPort) onLoopback(probe, nowMs);
    else onEcho(probe, nowMs);
  }

  function track(port: number, watch: LinkWatch, work: () => void): void {
    const wasUp = watch.isUp();
    work();
    if (watch.isUp() === wasUp) return;
    log[wasUp ? "warn" : "info"](`the link on port ${port} is ${wasUp ? "down" : "up"}`);
    changed();
  }

  function announce(isStarting: boolean): void {
    isPushing = isStarting;
    for (const port of links.keys()) greet(port);
  }

  function holdDownAll(): void {
    for (const { watch } of links.values()) watch.holdDown(performance.now());
  }

  return {
    run(next, wanted) {
      const nowMs = performance.now();
      const ports = settings.ports.filter((port) => port !== cpuPort && !wanted.endpointPorts.includes(port));
      const isNewSession = next !== session;
      if (isNewSession || ports.some((port) => !probed.has(port))) hellos = { rounds: 0, dueMs: 0 };
      if (isNewSession) holdDownAll();
      [session, probed, probing] = [next, new Set(ports), wanted];
      for (const port of [...links.keys()]) if (!probed.has(port) && links.delete(port)) changed();
      for (const [port, link] of links) {
        link.protection.lay(detourOf(port), nowMs);
        if (isNewSession) link.protection.doubt();
        link.pingAtMs = Math.min(link.pingAtMs, nowMs + pingMsOf(port, link));
      }
      schedule();
    },
    halt() {
      clearTimeout(timer);
      [session, wakeAtMs] = [undefined, Number.POSITIVE_INFINITY];
    },
    receive(packet) {
      const probe = decodeProbe(packet) ?? decodeDetourProbe(packet);
      if (!probe || !session) return probe !== undefined;
      if ("id" in probe) onDetourProbe(probe, performance.now());
      else onProbe(probe, performance.now());
      schedule();
      return true;
    },
    async pushing(work) {
      announce(true);
      const repeating = setInterval(announce, STALL_MS / 2, true);
      try {
        return await work();
      } finally {
        clearInterval(repeating);
        announce(false);
        holdDownAll();
        schedule();
      }
    },
    async flush(port) {
      const link = links.get(port);
      if (!session || !link) return false;
      const [number, sinceMs] = [++sequence, performance.now() - FLUSH_MS];
      const echo = new Promise<boolean>((resolve) => flushes.set(number, resolve));
      const timeout = setTimeout(() => flushes.get(number)?.(false), FLUSH_MS);
      send("ping", port, number);
      const isEchoed = await echo;
      clearTimeout(timeout);
      flushes.delete(number);
      return isEchoed && link.protection.detouredAtMs < sinceMs;
    },
    noteNoCarrier(port) {
      if (session && probing?.detours) links.get(port)?.protection.onNoCarrier(performance.now());
      schedule();
    },
    lacksCpuPort: () => isCpuPortInDoubt && !hasCpuPort,
    ports: () =>
      [...links].map(([number, { heard, watch, protection }]) => ({
        number,
        token: tokens.get(number) ?? "",
        heard,
        up: watch.isUp(),
        loss: watch.loss(),
        ...protection.report,
      })),
  };
}
