import { FleetError } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { CHANGE_CAUSE, DEFAULT_HISTORY_LIMIT, REVISION, revisionOf } from "../../../resources/deployment.ts";
import { type GraphRevision, graphRevision } from "../../../resources/graph-revision.ts";
import { ownedBy } from "../../../resources/resource.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { revisionsOf } from "../../state/graph-versions.ts";
import { childrenOf } from "../../state/owners.ts";
import type { Admission } from "./admission.ts";

/** Keeps the spec that an edit has replaced, for `rollout undo`, and to run until the new one can. */
export function recordRevision(fleet: Fleet, graph: ServiceGraph, previous: ServiceGraph): void {
  const { name, namespace, generation, annotations } = previous.metadata;
  if (generation === graph.metadata.generation) return;
  const { observedGeneration } = previous.status;
  const others = revisionsOf(fleet, graph).filter((each) => revisionOf(each) !== observedGeneration);
  const distinct = others.filter(({ spec }) => !same(spec, previous.spec) && !same(spec, graph.spec));
  const kept = distinct.slice(0, DEFAULT_HISTORY_LIMIT - 1);
  for (const each of others) if (!kept.includes(each)) fleet.delete(each);

  const cause = annotations?.[CHANGE_CAUSE];
  fleet.create<GraphRevision>({
    kind: "ServiceGraphRevision",
    metadata: {
      name: `${name}.${generation}`,
      namespace,
      annotations: { ...(cause && { [CHANGE_CAUSE]: cause }), [REVISION]: String(generation) },
      ownerReferences: ownedBy(graph),
    },
    spec: previous.spec,
    status: graphRevision.status,
  });
  if (observedGeneration === generation && !isOnSwitches(fleet, graph))
    fleet.put(withStatus(graph, { observedGeneration: undefined }));
}

/** A graph that is on no switch has nothing to keep running, and its edit is placed whole, like a new graph. */
function isOnSwitches(fleet: Fleet, graph: ServiceGraph): boolean {
  const replicas = childrenOf(fleet, graph, "NetworkFunctionDeployment").flatMap((each) => replicasOf(fleet, each));
  return (
    replicas.some(({ status }) => status.placement) ||
    childrenOf(fleet, graph, "FlowRule").some(({ status }) => status.phase === "Active")
  );
}

export const admitGraphRevision: Admission<"ServiceGraphRevision"> = {
  checkDeletion(revision, fleet) {
    const { namespace, ownerReferences: [owner] = [] } = revision.metadata;
    const graph = owner && fleet.get("ServiceGraph", owner.name, namespace);
    if (graph?.status.observedGeneration !== revisionOf(revision)) return;
    const message = `graph ${graph.metadata.name} still runs this revision; correct the graph, or undo its edit`;
    throw new FleetError("failed_precondition", message);
  },
};
