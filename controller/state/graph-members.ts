import { same } from "../../base/same.ts";
import { type Deployment, type DeploymentSpec, deployment } from "../../resources/deployment.ts";
import type { Mode } from "../../resources/p4-target.ts";
import { parseShape } from "../../resources/parse-shape.ts";
import { parseNamedPort, parseSwitchPort, portNumber } from "../../resources/port.ts";
import { parseBandwidth, parseLatency } from "../../resources/quantity.ts";
import { isSameVersion } from "../../resources/replica-set.ts";
import {
  deploymentName,
  functionOf,
  type GraphFunction,
  type GraphLink,
  linksOf,
  type ServiceGraph,
  type ServiceGraphSpec,
} from "../../resources/service-graph.ts";
import { derive, type Fleet } from "./fleet.ts";
import { replicasOf } from "./functions.ts";
import { newcomersOf, runningSpecOf, templateOf } from "./graph-versions.ts";
import { hasToMove } from "./moves.ts";
import { childrenOf } from "./owners.ts";
import { asScaled } from "./scaling.ts";
import { liveMode } from "./topology.ts";

/** A replica of one of a graph's functions. */
export interface Member {
  readonly name: string;
  readonly uid: string;
  readonly function: string;
  readonly ports: Readonly<Record<string, number>>;
  readonly target: string | undefined;
  /** Whether it is of an earlier version than its Deployment's template. */
  readonly isOld: boolean;
}

/** All that placing and routing need to know of a graph, and none of what changes for other reasons. */
export interface Membership {
  readonly uid: string;
  readonly generation: number;
  /** With the `replicas` that ScalingPolicies give its functions. */
  readonly spec: ServiceGraphSpec;
  /** The replicas that are to stay longest come last. Failed, retired and lost ones are left out. */
  readonly members: readonly Member[];
  /** The graph's Endpoints that exist, on switches that work. */
  readonly endpoints: ReadonlyMap<string, { readonly target: string; readonly port: number; readonly mode: Mode }>;
  /** What is wrong with the first of the other Endpoints. */
  readonly missing: string | undefined;
  /** While this is an earlier version that goes on running: the new one, with its new functions to be placed. */
  readonly next?: Membership | undefined;
}

/** Undefined until the graph's Deployments have been made from its latest spec. */
export const membershipOf = derive((fleet, namespace: string, name: string): Membership | undefined => {
  const graph = fleet.get("ServiceGraph", name, namespace);
  if (!graph) return undefined;
  if (graph.status.observedGeneration === graph.metadata.generation) return membersOf(fleet, graph, graph.spec);
  const running = runningSpecOf(fleet, graph);
  const newcomers = running ? newcomersOf(running, graph.spec) : [];
  if (!running || !newcomers.every((each) => isMade(fleet, graph, each))) return undefined;
  const isNewcomer = (member: Member): boolean => newcomers.includes(member.function) && !member.isOld;
  const next = membersOf(fleet, graph, graph.spec, isNewcomer);
  return { ...membersOf(fleet, graph, running, (member) => !isNewcomer(member)), next };
});

/** Whether a function has the Deployment that the graph's spec asks for, and that has made its replicas. */
function isMade(fleet: Fleet, graph: ServiceGraph, name: string): boolean {
  const [made, written] = [deploymentFor(fleet, graph, name), functionOf(graph.spec, name)];
  if (!made || !written || !same(made.spec, deploymentSpecOf(asScaled(fleet, graph, name, written)))) return false;
  return made.spec.replicas === 0 || replicasOf(fleet, made).length > 0;
}

