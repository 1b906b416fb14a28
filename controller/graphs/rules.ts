import { digestOf } from "../../p4/program.ts";
import { type FlowMatch, signatureOf } from "../resources/flow-match.ts";
import { type FlowRule, TOP_PRIORITY } from "../resources/flow-rule.ts";
import { parseNamedPort } from "../resources/port.ts";
import type { Labels } from "../resources/resource.ts";
import { deploymentName, LINK_ANNOTATION, type ServiceGraph, WAY_ANNOTATION } from "../resources/service-graph.ts";
import { type Way, waysOf } from "./ways.ts";

export interface WantedRule {
  readonly name: string;
  readonly annotations: Labels;
  readonly spec: FlowRule["spec"];
  /** The graph's function that it leads to, if not an Endpoint. */
  readonly destination: string | undefined;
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
export function rulesOf(graph: ServiceGraph): WantedRule[] {
  const rules = wanted.get(graph.spec) ?? listRules(graph);
  wanted.set(graph.spec, rules);
  return rules;
}

function listRules(graph: ServiceGraph): WantedRule[] {
  const rules = new Map<string, WantedRule>();
  const add = (way: Way, match: FlowMatch, priority: number): void => {
    const rule = ruleFor(graph, way, match, priority);
    if (!rules.has(rule.name)) rules.set(rule.name, rule);
  };
  const ways = waysOf(graph.spec);
  const open = new Set<string>();
  for (const way of ways) {
    const takesAll = signatureOf(way.match) === "";
    add(way, way.match, takesAll ? UNMATCHED_PRIORITY : TOP_PRIORITY - 2 * way.link - Number(way.isBack));
    if (takesAll) open.add(way.from);
  }
  for (const way of ways) {
    if (!open.has(way.from)) for (const match of DISCOVERY) add(way, match, DISCOVERY_PRIORITY);
    open.add(way.from);
  }
  return [...rules.values()];
}

function ruleFor(graph: ServiceGraph, way: Way, match: FlowMatch, priority: number): WantedRule {
  const outside = (port: string): string => (port.includes(":") ? deploymentName(graph, port) : port);
  const label = `${graph.metadata.name}-${way.from.replace(":", "-")}`.slice(0, 240);
  const hash = digestOf(`${graph.metadata.name} ${way.from} ${signatureOf(match)}`).slice(-8);
  const to = parseNamedPort(way.to);
  return {
    name: `${label}-${hash}`,
    annotations: { [LINK_ANNOTATION]: String(way.link), ...(way.isBack && { [WAY_ANNOTATION]: "back" }) },
    spec: { priority, ingressPort: outside(way.from), ...match, actions: `OUTPUT=${outside(way.to)}` },
    destination: to.port === undefined ? undefined : to.name,
  };
}
