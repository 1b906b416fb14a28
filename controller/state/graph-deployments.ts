import { type Deployment, type DeploymentSpec, deployment } from "../../resources/deployment.ts";
import { parseShape } from "../../resources/parse-shape.ts";
import { deploymentName, type GraphFunction, type ServiceGraph } from "../../resources/service-graph.ts";
import type { Fleet } from "./fleet.ts";

/** The Deployment that runs a graph's function. A refusal points into the function. */
export function deploymentSpecOf({
  replicas = 1,
  labels,
  annotations,
  strategy,
  ...spec
}: GraphFunction): DeploymentSpec {
  const plain = { replicas, template: { metadata: { labels, annotations }, spec } };
  return strategy && deployment.spec ? parseShape(deployment.spec, { ...plain, strategy }) : plain;
}

/** The Deployment that a graph has made for one of its functions. */
export function deploymentFor(fleet: Fleet, graph: ServiceGraph, name: string): Deployment | undefined {
  const found = fleet.get("NetworkFunctionDeployment", deploymentName(graph, name), graph.metadata.namespace);
  return found?.metadata.ownerReferences?.[0]?.uid === graph.metadata.uid ? found : undefined;
}
