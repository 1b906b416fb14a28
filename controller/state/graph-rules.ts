import { groupBy } from "../../base/group-by.ts";
import { digestOf } from "../../p4/program.ts";
import {
  type FlowMatch,
  matchOf,
  NEIGHBOUR_ADVERTISEMENT,
  NEIGHBOUR_SOLICITATION,
  parsePrefix,
  signatureOf,
} from "../../resources/flow-match.ts";
import { type FlowRule, TOP_PRIORITY } from "../../resources/flow-rule.ts";
import { type Edge, edgesOf } from "../../resources/graph-edges.ts";
import type { Labels } from "../../resources/resource.ts";
import {
  DIRECTION_ANNOTATION,
  deploymentName,
  LINK_ANNOTATION,
  type ServiceGraph,
} from "../../resources/service-graph.ts";

export interface WantedRule {
  readonly name: string;
  readonly edge: Edge;
  /** They show the edge to users. The controller does not read them. */
  readonly annotations: Labels;
  readonly spec: FlowRule["spec"];
}

/* Below the links that have a match, which take ARP and neighbour discovery if it matches them. */
const RESOLUTION_PRIORITY = 2;
const UNMATCHED_PRIORITY = 1;
const DISCOVERY_PRIORITY = 0;

/** ARP, and the five ICMPv6 types of neighbour discovery. */
const DISCOVERY: readonly FlowMatch[] = [
  { etherType: "arp" },
  ...[133, 134, 135, 136, 137].map((type) => ({ etherType: "ipv6", protocol: "icmpv6", tpSrc: type })),
];

/** The fields by which a match takes only some of the traffic between its addresses. */
const PARTIAL = ["protocol", "tpSrc", "tpDst", "tosBits"] as const;

const wanted = new WeakMap<ServiceGraph["spec"], WantedRule[]>();

/**
 * The FlowRules that carry out a graph's links. Each is named after the packets that it takes, so when an edit sends
 * them elsewhere, steering sees one rule change and can make the new path before it breaks the old.
 */
export function rulesOf(graph: ServiceGraph, spec = graph.spec): WantedRule[] {
  const rules = wanted.get(spec) ?? rulesFor(graph, edgesOf(spec));
  wanted.set(spec, rules);
  return rules;
}

/**
 * The rules of some edges, and those for ARP and neighbour discovery. These follow the edge whose match has their
 * addresses, and otherwise the port's edge with no match, or its first.
 */
export function rulesFor(graph: ServiceGraph, edges: readonly Edge[], { hasDiscovery = true } = {}): WantedRule[] {
  const rules = new Map<string, WantedRule>();
  const add = (edge: Edge, match: FlowMatch, priority: number): void => {
    const rule = ruleFor(graph, edge, match, priority);
    if (!rules.has(rule.name)) rules.set(rule.name, rule);
  };
  const open = new Set<string>();
  for (const edge of edges) {
    const takesAll = signatureOf(edge.match) === "";
    add(edge, edge.match, takesAll ? UNMATCHED_PRIORITY : TOP_PRIORITY - 2 * edge.link - Number(edge.isBack));
    if (takesAll) open.add(edge.from);
  }
  const leaving = groupBy(edges, ({ from }) => from);
  const twoWay = new Set(edges.flatMap(({ link, isBack }) => (isBack ? link : [])));
  for (const edge of hasDiscovery ? edges : []) {
    // A function's only edge takes all of them anyway. An Endpoint may have more edges in other graphs.
    const hasRivals = !edge.from.includes(":") || leaving.get(edge.from)?.length !== 1;
    // A link that picks off part of an address's traffic, and brings no reply, is a tap: the address is not behind it.
    const isTap = !twoWay.has(edge.link) && PARTIAL.some((field) => edge.match[field] !== undefined);
    const priority = isTap ? DISCOVERY_PRIORITY : RESOLUTION_PRIORITY;
    if (hasRivals) for (const match of resolutionsFor(edge.match)) add(edge, match, priority);
  }
  for (const edge of hasDiscovery ? edges : []) {
    if (!open.has(edge.from)) for (const match of DISCOVERY) add(edge, match, DISCOVERY_PRIORITY);
    open.add(edge.from);
  }
  return [...rules.values()];
}

/** The requests and replies by which the senders that a match has resolve its destinations, or answer them. */
function resolutionsFor({ nwSrc, nwDst, vlanId, vlanPriority, dlSrc }: FlowMatch): FlowMatch[] {
  const address = nwDst ?? nwSrc;
  if (address === undefined) return [];
  // A request is broadcast, so a destination MAC is left out.
  const ethernet = { vlanId, vlanPriority, dlSrc };
  if (parsePrefix(address).bitwidth === 32)
    return [matchOf({ ...ethernet, etherType: "arp", arpSpa: nwSrc, arpTpa: nwDst })];
  const icmp = { ...ethernet, etherType: "ipv6", protocol: "icmpv6" };
  // The target of a solicitation is the address that it asks for, and that of an advertisement is its sender's own.
  return [
    matchOf({ ...icmp, tpSrc: NEIGHBOUR_SOLICITATION, nwSrc, ndTarget: nwDst }),
    matchOf({ ...icmp, tpSrc: NEIGHBOUR_ADVERTISEMENT, ndTarget: nwSrc, nwDst }),
  ];
}

function ruleFor(graph: ServiceGraph, edge: Edge, match: FlowMatch, priority: number): WantedRule {
  const outside = (port: string): string => (port.includes(":") ? deploymentName(graph, port) : port);
  const label = `${graph.metadata.name}-${edge.from.replace(":", "-")}`.slice(0, 240);
  const hash = digestOf(`${graph.metadata.name} ${edge.from} ${signatureOf(match)}`).slice(-8);
  return {
    name: `${label}-${hash}`,
    edge,
    annotations: { [LINK_ANNOTATION]: String(edge.link), ...(edge.isBack && { [DIRECTION_ANNOTATION]: "back" }) },
    spec: { priority, ingressPort: outside(edge.from), ...match, actions: `OUTPUT=${outside(edge.to)}` },
  };
}
