import { createHmac } from "node:crypto";
import type { PortState } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import { hostUsage } from "../host-usage.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Fields, Status } from "../status.ts";
import { decodeProbe, encodeProbe, type Probe, TOKEN_BYTES } from "./frame.ts";
import { createDecayingMax, type LinkWatch, watchLink } from "./link-watch.ts";

/** PINGs are most of an idle agent's work. */
const PING_MS = 150;
/** On a link that carries a path, the wait for the next PING is part of an outage. */
const IN_USE_PING_MS = PING_MS / 2;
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
/** On a host this busy, any process may wait this long for a core. */
const [BUSY_CPU, BUSY_DELAY_MS] = [0.85, 60];
/** So many rounds of HELLOs with no sign of the CPU port mean that it is not the switch's. */
const ROUNDS_TO_DOUBT_CPU_PORT = 5;

/** Finds neighbours, and watches the links to them. */
export interface Prober {
  /** Probes through `session` on every port but the Endpoints'. Call it whenever the fabric has been filled. */
  run(session: Session, endpointPorts: readonly number[], linksInUse: readonly number[]): void;
  /** Stops probing. The links stay as they were last seen. */
  halt(): void;
  /** Returns whether a packet from the CPU port was a probe. */
  receive(packet: Uint8Array): boolean;
  /** Runs a push, with its links held down at both ends, so that the silence it may cause is not taken for a cut. */
  pushing<T>(work: () => Promise<T>): Promise<T>;
  /**
   * Resolves true once all that the neighbour had sent to `port` has arrived, and false if that cannot be known soon.
   * The neighbour's fabric queues its echo of a PING behind those packets.
   */
  flush(port: number): Promise<boolean>;
  ports(): Fields<PortState>[];
  /** Whether probes have shown that the switch does not answer on the agent's CPU port. */
  lacksCpuPort(): boolean;
}

