import { cached } from "../../../base/cached.ts";
import { groupBy } from "../../../base/group-by.ts";
import { signatureOf, testsOf } from "../../../resources/flow-match.ts";
import { type Edge, edgesOf } from "../../../resources/graph-edges.ts";
import { parseNamedPort } from "../../../resources/port.ts";
import { functionOf, type ServiceGraph, type ServiceGraphSpec } from "../../../resources/service-graph.ts";
import { rulesFor, rulesOf, type WantedRule } from "../../state/graph-rules.ts";
import { lacksPort } from "../../state/graph-versions.ts";
import { reached, successorsIn } from "./bypass.ts";

/** The actions of a graph's rule that must pass nothing for now. */
export const CLOSED = "DROP";

const known = cached((_next: ServiceGraphSpec) => new WeakMap<ServiceGraphSpec, WantedRule[]>());

/**
 * A graph's rules while it runs an earlier version: that version's, without the links that have been deleted, and the
 * rules that leave new ports. Nothing leads to those ports yet, but a replica is not available without its rules.
 */
export function interimRules(graph: ServiceGraph, running: ServiceGraphSpec): WantedRule[] {
  const rules = known(graph.spec).get(running) ?? listRules(graph, running);
  known(graph.spec).set(running, rules);
  return rules;
}

function listRules(graph: ServiceGraph, running: ServiceGraphSpec): WantedRule[] {
  const edges = edgesOf(running);
  const deleted = new Set(deletedEdges(edges, graph.spec));
  const kept = rulesFor(
    graph,
    edges.filter((edge) => !deleted.has(edge)),
  );
  const keptFrom = groupBy(kept, ({ edge }) => edge.from);
  // The packets of a deleted link must not fall through to a lower link of the running version, which they never took.
  const closed = rulesFor(graph, [...deleted], { hasDiscovery: false })
    .filter(({ edge, spec }) =>
      keptFrom.get(edge.from)?.some((other) => other.spec.priority < spec.priority && overlap(edge, other.edge)),
    )
    .filter(({ name }) => !kept.some((rule) => rule.name === name))
    .map((rule) => ({ ...rule, spec: { ...rule.spec, actions: CLOSED } }));
  const taken = new Set([...kept, ...closed].map(({ name }) => name));
  const isUnused = (port: string): boolean =>
    lacksPort(running, port) || (port.includes(":") && functionOf(running, parseNamedPort(port).name)?.replicas === 0);
  return [...kept, ...closed, ...rulesOf(graph).filter(({ name, edge }) => isUnused(edge.from) && !taken.has(name))];
}

/**
 * The edges that `next` deletes outright. An edge is only changed if `next` has one in its place, which takes some of its
 * packets from the same port and, if it ended at an Endpoint, still leads there. One that leaves a port that `next` does
 * not have goes on for the traffic that the others bring it, unless its Endpoint is no longer a destination.
 */
function deletedEdges(edges: readonly Edge[], next: ServiceGraphSpec): Edge[] {
  const keyOf = ({ from, match }: Edge): string => `${from} ${signatureOf(match)}`;
  const nextEdges = edgesOf(next);
  const [old, twins] = [new Set(edges.map(keyOf)), groupBy(nextEdges, keyOf)];
  const added = groupBy(
    nextEdges.filter((edge) => !old.has(keyOf(edge))),
    ({ from }) => from,
  );
  const successors = successorsIn(nextEdges);
  const leadsTo = ({ to }: Edge, endpoint: string): boolean =>
    to === endpoint || (to.includes(":") && reached(successors, `${parseNamedPort(to).name}:`).has(endpoint));

  return edges.filter((edge) => {
    const endpoint = edge.to.includes(":") ? undefined : edge.to;
    if (lacksPort(next, edge.from)) return endpoint !== undefined && !nextEdges.some(({ to }) => to === endpoint);
    const heirs = twins.get(keyOf(edge)) ?? added.get(edge.from)?.filter((other) => overlap(edge, other)) ?? [];
    return !heirs.some((heir) => endpoint === undefined || leadsTo(heir, endpoint));
  });
}

const testsFor = cached(({ match }: Edge) => testsOf(match));

/** Whether some packet matches both. */
function overlap(a: Edge, b: Edge): boolean {
  return testsFor(a).every(({ field, value, mask }) =>
    testsFor(b).every((other) => other.field !== field || ((other.value ^ value) & other.mask & mask) === 0n),
  );
}
