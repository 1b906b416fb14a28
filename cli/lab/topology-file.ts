import { isIP } from "node:net";
import { z } from "zod";
import { invalid, within } from "../../base/fleet-error.ts";
import { packagePath } from "../../base/package-path.ts";
import { suggest } from "../../base/suggest.ts";
import { MAX_SWITCHES } from "../../bmv2/lab/network.ts";
import { CPU_PORT, type LabHost, type LabLink, type LinkEnd, type Topology } from "../../bmv2/lab/topology.ts";
import { located, readDocuments } from "../../input/documents.ts";
import { MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { checked } from "../../resources/checked.ts";
import { parseShape } from "../../resources/parse-shape.ts";
import { bandwidth, latency, parseBandwidth, parseLatency } from "../../resources/quantity.ts";
import { labels, name } from "../../resources/resource.ts";

/** Names become file names, with a prefix and a suffix. */
const nodeName = name.max(63, "a host's or switch's name has at most 63 characters; shorten it");

const address = z.string().refine((text) => isIP(text) !== 0 && !text.includes("%"), {
  error: ({ input }) => `${JSON.stringify(input)} is not an IP address; write one like 10.0.0.254`,
});
const addressWithPrefix = z.string().refine((text) => z.union([z.cidrv4(), z.cidrv6()]).safeParse(text).success, {
  error: ({ input }) => `${JSON.stringify(input)} is not an address with a prefix; write one like 10.0.0.1/24`,
});
const mac = z
  .string()
  .toLowerCase()
  .regex(/^(?!(00:?){6})[0-9a-f][02468ace](:[0-9a-f]{2}){5}$/, {
    error: ({ input }) => `${JSON.stringify(input)} is not a unicast MAC address; write one like 08:00:00:00:01:11`,
  });

/** The agent's --label takes KEY=VALUE pairs with commas between them. */
const agentLabels = checked(labels, (pairs) => {
  const [key] = Object.entries(pairs).find(([key, value]) => !/^[^=,\s]+$/.test(key) || /[,\p{Cc}]/u.test(value)) ?? [];
  if (key) throw invalid("a label cannot hold a comma, nor its key a space or =; rewrite it", [key]);
});

/** YAML reads `s1:` with nothing after it as no value at all. */
const BARE_NAMES = "one with no fields is written NAME: {}";

const writtenSwitch = z.strictObject({
  slots: z.int().min(1).max(MAX_SLOTS).optional(),
  priorityQueues: z.int().min(1).max(256).optional(),
  labels: agentLabels.default({}),
  mode: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["shared", "dedicated"]))
    .default("shared"),
});
const writtenHost = z.strictObject({
  namespace: name.optional(),
  ip: addressWithPrefix.optional(),
  mac: mac.optional(),
  gateway: address.optional(),
  arp: z.record(address, mac).default({}),
  ipv6: z.boolean().optional(),
});
const writtenLink = z.strictObject({
  a: z.string(),
  b: z.string(),
  bandwidth: bandwidth.optional(),
  delay: latency.optional(),
});
const written = z.strictObject({
  switches: z.record(nodeName, writtenSwitch),
  hosts: z.record(nodeName, writtenHost).default({}),
  links: z.array(writtenLink).default([]),
});

/** A topology file's content. An importer of another format builds one of these, and gets every check. */
export type WrittenTopology = z.input<typeof written>;
type Parsed = z.output<typeof written>;

/** Checks a topology and fills in its addresses and ports. An error carries the path to its cause. */
export function parseTopology(document: unknown): Topology {
  const parsed = parseShape(written, document);
  const switches = Object.entries(parsed.switches).map(([name, fields]) => ({ name, ...fields }));
  if (switches.length === 0 || switches.length > MAX_SWITCHES) {
    throw invalid(`a lab has 1 to ${MAX_SWITCHES} switches, and this has ${switches.length} (${BARE_NAMES})`, [
      "switches",
    ]);
  }
  const hosts = Object.entries(parsed.hosts).map(([name, fields], index) =>
    within(["hosts", name], () => {
      if (Object.hasOwn(parsed.switches, name)) throw invalid(`${name} is a switch too; rename one of them`);
      return completeHost(name, fields, index + 1);
    }),
  );
  const cables = linksOf(parsed);
  const wired = new Set(cables.map(({ a }) => a.node));
  const loose = hosts.find(({ name }) => !wired.has(name))?.name;
  if (loose)
    throw invalid(`${loose} has no link; add {a: ${loose}, b: ${switches[0]?.name}} to links`, ["hosts", loose]);
  return { switches, hosts, cables };
}

