import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { packagePath } from "../../../base/package-path.ts";
import { toolEnvironment } from "../../../bmv2/lab/run-tool.ts";
import type { LabStatus } from "../../../cli/lab/status.ts";

export const PACKETS_PER_SECOND = 500;
const PEER = packagePath("test", "mininet", "services", "udp-peer.mjs");
const TIMEOUT_MS = 60_000;

export interface Pacing {
  /** The sender waits while this many packets are out. Infinity keeps the true rate, whatever happens. */
  readonly window: number;
  /** A packet that is still out this long after the sender has stopped is lost. */
  readonly graceMs: number;
  /** How many flows the packets take turns in. Defaults to 128. */
  readonly flows?: number;
  /** The source port of the first flow. Defaults to 7000. */
  readonly firstPort?: number;
  /** The size of each datagram. Defaults to 64. */
  readonly bytes?: number;
}

/** What became of the packets of one spell of traffic. */
export interface Delivery {
  readonly sent: number;
  readonly tookMs: number;
  readonly duplicates: number;
  /** The longest that a packet which came back took in either direction. */
  readonly slowestMs: number;
  /** When each lost packet was sent, in ms since 1970, oldest first. */
  readonly lostAtMs: readonly number[];
}

/** Numbered UDP packets from a lab's first host, which its second returns. A loss in either direction counts. */
export interface Traffic {
  during(work: () => Promise<unknown>, graceMs?: number): Promise<Delivery>;
  /** Within `during`, resolves once this many packets in a row, all sent from now on, have come back. */
  streak(packets: number): Promise<void>;
  /** Sets the packets a second from now on. */
  pace(packetsPerSecond: number): Promise<void>;
  close(): void;
}

export async function openTraffic({ hosts: [near, far] }: LabStatus, pacing: Pacing): Promise<Traffic> {
  if (!near || !far) throw new Error("traffic needs a lab with two hosts");
  const startPeer = (namespace: string, ...args: string[]): ChildProcess =>
    spawn("ip", ["netns", "exec", namespace, process.execPath, PEER, ...args], {
      env: toolEnvironment(),
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
  const address = far.ip.replace(/\/.*/, "");
  const echo = startPeer(far.namespace, "echo");
  const sender = startPeer(
    near.namespace,
    "send",
    address,
    `${PACKETS_PER_SECOND}`,
    `${pacing.window}`,
    `${pacing.flows ?? 128}`,
    `${pacing.firstPort ?? 7000}`,
    `${pacing.bytes ?? 64}`,
  );
  await Promise.all([answerOf(echo, "the echo did not start"), answerOf(sender, "the sender did not start")]);

  function ask<Answer>(verb: string, argument: number, failure: string): Promise<Answer> {
    sender.send({ verb, argument });
    return answerOf(sender, failure);
  }

  return {
    async during(work, graceMs = pacing.graceMs) {
      await ask("start", 0, "the sender has gone");
      const stop = (): Promise<Delivery> => ask("stop", graceMs, "the sender has gone");
      await work().catch(async (error: unknown) => {
        const { sent, lostAtMs } = await stop();
        throw new Error(`failed under traffic, with ${lostAtMs.length} of ${sent} packets lost`, { cause: error });
      });
      return stop();
    },
    streak: (packets) => ask("streak", packets, `${packets} packets in a row did not come back`),
    pace: (packetsPerSecond) => ask("pace", packetsPerSecond, "the sender has gone"),
    close() {
      for (const peer of [echo, sender]) peer.kill();
    },
  };
}

async function answerOf<Answer>(peer: ChildProcess, failure: string): Promise<Answer> {
  const [answer] = await once(peer, "message", { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch((cause) => {
    throw new Error(failure, { cause });
  });
  return answer;
}
