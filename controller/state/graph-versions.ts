// An edited graph has two versions until the new one can run: the running one, whose rules carry the traffic, and the
// one in its spec. The running one is the revision that `status.observedGeneration` names.
import { cached } from "../../base/cached.ts";
import { type DeploymentSpec, revisionOf } from "../../resources/deployment.ts";
import { edgesOf } from "../../resources/graph-edges.ts";
import type { GraphRevision } from "../../resources/graph-revision.ts";
import { parseNamedPort, portNumber } from "../../resources/port.ts";
import { isSameVersion } from "../../resources/replica-set.ts";
import {
  functionOf,
  type GraphFunction,
  type ServiceGraph,
  type ServiceGraphSpec,
} from "../../resources/service-graph.ts";
import type { Fleet } from "./fleet.ts";
import { childrenOf } from "./owners.ts";

/** A graph's earlier specs, newest first. */
export function revisionsOf(fleet: Fleet, graph: ServiceGraph): GraphRevision[] {
  return childrenOf(fleet, graph, "ServiceGraphRevision").sort((a, b) => revisionOf(b) - revisionOf(a));
}

/** The earlier spec that a graph's rules still follow. Undefined if they follow its present one, or none. */
export function runningSpecOf(fleet: Fleet, graph: ServiceGraph): ServiceGraphSpec | undefined {
  const { observedGeneration } = graph.status;
  if (observedGeneration === graph.metadata.generation) return undefined;
  return revisionsOf(fleet, graph).find((each) => revisionOf(each) === observedGeneration)?.spec;
}

/** Whether a spec has no such FUNCTION:PORT. An Endpoint is never lacking. */
export function lacksPort(spec: ServiceGraphSpec, text: string): boolean {
  const { name, port } = parseNamedPort(text);
  return port !== undefined && portNumber(functionOf(spec, name)?.ports ?? {}, port) === undefined;
}

const portsOf = cached((spec: ServiceGraphSpec) => [...new Set(edgesOf(spec).flatMap(({ from, to }) => [from, to]))]);

/**
 * The functions of `next` that must have a new replica before its links can work: those that are added or had no replicas,
 * and those whose links use a port that their running replicas do not have.
 */
function additionsOf(running: ServiceGraphSpec, next: ServiceGraphSpec): string[] {
  const withNewPorts = new Set(
    portsOf(next).flatMap((port) => (lacksPort(running, port) ? parseNamedPort(port).name : [])),
  );
  return Object.entries(next.functions).flatMap(([name, { replicas }]) => {
    const before = functionOf(running, name);
    return !before || (before.replicas === 0 && replicas !== 0) || withNewPorts.has(name) ? name : [];
  });
}

/** What each replica of a graph's function is made from. */
export function templateOf(written: GraphFunction): DeploymentSpec["template"] {
  const { replicas, strategy, spreadBy, standby, checkpointInterval, labels, annotations, ...spec } = written;
  return { metadata: { labels, annotations }, spec };
}

const linkedIn = (spec: ServiceGraphSpec): Set<string> =>
  new Set(portsOf(spec).flatMap((port) => (port.includes(":") ? parseNamedPort(port).name : [])));

/**
 * The functions that an edit changes, if it takes another off the links and adds none. They may be taking over its work,
 * so a packet that passed only their old versions could get a verdict that neither version of the graph gives.
 */
export function successorsOf(running: ServiceGraphSpec, next: ServiceGraphSpec): string[] {
  const linked = linkedIn(next);
  if ([...linkedIn(running)].every((name) => linked.has(name)) || additionsOf(running, next).length > 0) return [];
  return Object.entries(next.functions).flatMap(([name, written]) => {
    const before = functionOf(running, name);
    return before && linked.has(name) && !isSameVersion(templateOf(before), templateOf(written)) ? name : [];
  });
}

/** The functions of `next` whose new replicas its links wait for. */
export function newcomersOf(running: ServiceGraphSpec, next: ServiceGraphSpec): string[] {
  return [...additionsOf(running, next), ...successorsOf(running, next)];
}
