import { FleetError } from "../../base/fleet-error.ts";

/** A lab's network with nothing left to default: what every topology format is read into. */
export interface Topology {
  readonly switches: readonly LabSwitch[];
  readonly hosts: readonly LabHost[];
  /** The links, under the key that lab.json stores them by. */
  readonly cables: readonly LabLink[];
}

export interface LabSwitch {
  readonly name: string;
  readonly mode: "shared" | "dedicated";
  /** If this is undefined, the agent's default applies. */
  readonly slots?: number | undefined;
  /** How many priorities a packet may have. BMv2 drops a packet whose priority has no queue, and has one by default. */
  readonly priorityQueues?: number | undefined;
  readonly labels: Readonly<Record<string, string>>;
}

export interface LabHost {
  readonly name: string;
  /** The namespace of its Endpoint in the fleet, if that is not `default`. */
  readonly namespace?: string | undefined;
  /** `ADDRESS/PREFIX`, in IPv4 or IPv6. */
  readonly ip: string;
  readonly mac: string;
  readonly gateway?: string | undefined;
  /** Static neighbours, from IP address to MAC, for programs that do not carry ARP. */
  readonly arp: Readonly<Record<string, string>>;
  /** False switches IPv6 off, so that the host sends nothing unasked. */
  readonly ipv6?: boolean | undefined;
}

export interface LabLink {
  readonly a: LinkEnd;
  /** Always a switch: a host's link has the host at `a`. */
  readonly b: Required<LinkEnd>;
  /** Undefined leaves the link as fast as the machine. */
  readonly bandwidthMbps?: number | undefined;
  readonly delayMs?: number | undefined;
}

/** A switch's port, or a host, which has no port. */
export interface LinkEnd {
  readonly node: string;
  readonly port?: number;
}

/** Where a switch serves P4Runtime, on loopback, when an exercise's own tool runs the network. */
export interface SwitchAddress {
  readonly name: string;
  readonly grpcPort: number;
  readonly deviceId: number;
}

/** Every lab switch has this CPU port, and its links plug into lower ones. */
export const CPU_PORT = 510;

export const formatEnd = ({ node, port }: LinkEnd): string => (port === undefined ? node : `${node}:${port}`);

export const joinsSwitches = (link: LabLink): boolean => link.a.port !== undefined;

export function portsOf({ cables }: Topology, switchName: string): number[] {
  return cables.flatMap(({ a, b }) => [a, b]).flatMap(({ node, port }) => (node === switchName ? (port ?? []) : []));
}

/** The links between two ends, in either order. An end is a host, a switch or `SWITCH:PORT`. */
export function findLinks({ cables }: Topology, one: string, other: string): LabLink[] {
  const is = (end: LinkEnd, text: string): boolean => text === end.node || text === formatEnd(end);
  const found = cables.filter(({ a, b }) => (is(a, one) && is(b, other)) || (is(a, other) && is(b, one)));
  if (found.length > 0) return found;
  throw new FleetError("not_found", `no link joins ${one} and ${other}; \`p4fleet lab status\` lists the links`);
}
