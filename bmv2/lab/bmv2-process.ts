import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError, failedPrecondition, invalid, messageOf } from "../../base/fleet-error.ts";
import type { InProcessSwitch } from "../switch/in-process.ts";
import { accepts } from "./accepts.ts";
import { openPacketStream } from "./bmv2-packet-stream.ts";

export const PROGRAM = "simple_switch_grpc";
/** Unless told not to, a default build formats a log line for each step of each packet, even with nowhere to write it. */
export const BMV2_COMMAND = [PROGRAM, "--log-level", "off"] as const;
const START_TIMEOUT_MS = 30_000;

/**
 * Becomes the switch, and leaves a watcher on descriptor 3. The pipe ends without a line only when
 * this process has died, even by SIGKILL, and then the watcher takes the switch with it.
 */
const TIED_TO_PARENT = '(read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&-';

export interface LocalSwitchOptions {
  /** Defaults to 0, as in BMv2. */
  deviceId?: bigint;
  /** Defaults to 510. */
  cpuPort?: number;
  /** Where to serve P4Runtime, as `HOST:PORT`. Defaults to a free loopback port. */
  address?: string;
  /** Gets every frame that leaves a port, and may keep it. It may call `inject`, on any switch. */
  onTransmit(port: number, frame: Uint8Array): void;
}

/** A switch whose ports are function calls, so it needs neither root nor interfaces. */
export interface RunningSwitch extends InProcessSwitch {
  /**
   * Wraps an agent's COMMIT. BMv2 with its ports on gRPC deadlocks if a frame arrives while a COMMIT waits for another
   * to leave, so this makes frames wait outside, as they would in an interface's buffer.
   */
  aroundCommit?: (commit: () => Promise<void>) => Promise<void>;
}

type HostPort = { host: string; port: number };

export function isBmv2Installed(): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((folder) => {
    try {
      accessSync(join(folder, PROGRAM), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

/** Runs the real switch as a child process, with its ports on a gRPC stream. */
export async function startBmv2Switch(options: Required<LocalSwitchOptions>): Promise<RunningSwitch> {
  if (!isBmv2Installed()) {
    throw failedPrecondition(`${PROGRAM} is not on PATH; install BMv2 or use the embedded switch`);
  }
  const [control, data] = await Promise.all([freePort(options.address), freePort("127.0.0.1:0")]);
  const args = [
    ...["--no-p4", "--device-id", `${options.deviceId}`, "--", "--cpu-port", `${options.cpuPort}`],
    ...["--grpc-server-addr", format(control), "--dp-grpc-server-addr", format(data)],
  ];
  const child = spawn("sh", ["-c", TIED_TO_PARENT, "sh", ...BMV2_COMMAND, ...args], {
    stdio: ["ignore", "ignore", "pipe", "pipe"],
  });
  let running = true;
  let logTail = "";
  child.stderr?.on("data", (chunk) => {
    logTail = `${logTail}${chunk}`.slice(-2000);
  });
  const watcher = child.stdio[3];
  watcher?.on("error", () => {});
  const exited = new Promise<void>((resolve) => {
    const finish = (): void => {
      running = false;
      if (watcher instanceof Writable) watcher.end("\n");
      resolve();
    };
    child.once("exit", finish).once("error", finish);
  });
  const stop = (): Promise<void> => {
    child.kill("SIGKILL");
    return exited;
  };

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await accepts(control))) {
    if (!running || Date.now() > deadline) {
      await stop();
      throw new FleetError("unavailable", `${PROGRAM} did not start on ${format(control)}: ${logTail.trim()}`);
    }
    await sleep(10);
  }
  const packets = openPacketStream(format(data), options.deviceId, options.onTransmit);
  const closed = exited.then(packets.close);
  return {
    address: format(control),
    inject: packets.inject,
    aroundCommit: packets.whileEmpty,
    alive: () => running,
    stop: () => stop().then(() => closed),
  };
}

function format({ host, port }: HostPort): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Picks a port for port 0, and proves that it is free: gRPC would silently share it with another switch. */
async function freePort(address: string): Promise<HostPort> {
  const [, host, port] = /^\[?(.+?)\]?:(\d+)$/.exec(address) ?? [];
  if (host === undefined) throw invalid(`${address} is not an address; write it as HOST:PORT`);
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(Number(port), host), "listening").catch((error: unknown) => {
    throw new FleetError("unavailable", `cannot listen on ${address} (${messageOf(error)}); choose another`);
  });
  const bound = server.address() as AddressInfo;
  await once(server.close(), "close");
  return { host, port: bound.port };
}
