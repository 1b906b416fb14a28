import { createSecureContext } from "node:tls";
import type { Logger } from "pino";
import { invalid, messageOf } from "../base/fleet-error.ts";
import { isLoopback } from "../base/loopback.ts";
import { suggest } from "../base/suggest.ts";
import type { Controllers } from "../client/leader-resolver.ts";
import type { Driver } from "../drivers/driver.ts";
import { DRIVERS } from "../drivers/registry.ts";
import { LAST_PORT, MAX_SLOTS } from "../p4/fabric/constants.ts";
import type { SwitchTls } from "./p4runtime/channel.ts";

export interface AgentOptions {
  /** The P4Target that this agent speaks for. */
  name: string;
  /** `address` is `http://HOST:PORT`, or `https://` with an optional `ca` in PEM and the name in its certificate. `token` is the join token. */
  controller: Controllers & { token: string };
  /** `address` is `HOST:PORT`. */
  switch: { address: string; deviceId: bigint; electionId?: bigint; tls?: SwitchTls };
  /** This agent's own folder. It is made if it is missing. */
  dataDir: string;
  log: Logger;
  /** Defaults to 8, and is always 1 on a Dedicated target. */
  slots?: number;
  /** By the keys of a P4Target's `allocatable`. `cpu` and `memory` default to the host's. */
  capacity?: Record<string, number>;
  labels?: Record<string, string>;
  /** Defaults to shared where the driver can share. */
  mode?: "shared" | "dedicated";
  /** Defaults to bmv2. */
  driver?: string;
  /** Defaults to the driver's. */
  arch?: string;
  /** Take over a switch that runs someone else's pipeline, and obey another store or an older Assignment. */
  overwrite?: boolean;
  /** Wraps the COMMIT of each push, for a caller that feeds the switch its frames and must pause them. */
  aroundCommit?: (commit: () => Promise<void>) => Promise<void>;
  /** The ports to probe. Defaults to 1 to 32, and those of `interfaces`. */
  ports?: number[];
  /** The Linux interfaces whose carrier to watch, by the switch's port numbers. */
  interfaces?: ReadonlyMap<number, string>;
  /** The host's wall clock, in ms since 1970. */
  wallClock?: () => number;
  /** Defaults to 510. */
  cpuPort?: number;
  /** The shortest time between two checks for drift. Defaults to 10 s. */
  auditMs?: number;
  /** How long the switch may say nothing before it counts as unreachable. Defaults to 5 s. */
  silenceMs?: number;
  /** Where to serve metrics and health. Port 0 takes a free one. Without it the agent listens on nothing. */
  metricsListen?: { host: string; port: number };
}

export interface Settings
  extends Required<Omit<AgentOptions, "driver" | "metricsListen">>,
    Pick<AgentOptions, "metricsListen"> {
  driverName: string;
  driver: Driver;
}

/** Fills in the defaults, and refuses options that cannot work. */
export function settingsOf(options: AgentOptions): Settings {
  const { driverName, driver } = driverFor(options);
  const mode = options.mode ?? (driver.shares ? "shared" : "dedicated");
  const interfaces = options.interfaces ?? new Map<number, string>();
  const settings: Settings = {
    ...options,
    driverName,
    driver,
    mode,
    slots: mode === "dedicated" ? 1 : (options.slots ?? 8),
    capacity: options.capacity ?? {},
    labels: options.labels ?? {},
    arch: options.arch ?? driver.arch,
    overwrite: options.overwrite ?? false,
    aroundCommit: options.aroundCommit ?? ((commit) => commit()),
    ports: options.ports ?? [...new Set([...Array.from({ length: 32 }, (_, at) => at + 1), ...interfaces.keys()])],
    interfaces,
    wallClock: options.wallClock ?? (() => Date.now()),
    cpuPort: options.cpuPort ?? 510,
    auditMs: options.auditMs ?? 10_000,
    silenceMs: options.silenceMs ?? 5000,
  };
  checkTarget(settings);
  checkInterfaces(settings);
  demand(
    isLoopback(options.metricsListen?.host ?? "localhost"),
    "an agent serves metrics with no TLS, and so only on loopback; from elsewhere, scrape the controller's",
  );
  const { address } = options.controller;
  demand(
    /^https?:\/\/./.test(address) && URL.canParse(address),
    `${address} is not a controller's address; write it as http://HOST:PORT`,
  );
  return settings;
}

