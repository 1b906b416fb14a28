import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { failedPrecondition } from "../../base/fleet-error.ts";
import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import { kill } from "./recorded-process.ts";
import { runTool } from "./run-tool.ts";
import { joinsSwitches, type LinkEnd, type Topology } from "./topology.ts";

/** A topology as the kernel holds it. Every interface and namespace is named after `id`. */
export interface Network {
  readonly id: string;
  readonly topology: Topology;
}

/** A switch's interfaces are in the machine's own namespace, so that it can serve on loopback. */
export interface Interface {
  readonly interface: string;
  readonly namespace?: string;
}

const HOST_MTU = 1500;
/** BMv2 has room for this many bytes in front of a packet, so no program can add more headers in one pass. */
const ADDED_BYTES = 512;
export const FABRIC_MTU = HOST_MTU + ADDED_BYTES + SHIM_BYTES;
/** An interface's name has 15 characters, which leaves three digits for the switch. */
export const MAX_SWITCHES = 999;

const INTERFACES = "/sys/class/net";
const NAMESPACES = "/var/run/netns";

/** Picks an id that nothing on this machine uses, so that labs can run side by side. */
export function newNetwork(topology: Topology): Network {
  const taken = [INTERFACES, NAMESPACES].flatMap((folder) => (existsSync(folder) ? readdirSync(folder) : []));
  for (;;) {
    const id = `p4${randomBytes(3).toString("hex").slice(1)}`;
    if (!taken.some((name) => name.startsWith(id))) return { id, topology };
  }
}

export function namespaceOf({ id, topology }: Network, host: string): string {
  return `${id}h${topology.hosts.findIndex(({ name }) => name === host) + 1}`;
}

export function interfaceAt(network: Network, { node, port }: LinkEnd): Interface {
  if (port === undefined) return { interface: "eth0", namespace: namespaceOf(network, node) };
  return { interface: `${network.id}s${network.topology.switches.findIndex(({ name }) => name === node) + 1}p${port}` };
}

/** What build_network.py reads. */
export function planOf(network: Network): string {
  const { hosts, cables } = network.topology;
  return JSON.stringify({
    hosts: hosts.map((host) => ({ ...host, ...interfaceAt(network, { node: host.name }) })),
    links: cables.map((link) => ({
      ends: [link.a, link.b].map((end) => interfaceAt(network, end)),
      mtu: joinsSwitches(link) ? FABRIC_MTU : HOST_MTU,
    })),
  });
}

const interfacesLeft = (network: Network): string[] =>
  network.topology.cables.map(({ b }) => interfaceAt(network, b).interface).filter(isInterface);

const namespacesLeft = (network: Network): string[] =>
  network.topology.hosts.map(({ name }) => namespaceOf(network, name)).filter(isNamespace);

const isInterface = (name: string): boolean => existsSync(`${INTERFACES}/${name}`);
const isNamespace = (name: string): boolean => existsSync(`${NAMESPACES}/${name}`);

export function isIntact(network: Network): boolean {
  const { cables, hosts } = network.topology;
  return interfacesLeft(network).length === cables.length && namespacesLeft(network).length === hosts.length;
}

async function pidsIn(namespace: string): Promise<number[]> {
  return (await runTool("ip", "netns", "pids", namespace)).split("\n").filter(Boolean).map(Number);
}

/** From inside a host the switches' interfaces cannot be seen, and removing the host would end this process. */
export async function requireOutside(network: Network): Promise<void> {
  for (const namespace of namespacesLeft(network)) {
    if (!(await pidsIn(namespace)).includes(process.pid)) continue;
    throw failedPrecondition("this shell is inside one of the lab's hosts; exit it, and try again");
  }
}

/** Removes whatever exists of the network, however far it was built, and ends what runs on its hosts. */
export async function removeNetwork(network: Network): Promise<void> {
  await Promise.all(
    interfacesLeft(network).map((name) =>
      runTool("ip", "link", "delete", "dev", name).catch((error: unknown) => {
        if (isInterface(name)) throw error;
      }),
    ),
  );
  for (const namespace of namespacesLeft(network)) {
    for (const pid of await pidsIn(namespace)) kill(pid);
    await runTool("ip", "netns", "delete", namespace);
  }
}