/** One version of a graph. Of the replicas that have no target, it has those that it `isToPlace`. */
function membersOf(
  fleet: Fleet,
  graph: ServiceGraph,
  spec: ServiceGraphSpec,
  isToPlace = (_member: Member): boolean => true,
): Membership {
  const { uid, generation, namespace } = graph.metadata;
  const members = Object.keys(spec.functions).flatMap((each) => {
    const deployment = deploymentFor(fleet, graph, each);
    const sets = deployment ? childrenOf(fleet, deployment, "NetworkFunctionReplicaSet") : [];
    const latest = deployment && sets.find(({ spec }) => isSameVersion(spec.template, deployment.spec.template));
    return (deployment ? replicasOf(fleet, deployment) : [])
      .filter(({ metadata, status }) => status.phase !== "Failed" && !metadata.deletionTimestamp)
      .filter(({ status: { placement } }) => !placement || liveMode(fleet, placement.target))
      .sort((a, b) => Number(hasToMove(fleet, b)) - Number(hasToMove(fleet, a)))
      .map(({ metadata: { name, uid, ownerReferences }, spec: { ports }, status }) => {
        const isOld = ownerReferences?.[0]?.uid !== latest?.metadata.uid;
        return { name, uid, function: each, ports, target: status.placement?.target, isOld };
      })
      .filter((member) => member.target !== undefined || isToPlace(member));
  });

  const endpoints = new Map<string, { target: string; port: number; mode: Mode }>();
  let missing: string | undefined;
  for (const end of linksOf(spec).flatMap(({ from, to }) => [from, to])) {
    if (end.includes(":")) continue;
    const written = fleet.get("Endpoint", end, namespace)?.spec.port;
    const place = written === undefined ? undefined : parseSwitchPort(written);
    const mode = place && liveMode(fleet, place.target);
    if (place && mode) endpoints.set(end, { ...place, mode });
    else if (place) missing ??= `Endpoint ${end} is on ${place.target}, which has no working switch`;
    else missing ??= `there is no Endpoint called ${end}; ask an admin for it`;
  }
  const functions = Object.fromEntries(
    Object.entries(spec.functions).map(([name, written]) => [name, asScaled(fleet, graph, name, written)]),
  );
  return { uid, generation, spec: { ...spec, functions }, members, endpoints, missing };
}

/** The members that will be left when a rollout or a drain has retired those that are too many. */
export function lasting({ spec }: Membership, members: readonly Member[]): Member[] {
  return Object.entries(spec.functions).flatMap(([name, { replicas = 1 }]) => {
    const own = members.filter((member) => member.function === name);
    const placed = own.filter(({ target }) => target !== undefined);
    return [...placed.slice(Math.max(0, own.length - replicas)), ...own.filter(({ target }) => target === undefined)];
  });
}

/** One end of a path: an Endpoint, or a port of a member. */
export interface End {
  readonly label: string;
  readonly port: number;
  /** Undefined for a member that has yet to be placed. */
  readonly target: string | undefined;
  readonly member?: Member;
}

/** Two ends of a link, with their equal share of it. */
export interface Pair {
  readonly link: number;
  readonly written: GraphLink;
  readonly from: End;
  readonly to: End;
  readonly weight: number;
  readonly mbps: number;
  readonly maxLatencyMs: number | undefined;
}

export function pairsOf({ spec, endpoints }: Membership, members: readonly Member[]): Pair[] {
  const endsOf = (text: string): End[] => {
    const { name, port: written } = parseNamedPort(text);
    const endpoint = endpoints.get(name);
    if (written === undefined) return endpoint ? [{ label: name, port: endpoint.port, target: endpoint.target }] : [];
    return members.flatMap((member) => {
      const port = member.function === name ? portNumber(member.ports, written) : undefined;
      return port === undefined ? [] : [{ label: `${member.name}:${written}`, port, target: member.target, member }];
    });
  };
  const keepsLimits = (spec.placement ?? "NetworkAware") === "NetworkAware";
  return linksOf(spec).flatMap((written, link) => {
    const [sources, destinations] = [endsOf(written.from), endsOf(written.to)];
    const { bandwidth, maxLatency } = written;
    const weight = (bandwidth === undefined ? 1 : parseBandwidth(bandwidth)) / (sources.length * destinations.length);
    const mbps = keepsLimits && bandwidth !== undefined ? weight : 0;
    const maxLatencyMs = keepsLimits && maxLatency !== undefined ? parseLatency(maxLatency) : undefined;
    return sources.flatMap((from) =>
      destinations.map((to) => ({ link, written, from, to, weight, mbps, maxLatencyMs })),
    );
  });
}

/** The Deployment that runs a graph's function. A refusal points into the function. */
export function deploymentSpecOf(written: GraphFunction): DeploymentSpec {
  const { replicas = 1, strategy, spreadBy, standby, checkpointInterval } = written;
  const plain = { replicas, template: templateOf(written), spreadBy, standby, checkpointInterval };
  return strategy && deployment.spec ? parseShape(deployment.spec, { ...plain, strategy }) : plain;
}

/** The Deployment that a graph has made for one of its functions. */
export function deploymentFor(fleet: Fleet, graph: ServiceGraph, name: string): Deployment | undefined {
  const found = fleet.get("NetworkFunctionDeployment", deploymentName(graph, name), graph.metadata.namespace);
  return found?.metadata.ownerReferences?.[0]?.uid === graph.metadata.uid ? found : undefined;
}