function demand(condition: boolean, complaint: string): void {
  if (!condition) throw invalid(complaint);
}

const isWithin = (value: number, min: number, max: number): boolean =>
  Number.isInteger(value) && value >= min && value <= max;

function checkTarget({ name, mode, driver, driverName, arch, slots, capacity, ports, cpuPort }: Settings): void {
  demand(/^[\w.-]+$/.test(name), `"${name}" cannot name a target; use letters, digits, "_", "." and "-"`);
  demand(mode === "shared" || mode === "dedicated", `the mode is shared or dedicated, not ${mode}`);
  demand(mode === "dedicated" || driver.shares, `the ${driverName} driver cannot share a switch; use --mode dedicated`);
  demand(mode === "dedicated" || arch === "v1model", `only v1model can be shared, not ${arch}; use --mode dedicated`);
  demand(isWithin(slots, 1, MAX_SLOTS), `a switch has 1 to ${MAX_SLOTS} slots, not ${slots}`);
  demand(isWithin(cpuPort, 1, LAST_PORT), `the CPU port is from 1 to ${LAST_PORT}, not ${cpuPort}`);
  for (const port of ports) demand(isWithin(port, 0, LAST_PORT), `ports are from 0 to ${LAST_PORT}, not ${port}`);
  for (const [key, amount] of Object.entries(capacity)) {
    demand(Number.isFinite(amount) && amount >= 0, `the capacity for ${key} must be 0 or more, not ${amount}`);
  }
}

function checkInterfaces({ interfaces, cpuPort }: Settings): void {
  demand(interfaces.size === 0 || process.platform === "linux", "only Linux's interfaces can be watched; leave out -i");
  for (const [port, name] of interfaces) {
    demand(isWithin(port, 0, LAST_PORT), `ports are from 0 to ${LAST_PORT}, not ${port}`);
    demand(port !== cpuPort, `port ${port} is the CPU port, which has no interface; leave out -i ${port}@${name}`);
    demand(
      /^[^\s/:]+$/.test(name) && Buffer.byteLength(name) <= 15,
      `"${name}" cannot name an interface; "ip link" lists them`,
    );
  }
}

/** The driver that the options name. Options with which it could not connect to a switch are refused. */
export function driverFor(options: Pick<AgentOptions, "driver" | "switch">): Pick<Settings, "driver" | "driverName"> {
  const driverName = options.driver ?? "bmv2";
  const driver = DRIVERS.get(driverName);
  if (!driver) throw invalid(`there is no driver called ${driverName}; ${suggest(driverName, [...DRIVERS.keys()])}`);
  checkConnection(options.switch, driver, driverName);
  return { driverName, driver };
}

function checkConnection(target: AgentOptions["switch"], driver: Driver, driverName: string): void {
  const { address, deviceId, electionId = 1n, tls } = target;
  demand(
    isWithin(Number(/^[^\s/]+:(\d+)$/.exec(address)?.[1]), 1, 65535),
    `${address} is not a switch's address; write it as HOST:PORT`,
  );
  demand(
    deviceId >= driver.firstDeviceId && deviceId < 1n << 64n,
    `the ${driverName} driver takes a device id from ${driver.firstDeviceId} to 2^64 - 1, not ${deviceId}`,
  );
  demand(electionId > 0n && electionId < 1n << 128n, `an election id is from 1 to 2^128 - 1, not ${electionId}`);
  if (!tls) return;
  demand(!tls.cert === !tls.key, "a client certificate for the switch needs both --switch-cert and --switch-key");
  try {
    createSecureContext(tls);
  } catch (error) {
    throw invalid(
      `the certificate and key for the switch cannot be used (${messageOf(error)}); give a matching pair in PEM`,
    );
  }
}
