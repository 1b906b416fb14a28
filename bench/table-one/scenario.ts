import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { packagePath } from "../../base/package-path.ts";
import type { WrittenTopology } from "../../cli/lab/topology-file.ts";
import { parseBandwidth } from "../../resources/quantity.ts";

export const CHAINS = ["a", "b", "c", "d", "e", "f"] as const;
export const STRATEGIES = ["consolidate", "distribute", "network-aware"] as const;
export type Chain = (typeof CHAINS)[number];
export type Strategy = (typeof STRATEGIES)[number];

export const RECEIVER = "10.0.0.2";
const ADDRESSES: Record<string, string> = { gen: "10.0.0.1/24", recv: `${RECEIVER}/24` };

interface Specs {
  P4Target: undefined;
  Link: { a: string; b: string; bandwidth: string };
  Endpoint: { port: string };
  ServiceGraph: { functions: Record<string, object>; links: { from: string; to: string; bandwidth?: string }[] };
}

interface Written<Kind extends keyof Specs> {
  kind: Kind;
  metadata: { name: string };
  spec: Specs[Kind];
  status?: { allocatable: { slots: number } };
}

/** The scheduler's own test cases are the one description of the testbed and the chains. */
function read<Kind extends keyof Specs>(chain: Chain, kind: Kind): Written<Kind>[] {
  const text = readFileSync(packagePath("test", "cases", `paper-${chain}.yaml`), "utf8");
  return parseAllDocuments(text).flatMap((document) => (document.get("kind") === kind ? document.toJS() : []));
}

/** Every bandwidth shrinks alike, so that the paper's 1 Gbps becomes `fastMbps`. */
const scaled = (bandwidth: string, fastMbps: number): string => `${(parseBandwidth(bandwidth) * fastMbps) / 1000}Mbps`;

export function testbed(fastMbps: number): WrittenTopology {
  const endpoints = read("a", "Endpoint");
  return {
    switches: Object.fromEntries(
      read("a", "P4Target").map(({ metadata, status }) => [metadata.name, status?.allocatable ?? {}]),
    ),
    hosts: Object.fromEntries(endpoints.map(({ metadata }) => [metadata.name, { ip: ADDRESSES[metadata.name] }])),
    links: [
      // The workstations had Gigabit Ethernet too, and this bounds the chain that crosses no other cable.
      ...endpoints.map(({ metadata, spec }) => ({ a: metadata.name, b: spec.port, bandwidth: fastMbps })),
      ...read("a", "Link").map(({ spec }) => ({ ...spec, bandwidth: scaled(spec.bandwidth, fastMbps) })),
    ],
  };
}

const PLACEMENTS = { consolidate: "Consolidate", distribute: "Distribute", "network-aware": "NetworkAware" };

export function graphFor(chain: Chain, strategy: Strategy, fastMbps: number): object {
  const [graph] = read(chain, "ServiceGraph");
  const links = graph?.spec.links.map((link) => ({
    ...link,
    bandwidth: link.bandwidth && scaled(link.bandwidth, fastMbps),
  }));
  return { ...graph, spec: { ...graph?.spec, links, placement: PLACEMENTS[strategy] } };
}

/** Such as `1 → 2 = 3`, where `=` is a link that asks for more bandwidth than any cable has. */
export function shapeOf(chain: Chain): string {
  const links = read(chain, "ServiceGraph").flatMap(({ spec }) => spec.links.slice(0, -1));
  return links.map(({ to, bandwidth }, at) => `${at === 0 ? "" : bandwidth ? " = " : " → "}${/\d+/.exec(to)}`).join("");
}
