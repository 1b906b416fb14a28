import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { same } from "../../../../base/same.ts";
import { CHANGE_CAUSE, type Deployment, revisionOf } from "../../../../resources/deployment.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { GraphRevision } from "../../../../resources/graph-revision.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import type { NetworkFunctionConfig } from "../../../../resources/network-function-config.ts";
import { isSameVersion, type ReplicaSet } from "../../../../resources/replica-set.ts";
import { qualified } from "../../../../resources/resource.ts";
import type { ServiceGraph } from "../../../../resources/service-graph.ts";
import { functionSpecsOf } from "../../../reconcilers/quotas/usage.ts";
import { historyOf } from "../../../reconcilers/workloads/deployment.ts";
import type { Fleet } from "../../../state/fleet.ts";
import { revisionsOf } from "../../../state/graph-versions.ts";
import { configUsers } from "../../../state/indexes.ts";
import { lineageOf } from "../../../state/owners.ts";
import { configInForce, digestOfProgram, retainedBy } from "../../../state/retained-configs.ts";
import { type EditContext, refuseIfOwned } from "../admission.ts";
import { apply } from "../apply.ts";

/** Gives a Deployment or a graph the spec of an earlier revision, which is admitted again like any other. */
export function undo(resource: AnyResource, { revision }: EditOf<"undo">, context: EditContext): void {
  const { fleet, warn, alsoChanged } = context;
  if (resource.kind !== "NetworkFunctionDeployment" && resource.kind !== "ServiceGraph") {
    throw invalid(`a ${resource.kind} has no revisions; name a Deployment or a ServiceGraph`);
  }
  refuseIfOwned(resource, `run p4fleet rollout undo graph/${resource.metadata.ownerReferences?.[0]?.name}`);
  const restored =
    resource.kind === "ServiceGraph"
      ? earlierGraph(fleet, resource, revision)
      : earlierDeployment(fleet, resource, revision);
  const configs = earlierConfigs(fleet, restored);
  for (const config of configs) refuseIfShared(fleet, config, resource);
  for (const warning of apply(fleet, [restored, ...configs]).warnings) warn(warning);
  for (const config of configs) {
    alsoChanged(config);
    warn(`config ${config.metadata.name} was edited together with the program, and has its earlier entries again`);
  }
}

/** The configs that have retained entries for a program that is coming back, with those entries. */
function earlierConfigs(fleet: Fleet, restored: Deployment | ServiceGraph): NetworkFunctionConfig[] {
  const configs = functionSpecsOf(restored).flatMap(({ configRef, p4File }) => {
    const config = configRef && fleet.get("NetworkFunctionConfig", configRef.name, restored.metadata.namespace);
    const retained = config && retainedBy(fleet, config).get(digestOfProgram(fleet, p4File) ?? "");
    return config && retained ? [[config.metadata.name, { ...config, spec: retained.spec }] as const] : [];
  });
  return [...new Map(configs).values()];
}

/** Another workload that runs with a config's present entries must not lose them to this one's undo. */
function refuseIfShared(fleet: Fleet, { metadata }: NetworkFunctionConfig, undone: AnyResource): void {
  const other = fleet
    .lookup(configUsers, qualified(metadata))
    .filter((nf) => nf.status.placement && configInForce(fleet, nf)?.metadata.uid === metadata.uid)
    .map((nf) => lineageOf(fleet, nf).at(-1) ?? nf)
    .find((owner) => owner.metadata.uid !== undone.metadata.uid);
  if (!other) return;
  throw new FleetError(
    "failed_precondition",
    `this would take config ${metadata.name} back to its earlier entries, and ${other.kind} ${other.metadata.name} ` +
      "runs with its present ones; apply the earlier versions of all three together, or give each a config of its own",
  );
}

function earlierDeployment(fleet: Fleet, deployment: Deployment, revision: number | undefined): Deployment {
  const { spec } = deployment;
  const history = historyOf(fleet, deployment);
  const chosen = history.find((set) =>
    revision === undefined ? !isSameVersion(set.spec.template, spec.template) : revisionOf(set) === revision,
  );
  if (!chosen) throw noSuchRevision(deployment, revision, history.map(revisionOf));
  const { selector, template } = chosen.spec;
  return { ...withCauseOf(chosen, deployment), spec: { ...spec, selector, template } };
}

function earlierGraph(fleet: Fleet, graph: ServiceGraph, revision: number | undefined): ServiceGraph {
  const { generation } = graph.metadata;
  if (revision === generation) return graph;
  const history = revisionsOf(fleet, graph);
  const chosen = history.find((each) =>
    revision === undefined ? !same(each.spec, graph.spec) : revisionOf(each) === revision,
  );
  if (!chosen) throw noSuchRevision(graph, revision, [generation, ...history.map(revisionOf)]);
  return { ...withCauseOf(chosen, graph), spec: chosen.spec };
}

function noSuchRevision({ metadata }: AnyResource, revision: number | undefined, kept: readonly number[]): FleetError {
  const missing = revision === undefined ? "earlier revision" : `revision ${revision}`;
  const message = `${metadata.name} has no ${missing}; those that it keeps are: ${kept.toReversed().join(", ")}`;
  return new FleetError("not_found", message);
}

function withCauseOf<R extends Deployment | ServiceGraph>(revision: ReplicaSet | GraphRevision, resource: R): R {
  const { metadata } = resource;
  const { [CHANGE_CAUSE]: _, ...others } = metadata.annotations ?? {};
  const cause = revision.metadata.annotations?.[CHANGE_CAUSE];
  const annotations = cause ? { ...others, [CHANGE_CAUSE]: cause } : metadata.annotations && others;
  return { ...resource, metadata: { ...metadata, annotations } };
}
