import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { packagePath } from "../../base/package-path.ts";
import { BMV2_COMMAND } from "../../bmv2/lab/bmv2-process.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { type Access, readAccess, writeAccess } from "../../client/access-file.ts";
import { connectTo, type FleetClient } from "../../client/rpc.ts";
import { startTcpRelay } from "../support/tcp-relay.ts";
import { Daemon } from "./daemon.ts";
import { Disk } from "./disk.ts";
import { ETCD_ADDRESSES, etcdMembers, requireEtcdUp } from "./etcd-members.ts";
import type { Journal } from "./journal.ts";
import { interfaceFlags, layCables, SWITCHES } from "./wiring.ts";

export const CAPACITY = { slots: 8, cpu: 4, cableMbps: 1000 };
const P4FLEET = [process.execPath, packagePath("dist/cli/main.js")];

export type StoreKind = "lmdb" | "etcd";
export type Relay = Awaited<ReturnType<typeof startTcpRelay>>;

export interface ClusterOptions {
  readonly folder: string;
  readonly store: StoreKind;
  readonly switchKind: SwitchKind;
}

export interface ControllerSite {
  readonly daemon: Daemon;
  readonly disk: Disk;
  readonly address: string;
  /** What it advertises, so all that finds it by asking for the leader comes this way. */
  readonly front: Relay;
  readonly toEtcd: readonly Relay[];
}

export interface SwitchSite {
  readonly device: Daemon;
  readonly agent: Daemon;
  readonly disk: Disk;
  readonly address: string;
  readonly toSwitch: Relay;
  readonly toController: Relay;
  /** Holds by how many ms the agent's clock is ahead. */
  readonly skewFile: string;
}

export interface Cluster {
  readonly journal: Journal;
  readonly admin: Access;
  readonly client: FleetClient;
  readonly etcd: readonly Daemon[];
  readonly controllers: readonly ControllerSite[];
  readonly switches: readonly SwitchSite[];
}

/** Starts every process. It must run in a sandbox, where all ports are free and all ends with the caller. */
export async function startCluster(options: ClusterOptions, journal: Journal): Promise<Cluster> {
  const { path: folder } = new Disk(options.folder, 1024);
  layCables();
  const etcd = options.store === "etcd" ? etcdMembers(folder, journal) : [];
  for (const member of etcd) member.start();
  if (etcd.length > 0) await journal.eventually("etcd is up", requireEtcdUp);

  const places = etcd.length > 0 ? [0, 1, 2] : [0];
  const controllers = await Promise.all(places.map((at) => startControllerSite(at, options, journal)));
  const switches = await Promise.all(SWITCHES.map((_, at) => startSwitchSite(at, controllers, options, journal)));
  const [first, ...others] = controllers;
  const access = (file: string) => ({
    ...readAccess(join(first.disk.path, file)),
    others: others.map(({ front }) => `http://${front.address}`),
  });
  const admin = await journal.eventually("the controller has started", () => access("admin.json"));
  for (const { agent, toController } of switches) {
    const address = `http://${toController.address}`;
    writeAccess(join(folder, `${agent.name}.json`), { ...access("agent.json"), address });
    agent.start();
  }
  return { journal, admin, client: connectTo(admin), etcd, controllers, switches };
}

export async function findLeader({ controllers }: Cluster): Promise<ControllerSite | undefined> {
  const answers = controllers.map(async (site) => {
    const response = await fetch(`http://${site.address}/readyz`, { signal: AbortSignal.timeout(2000) });
    await response.text();
    return response.ok ? site : Promise.reject();
  });
  return Promise.any(answers).catch(() => undefined);
}

async function startControllerSite(at: number, options: ClusterOptions, journal: Journal): Promise<ControllerSite> {
  const [name, address] = [`controller${at}`, `127.0.0.1:${7400 + at}`];
  const disk = new Disk(join(options.folder, name), 16);
  const front = await startTcpRelay(address);
  const toEtcd = await Promise.all((options.store === "etcd" ? ETCD_ADDRESSES : []).map(startTcpRelay));
  const store = toEtcd.length > 0 ? ["--store", `etcd://${toEtcd.map((relay) => relay.address)}`] : [];
  const flags = ["--listen", address, "--advertise", front.address, "--data", disk.path, ...store];
  const daemon = new Daemon(name, [...P4FLEET, "controller", ...flags], journal);
  daemon.start();
  return { daemon, disk, address, front, toEtcd };
}

export function switchCommand(kind: SwitchKind, name: string, address: string): string[] {
  const program = kind === "bmv2" ? BMV2_COMMAND : [...P4FLEET, "switch"];
  return [...program, "--no-p4", ...interfaceFlags(name), "--", "--grpc-server-addr", address, "--cpu-port", "510"];
}

async function startSwitchSite(
  at: number,
  controllers: readonly ControllerSite[],
  { folder, switchKind }: ClusterOptions,
  journal: Journal,
): Promise<SwitchSite> {
  const [name, address] = [SWITCHES[at], `127.0.0.1:${9560 + at}`];
  const device = new Daemon(name, switchCommand(switchKind, name, address), journal);
  device.start();

  const disk = new Disk(join(folder, `agent-${name}`), 4);
  const [toSwitch, toController] = await Promise.all([address, controllers[0].address].map(startTcpRelay));
  const flags = [
    ...["--name", name, "--config", join(folder, `agent-${name}.json`), "--data", disk.path],
    ...["--switch", toSwitch.address, "--ports", "11-13", ...interfaceFlags(name)],
    ...["--slots", `${CAPACITY.slots}`, "--capacity", `cpu=${CAPACITY.cpu}`],
  ];
  const skewFile = join(folder, `skew-${name}`);
  const clock = `${pathToFileURL(packagePath("test/faults/skewed-clock.mjs"))}?${new URLSearchParams({ file: skewFile })}`;
  const command = [...P4FLEET.toSpliced(1, 0, "--import", clock), "agent", ...flags];
  const agent = new Daemon(`agent-${name}`, command, journal);
  return { device, agent, disk, address, toSwitch, toController, skewFile };
}
