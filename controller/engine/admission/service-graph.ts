import { invalid, within } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import { signatureOf } from "../../../resources/flow-match.ts";
import { type Edge, edgesOf } from "../../../resources/graph-edges.ts";
import { parseNamedPort, portNumber } from "../../../resources/port.ts";
import { qualified } from "../../../resources/resource.ts";
import {
  deploymentName,
  functionOf,
  type GraphFunction,
  linksOf,
  type ServiceGraph,
} from "../../../resources/service-graph.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { deploymentSpecOf } from "../../state/graph-members.ts";
import { policiesScaling } from "../../state/scaling.ts";
import type { Admission, Context } from "./admission.ts";
import { checkAnnotations, checkFunction, checkScalable, checkSpread } from "./check-function.ts";
import { recordRevision } from "./graph-history.ts";

/** Leaves room for the hash and the ordinal in a replica's name. */
const MAX_NAME = 235;
/** Every pair of a link's ends has a path of its own. */
const MAX_PATHS = 10_000;

/** By NAMESPACE/NAME of each Endpoint that they name, and of each Deployment that they make. */
const graphsUsing = defineIndex("ServiceGraph", (graph) =>
  [
    ...linksOf(graph.spec).flatMap(({ from, to }) => [from, to].filter((port) => !port.includes(":"))),
    ...Object.keys(graph.spec.functions).map((name) => deploymentName(graph, name)),
  ].map((name) => qualified({ name, namespace: graph.metadata.namespace })),
);

export const admitServiceGraph: Admission<"ServiceGraph"> = {
  check(graph, context, previous) {
    for (const [name, written] of Object.entries(graph.spec.functions)) {
      const before = previous && functionOf(previous.spec, name);
      within(["spec", "functions", name], () => checkMember(graph, name, written, before, context));
    }
    for (const [at, link] of linksOf(graph.spec).entries()) {
      for (const end of ["from", "to"] as const) {
        const path = graph.spec.chain ? ["chain", at + Number(end === "to")] : ["links", at, end];
        within(["spec", ...path], () => checkPort(graph, link[end], context));
      }
    }
    within(["spec"], () => checkPathCount(context.fleet, graph));
    checkEdges(graph, context.fleet);
    checkSpread(`graph ${graph.metadata.name}`, graph.spec.spreadBy, context);
    if (previous) recordRevision(context.fleet, graph, previous);
  },
};

/** The graph's function that the Deployment `name` runs, or will run. */
export function functionBehind(
  fleet: Fleet,
  name: string,
  namespace: string | undefined,
): { graph: ServiceGraph; name: string; written: GraphFunction } | undefined {
  for (const graph of fleet.lookup(graphsUsing, qualified({ name, namespace }))) {
    const found = Object.entries(graph.spec.functions).find(([each]) => deploymentName(graph, each) === name);
    if (found) return { graph, name: found[0], written: found[1] };
  }
  return undefined;
}

function checkMember(
  graph: ServiceGraph,
  name: string,
  written: GraphFunction,
  before: GraphFunction | undefined,
  context: Context,
): void {
  const { fleet } = context;
  const { namespace, uid } = graph.metadata;
  const made = deploymentName(graph, name);
  if (made.length > MAX_NAME) {
    throw invalid(`the graph's name and this one have ${made.length} characters; shorten them to ${MAX_NAME}`);
  }
  const rival = [
    fleet.get("NetworkFunction", made, namespace),
    fleet.get("NetworkFunctionDeployment", made, namespace),
    ...fleet
      .lookup(graphsUsing, qualified({ name: made, namespace }))
      .filter((other) => Object.keys(other.spec.functions).some((each) => deploymentName(other, each) === made)),
  ].find((other) => other && other.metadata.uid !== uid && other.metadata.ownerReferences?.[0]?.uid !== uid);
  if (rival) {
    throw invalid(
      `this function's Deployment is called ${made}, and ${rival.kind} ${rival.metadata.name} has taken that name; ` +
        "rename one of them",
    );
  }
  checkAnnotations(written.annotations);
  checkSpread(`${graph.metadata.name}/${name}`, written.spreadBy, context);
  const specOf = (each: GraphFunction) => deploymentSpecOf(each).template.spec;
  checkFunction(
    { name: `${graph.metadata.name}/${name}`, namespace },
    specOf(written),
    context,
    before && specOf(before),
  );
  for (const policy of fleet.lookup(policiesScaling, qualified({ name: made, namespace })))
    within(["rewrites"], () => checkScalable(made, written, policy));
  if (written.rewrites && (written.replicas ?? 1) > 1) {
    throw invalid(
      `${name} rewrites addresses or ports, so a reply could not find the replica that saw its request; use 1 replica`,
      ["replicas"],
    );
  }
}

