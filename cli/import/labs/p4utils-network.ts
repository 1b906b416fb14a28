import { isIP } from "node:net";
import type { Part } from "../part.ts";
import { amount, requiredText, text, whole } from "./fields.ts";
import { subnetOf, withPrefix } from "./host-commands.ts";
import type { CpuPort, Project } from "./project.ts";

/* What p4-utils' two files have in common: links whose ends carry the ports and addresses. */

export const FIRST_GRPC_PORT = 9559;

export interface End {
  readonly node: string;
  port: number | undefined;
  /** The address with its prefix. On a switch it is only a gateway's. */
  ip: string | undefined;
  mac: string | undefined;
}

export interface Wire {
  readonly ends: readonly [End, End];
  readonly bandwidth?: string | number | undefined;
  readonly delay?: string | number | undefined;
  readonly where: string;
}

export interface Network {
  readonly hosts: readonly { readonly name: string; readonly where: string; gateway: string | undefined }[];
  readonly wires: readonly Wire[];
  /** Nodes that the lab does not build. Their links go too, and so does a host that has no other. */
  readonly absent: ReadonlySet<string>;
  /** Whether a host is given the MACs of its subnet's other hosts, and that of its gateway. `prefix` redraws those subnets. */
  readonly arp: { readonly hosts: boolean; readonly gateway: boolean; readonly prefix?: number };
}

/** The two ends of a link in a p4app.json. */
export function nodesOf(link: Part): [string, string] {
  if (!Array.isArray(link.value) || link.value.length < 2) throw link.error('write a link like ["h1", "s1"]');
  return [requiredText(link.get(0)), requiredText(link.get(1))];
}

/** p4-utils connects each switch that has a `cpu_port` to a bridge, and that link takes a port number. */
export function cpuWire(name: string, setting: Part): Wire | undefined {
  return setting.value ? readWire([name, "sw-cpu"], setting.where, (key) => setting.get(key)) : undefined;
}

export const cpuPortsOf = (cpuWires: readonly Wire[]): Map<string, CpuPort> =>
  new Map(cpuWires.map(({ ends: [{ node, port = 0 }], where }) => [node, { port, where }]));

/** `option` finds a link's setting. */
export function readWire(nodes: readonly [string, string], where: string, option: (key: string) => Part): Wire {
  const end = (node: string, side: 1 | 2): End => ({
    node,
    port: whole(option(`port${side}`)),
    ip: withPrefix(
      text(option(`params${side}`).get("ip")) ?? text(option(`sw_ip${side}`)) ?? text(option(`ip${side}`)),
    ),
    mac: text(option(`addr${side}`)),
  });
  const ends = [end(nodes[0], 1), end(nodes[1], 2)] as const;
  return { ends, where, bandwidth: amount(option("bw")) || undefined, delay: amount(option("delay")) };
}

/** Mininet's `defaultRoute` is what follows `ip route add default`. */
export function gatewayIn(part: Part): string | undefined {
  const route = text(part);
  const address = route?.trim().split(/\s+/).at(-1);
  if (address === undefined || isIP(address)) return address;
  throw part.error(`${JSON.stringify(route)} names no gateway; write it like "via 10.0.1.1"`);
}

export function labNetworkOf({ hosts, wires, absent, arp }: Network): Pick<Project, "hosts" | "links" | "skipped"> {
  const names = new Set(hosts.map(({ name }) => name));
  const isBuilt = ({ ends }: Wire): boolean =>
    !ends.some(({ node }) => absent.has(node)) && !ends.every(({ node }) => names.has(node));
  const built = wires.filter(isBuilt);
  const ends = built.flatMap(({ ends }) => ends);
  const endOf = new Map(ends.map((end) => [end.node, end]));
  const farOf = new Map(
    built.flatMap(({ ends: [a, b] }): [End, End][] => [
      [a, b],
      [b, a],
    ]),
  );
  const bare = ({ ip }: End): string => ip?.split("/")[0] ?? "";
  const macAt = new Map(ends.map((end) => [bare(end), end.mac]));
  const subnetAt = (end: End): string | undefined => subnetOf(arp.prefix ? `${bare(end)}/${arp.prefix}` : end.ip);
  const subnets = new Map<string | undefined, End[]>();
  for (const end of ends.filter(({ node }) => arp.hosts && names.has(node))) {
    const subnet = subnetAt(end);
    if (subnet && !subnets.get(subnet)?.push(end)) subnets.set(subnet, [end]);
  }

  const written = ({ node, port }: End): string => (names.has(node) || port === undefined ? node : `${node}:${port}`);
  return {
    hosts: hosts.flatMap(({ name, where, gateway }) => {
      const own = endOf.get(name);
      if (!own) return [];
      const far = farOf.get(own);
      const peers = (subnets.get(subnetAt(own)) ?? []).filter((end) => end !== own).map(bare);
      const known = [...peers, ...(gateway && arp.gateway ? [gateway] : [])].flatMap((ip) => {
        // With the mixed strategy, each of a switch's ports has the gateway's address.
        const mac = far && bare(far) === ip ? far.mac : macAt.get(ip);
        return mac ? [[ip, mac]] : [];
      });
      return [{ name, where, fields: { ip: own.ip, mac: own.mac, gateway, arp: Object.fromEntries(known) } }];
    }),
    links: built.map(({ ends: [a, b], bandwidth, delay, where }) => ({
      a: written(a),
      b: written(b),
      bandwidth,
      delay,
      where,
    })),
    skipped: [
      ...wires
        .filter((wire) => !isBuilt(wire))
        .map(
          ({ where, ends: [a, b] }) =>
            `${where}: the link from ${a.node} to ${b.node} (a link joins a P4 switch to a host or to another)`,
        ),
      ...hosts
        .filter(({ name }) => !endOf.has(name))
        .map(({ where, name }) => `${where}: ${name} (it is on no P4 switch)`),
    ],
  };
}
