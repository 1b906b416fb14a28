import { digestOf } from "../../p4/program.ts";
import { type FlowMatch, signatureOf } from "../../resources/flow-match.ts";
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

const UNMATCHED_PRIORITY = 1;
const DISCOVERY_PRIORITY = 0;

/** ARP, and the five ICMPv6 types of neighbour discovery. */
const DISCOVERY: readonly FlowMatch[] = [
  { etherType: "arp" },
  ...[133, 134, 135, 136, 137].map((type) => ({ etherType: "ipv6", protocol: "icmpv6", tpSrc: type })),
];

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

/** The rules of some edges, with those that send ARP and neighbour discovery along each port's first edge. */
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
  for (const edge of hasDiscovery ? edges : []) {
    if (!open.has(edge.from)) for (const match of DISCOVERY) add(edge, match, DISCOVERY_PRIORITY);
    open.add(edge.from);
  }
  return [...rules.values()];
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
