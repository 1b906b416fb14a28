import { conditionOf, SCHEDULED } from "../../../resources/conditions.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { isEditUnschedulable, type NetworkFunction } from "../../../resources/network-function.ts";
import { DEFAULT_NAMESPACE } from "../../../resources/resource.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import { ROUTED } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { lineageOf } from "../../state/owners.ts";
import type { RoomMade } from "./planned-moves.ts";

export interface Placed {
  readonly namespace: string;
  /** The name that the user wrote: an NF, a Deployment, or GRAPH/FUNCTION. */
  readonly workload: string;
  readonly name: string;
  readonly target: string;
  readonly standby?: true | undefined;
}

/** What `plan -o json` prints. */
export interface Plan {
  readonly placements: readonly Placed[];
  /** One for each NF that has no target for its spec, and for each placed graph that lacks a path. */
  readonly pending: readonly { readonly namespace: string; readonly workload: string; readonly reason: string }[];
  /** The moves and evictions that make room. Unset if there are none. */
  readonly roomMade?: readonly RoomMade[] | undefined;
  /** The graphs that are placed. */
  readonly graphs: readonly {
    readonly namespace: string;
    readonly name: string;
    readonly cost: number;
    readonly optimal: boolean;
    readonly solveMs: number;
    readonly paths: readonly { link: number; from: string; to: string; targets: readonly string[] }[];
  }[];
}

/** Where some NFs and graphs of a settled fleet stand, in the order in which they were submitted. */
export function outcomeOf(fleet: Fleet, nfs: readonly NetworkFunction[], graphs: readonly ServiceGraph[]): Plan {
  const kept = inOrder(fleet, nfs).filter(({ metadata }) => !metadata.deletionTimestamp);
  const placedGraphs = inOrder(fleet, graphs).filter(({ status }) => status.cost !== undefined);
  const unplaced = kept.flatMap((nf) => {
    const cause = (conditionOf(nf, SCHEDULED) ?? conditionOf(nf, "Ready"))?.message ?? "it has no target";
    const reason = nf.status.standby ? `its standby has no other target to go to: ${cause}` : cause;
    return nf.status.placement && !isEditUnschedulable(nf)
      ? []
      : [{ namespace: namespaceOf(nf), workload: workloadOf(fleet, nf), reason }];
  });
  const unrouted = placedGraphs.flatMap((graph) => {
    const { status, message: reason = "" } = conditionOf(graph, ROUTED) ?? {};
    return status === "False" ? [{ namespace: namespaceOf(graph), workload: graph.metadata.name, reason }] : [];
  });
  return {
    placements: placementsOf(
      fleet,
      kept.filter((nf) => !isEditUnschedulable(nf)),
    ),
    pending: [...unplaced, ...unrouted],
    graphs: placedGraphs.map((graph) => {
      const { cost = 0, optimal = false, solveMs = 0 } = graph.status;
      const paths = graph.status.paths.map(({ link, from, to, targets }) => ({ link, from, to, targets }));
      return { namespace: namespaceOf(graph), name: graph.metadata.name, cost, optimal, solveMs, paths };
    }),
  };
}

export function placementsOf(fleet: Fleet, nfs: readonly NetworkFunction[]): Placed[] {
  return nfs.flatMap((nf) => {
    const target = nf.status.placement?.target;
    if (!target) return [];
    const placed = { namespace: namespaceOf(nf), workload: workloadOf(fleet, nf), name: nf.metadata.name, target };
    return nf.status.standby ? { ...placed, standby: true } : placed;
  });
}

export const namespaceOf = ({ metadata }: AnyResource): string => metadata.namespace ?? DEFAULT_NAMESPACE;

function workloadOf(fleet: Fleet, nf: NetworkFunction): string {
  const [own, replicaSet, deployment, graph] = lineageOf(fleet, nf).map(({ metadata }) => metadata.name);
  if (graph && deployment) return `${graph}/${deployment.slice(graph.length + 1)}`;
  return deployment ?? replicaSet ?? own ?? nf.metadata.name;
}

function inOrder<R extends AnyResource>(fleet: Fleet, resources: readonly R[]): R[] {
  return resources
    .map((resource) => ({ resource, submitted: lineageOf(fleet, resource).at(-1)?.metadata.creationVersion ?? 0 }))
    .sort(
      (a, b) => a.submitted - b.submitted || a.resource.metadata.creationVersion - b.resource.metadata.creationVersion,
    )
    .map(({ resource }) => resource);
}