/** An Endpoint that does not exist yet is no mistake: the graph waits for it. */
function checkPort({ metadata, spec }: ServiceGraph, text: string, { fleet, warn }: Context): void {
  const { name, port } = parseNamedPort(text);
  const ports = functionOf(spec, name)?.ports;
  const isEndpoint = fleet.get("Endpoint", name, metadata.namespace) !== undefined;
  if (port === undefined) {
    if (isEndpoint) return;
    if (ports && spec.chain)
      throw invalid(`a chain starts and ends at an Endpoint, and ${name} is a function; add one`);
    if (ports) throw invalid(`${name} is a function; name one of its ports, such as ${name}:${Object.keys(ports)[0]}`);
    warn(`there is no Endpoint called ${name} yet, so graph ${metadata.name} waits for it`);
  } else if (!ports) {
    if (isEndpoint && !spec.chain) throw invalid(`${name} is an Endpoint, which has no ports; write just ${name}`);
    throw invalid(`this graph has no function called ${name}; ${suggest(name, Object.keys(spec.functions))}`);
  } else if (portNumber(ports, port) === undefined) {
    const remedy = spec.chain ? "write links in place of chain" : suggest(port, Object.keys(ports));
    throw invalid(`${name} has no port ${port}; ${remedy}`);
  }
}

/** A function that a ScalingPolicy scales counts as its `maxInstances`. */
export function checkPathCount(fleet: Fleet, graph: ServiceGraph): void {
  const countEnds = (text: string): number => {
    const { name, port } = parseNamedPort(text);
    if (port === undefined) return 1;
    const [policy] = fleet.lookup(policiesScaling, qualified({ ...graph.metadata, name: deploymentName(graph, name) }));
    return policy?.spec.maxInstances ?? functionOf(graph.spec, name)?.replicas ?? 1;
  };
  const paths = linksOf(graph.spec).reduce((sum, { from, to }) => sum + countEnds(from) * countEnds(to), 0);
  if (paths <= MAX_PATHS) return;
  throw invalid(
    `the links of graph ${graph.metadata.name} can join ${paths} pairs of replicas, and the most is ${MAX_PATHS}; use fewer`,
  );
}

/** No two links, of this graph or of another at the same Endpoint, may take the same packets from one port. */
function checkEdges(graph: ServiceGraph, fleet: Fleet): void {
  const { namespace, uid } = graph.metadata;
  const own = edgesOf(graph.spec);
  const keyOf = ({ from, match }: Edge): string => `${from} ${signatureOf(match)}`;
  const describe = ({ link, isBack, from, to }: Edge): string =>
    isBack ? `the way back of link ${link} (${to} to ${from})` : `link ${link} (${from} to ${to})`;

  const taken = new Map<string, string>();
  const endpoints = new Set(own.map(({ from }) => from).filter((port) => !port.includes(":")));
  for (const other of new Set(
    [...endpoints].flatMap((name) => fleet.lookup(graphsUsing, qualified({ name, namespace }))),
  )) {
    if (other.metadata.uid === uid) continue;
    for (const edge of edgesOf(other.spec).filter(({ from }) => endpoints.has(from))) {
      taken.set(keyOf(edge), `${describe(edge)} of graph ${other.metadata.name}`);
    }
  }
  for (const edge of own) {
    const twin = taken.get(keyOf(edge));
    if (twin) {
      throw invalid(
        `${describe(edge)} and ${twin} both take the same packets from ${edge.from}; ` +
          "give one of them another match or another port, or make it oneWay if its way back is the cause",
        ["spec", graph.spec.chain ? "chain" : "links", edge.link],
      );
    }
    taken.set(keyOf(edge), describe(edge));
  }
}