function completeHost(name: string, fields: z.output<typeof writtenHost>, number: number): LabHost {
  const bytes = [number >> 8, number & 0xff];
  const { ip = `10.0.${bytes.join(".")}/16`, namespace, gateway, arp, ipv6 } = fields;
  const mac = fields.mac ?? `02:00:00:00:${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(":")}`;
  return { name, namespace, ip, mac, gateway, arp, ipv6 };
}

function linksOf({ switches, hosts, links }: Parsed): LabLink[] {
  /** The ends that were written out, which are set aside before any port is chosen. */
  const taken = new Set<string>();

  function readEnd(text: string): LinkEnd {
    const [node = "", ...rest] = text.split(":");
    const port = rest.length > 0 ? rest.join(":") : undefined;
    if (Object.hasOwn(hosts, node)) {
      if (port !== undefined) throw invalid(`${node} is a host, and has no port numbers; write ${node}`);
      return occupy({ node }, `${node} has a link already; a host has one, so add another host`);
    }
    if (!Object.hasOwn(switches, node)) {
      throw invalid(
        `there is no host or switch called ${node}; ${suggest(node, Object.keys({ ...hosts, ...switches }))} (${BARE_NAMES})`,
      );
    }
    if (port === undefined) return { node };
    if (!/^\d+$/.test(port) || Number(port) >= CPU_PORT) {
      throw invalid(`${text} is not a port; write ${node}:NUMBER, from 0 to ${CPU_PORT - 1}`);
    }
    return occupy({ node, port: Number(port) }, `${text} has a link already; use another port`);
  }

  function occupy<End extends LinkEnd>(end: End, problem: string): End {
    const key = `${end.node}:${end.port}`;
    if (taken.has(key)) throw invalid(problem);
    taken.add(key);
    return end;
  }

  function withPort({ node, port }: LinkEnd): Required<LinkEnd> {
    if (port !== undefined) return { node, port };
    let free = 1;
    while (free < CPU_PORT - 1 && taken.has(`${node}:${free}`)) free += 1;
    return occupy({ node, port: free }, `${node} has no port left; add a switch`);
  }

  const isHost = ({ node }: LinkEnd): boolean => Object.hasOwn(hosts, node);
  return links
    .map((link, at) => ({
      ...link,
      a: within(["links", at, "a"], () => readEnd(link.a)),
      b: within(["links", at, "b"], () => readEnd(link.b)),
    }))
    .map((link, at) =>
      within(["links", at], () => {
        const [a, b] = isHost(link.b) ? [link.b, link.a] : [link.a, link.b];
        if (isHost(b)) throw invalid(`${b.node} and ${a.node} are both hosts; link each to a switch`);
        if (a.node === b.node) throw invalid(`both ends are on ${a.node}; link it to another switch`);
        return {
          a: isHost(a) ? a : withPort(a),
          b: withPort(b),
          bandwidthMbps: link.bandwidth === undefined ? undefined : parseBandwidth(link.bandwidth),
          delayMs: link.delay === undefined ? undefined : parseLatency(link.delay),
        };
      }),
    );
}

export const DEFAULT_TOPOLOGY = packagePath("examples", "lab", "topologies", "triangle.yaml");

/** An error names the file and line. */
export function topologyIn(bytes: Uint8Array, source: string): Topology {
  const [document, second] = readDocuments(bytes, source);
  if (!document) throw invalid(`${source} is empty; give it switches, hosts and links, as in ${DEFAULT_TOPOLOGY}`);
  if (second) throw invalid(`${second.locate([])}: a topology is one document; give manifests to \`p4fleet apply\``);
  try {
    return parseTopology(document.value);
  } catch (error) {
    throw located(error, document);
  }
}