export function createProber(settings: Settings, folder: DataFolder, status: Status): Prober {
  const { cpuPort, log } = settings;
  const tokenFor = (port: number): string =>
    createHmac("sha256", folder.state.secret)
      .update(`${port}`)
      .digest("hex")
      .slice(0, 2 * TOKEN_BYTES);
  const tokens = new Map([...settings.ports, cpuPort].map((port) => [port, tokenFor(port)]));
  const links = new Map<number, { heard: string; watch: LinkWatch }>();
  for (const { port, heard, up } of folder.state.neighbours) {
    if (tokens.has(port)) links.set(port, { heard, watch: watchLink(up) });
  }
  const localDelay = createDecayingMax();
  let session: Session | undefined;
  let probed = new Set<number>();
  let timer: NodeJS.Timeout | undefined;
  let sequence = 0;
  /** By the sequence numbers of the PINGs that they wait for. */
  const flushes = new Map<number, (isEchoed: boolean) => void>();
  let inUse: readonly number[] = [];
  let pingAtMs = { all: 0, inUse: 0 };
  let hellos = { rounds: 0, dueMs: 0 };
  let isPushing = false;
  let hasCpuPort = false;
  let isCpuPortInDoubt = false;
  /** The last probe sent to our own CPU port, whose return shows that agent and switch were both running. */
  let loopback: { sequence: number; sentMs: number } | undefined;

  function send(kind: Probe["kind"], port: number, number: number): void {
    const heard = kind === "hello" ? links.get(port)?.heard : undefined;
    session?.sendPacket(encodeProbe({ kind, port, token: tokens.get(port) ?? "", heard, number }));
  }
  const greet = (port: number): void => send("hello", port, isPushing ? STALL_MS : 0);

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

  /** When the next HELLO or PING is due, if no link is in doubt. */
  function routineAtMs(): number {
    return Math.min(hellos.dueMs, links.size > 0 ? pingAtMs[inUse.length > 0 ? "inUse" : "all"] : Infinity);
  }

  function tick(dueMs: number): void {
    const nowMs = performance.now();
    localDelay.note(nowMs - dueMs, nowMs);
    const hasCome = (atMs: number): boolean => nowMs + EARLY_MS >= atMs;
    if (hasCome(hellos.dueMs)) greetAll(nowMs);
    const isDue = { all: hasCome(pingAtMs.all), inUse: hasCome(pingAtMs.inUse) };
    if (isDue.all) pingAtMs = { all: nowMs + PING_MS, inUse: nowMs + IN_USE_PING_MS };
    else if (isDue.inUse) pingAtMs.inUse = pingAtMs.all;
    let nextMs = routineAtMs();
    let isAnyInDoubt = false;
    for (const [port, { watch }] of links) {
      const isPingDue = isDue.all || (isDue.inUse && inUse.includes(port));
      const isInDoubt = watch.doubtAtMs() <= nowMs;
      if (watch.isHeldDown(nowMs)) continue;
      for (let pings = isInDoubt ? HURRIED_PINGS : Number(isPingDue); pings > 0; pings--) {
        watch.sent(++sequence, nowMs, isPingDue && pings === 1);
        send("ping", port, sequence);
      }
      isAnyInDoubt ||= isInDoubt;
      nextMs = Math.min(nextMs, isInDoubt ? nowMs + HURRIED_MS : watch.doubtAtMs());
    }
    if (isAnyInDoubt) sendLoopback(nowMs);
    schedule(nextMs - nowMs);
  }

  function schedule(waitMs: number): void {
    clearTimeout(timer);
    timer = setTimeout(tick, Math.ceil(waitMs), performance.now() + waitMs);
  }

  function onHello({ port, token, heard, number: stallMs }: Probe, nowMs: number): void {
    const isNew = links.get(port)?.heard !== token;
    if (isNew) {
      links.set(port, { heard: token, watch: watchLink(true) });
      log.info(`found a neighbour on port ${port}`);
      changed();
      if (!isPushing) schedule(0);
    }
    if (isNew || heard !== tokens.get(port)) greet(port);
    const watch = links.get(port)?.watch;
    if (stallMs > 0) watch?.holdDown(nowMs + Math.min(stallMs, STALL_MS));
    else watch?.endHoldDown(nowMs);
  }

  function onEcho({ port, number }: Probe, nowMs: number): void {
    const [watch, flush] = [links.get(port)?.watch, flushes.get(number)];
    flush?.(true);
    if (!watch || flush) return;
    track(port, watch, () => watch.echoed(number, nowMs));
    // With every echo in, there is no need to wake and see whether one is overdue.
    const isAwaiting = [...links.values()].some((link) => link.watch.doubtAtMs() < Infinity);
    if (!isAwaiting && !isPushing) schedule(Math.max(0, routineAtMs() - nowMs));
  }

  function onLoopback({ number }: Probe, nowMs: number): void {
    hasCpuPort = true;
    if (number !== loopback?.sequence) return;
    const { sentMs } = loopback;
    loopback = undefined;
    if (isPushing) return;
    localDelay.note(nowMs - sentMs, nowMs);
    const delayMs = Math.max(localDelay.at(nowMs), hostUsage().cpu > BUSY_CPU ? BUSY_DELAY_MS : 0);
    for (const [port, { watch }] of links) track(port, watch, () => watch.judge(sentMs, delayMs));
  }

  function onProbe(probe: Probe, nowMs: number): void {
    if (probe.kind === "hello" && probed.has(probe.port)) onHello(probe, nowMs);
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

  /** Links are left quiet during a push: a frame on its way out can deadlock BMv2's COMMIT, if its ports are on gRPC. */
  function announce(isStarting: boolean): void {
    isPushing = isStarting;
    for (const port of links.keys()) greet(port);
    clearTimeout(timer);
    if (session && isPushing) timer = setTimeout(announce, STALL_MS / 2, true);
    else if (session) schedule(0);
  }

  function holdDownAll(): void {
    for (const { watch } of links.values()) watch.holdDown(performance.now());
  }

  return {
    run(next, endpointPorts, linksInUse) {
      const ports = settings.ports.filter((port) => port !== cpuPort && !endpointPorts.includes(port));
      const isNews = next !== session || ports.some((port) => !probed.has(port));
      if (next !== session) holdDownAll();
      [session, probed, inUse] = [next, new Set(ports), linksInUse];
      for (const port of [...links.keys()]) if (!probed.has(port) && links.delete(port)) changed();
      if (!isNews) return;
      hellos = { rounds: 0, dueMs: 0 };
      tick(performance.now());
    },
    halt() {
      clearTimeout(timer);
      session = undefined;
    },
    receive(packet) {
      const probe = decodeProbe(packet);
      if (probe && session) onProbe(probe, performance.now());
      return probe !== undefined;
    },
    async pushing(work) {
      announce(true);
      try {
        return await work();
      } finally {
        announce(false);
        holdDownAll();
      }
    },
    async flush(port) {
      if (!session || !links.has(port)) return false;
      const ping = ++sequence;
      const echo = new Promise<boolean>((resolve) => flushes.set(ping, resolve));
      const timeout = setTimeout(() => flushes.get(ping)?.(false), FLUSH_MS);
      send("ping", port, ping);
      const isEchoed = await echo;
      clearTimeout(timeout);
      flushes.delete(ping);
      return isEchoed;
    },
    lacksCpuPort: () => isCpuPortInDoubt && !hasCpuPort,
    ports: () =>
      [...links].map(([number, { heard, watch }]) => ({
        number,
        token: tokens.get(number) ?? "",
        heard,
        up: watch.isUp(),
        loss: watch.loss(),
        detour: 0,
        detoured: false,
      })),
  };
}
