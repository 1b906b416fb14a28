import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import type { KindName } from "../../../resources/kinds.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { notFound, type Reference } from "../../../resources/resource.ts";
import { servingReplica } from "../../../resources/serving-replica.ts";
import { namesIn } from "../../engine/admission/admission.ts";
import { isOwner } from "../../state/buckets.ts";
import type { Fleet } from "../../state/fleet.ts";
import { predecessorOf, replicasOf } from "../../state/functions.ts";

/**
 * The NF that has the state which a caller names: during a move that may be a predecessor, and for a Deployment it is
 * the one serving replica. An NF and a Deployment never share a name, so a Deployment is found by its bare name too.
 * `wanted` is what the caller is after, such as "registers".
 */
export function functionOf(fleet: Fleet, reference: Reference<KindName>, wanted: string): NetworkFunction {
  const { kind, name, namespace } = reference;
  if (kind !== "NetworkFunction" && kind !== "NetworkFunctionDeployment")
    throw invalid(`a ${kind} has no ${wanted}; name an NF, or a Deployment as deploy/NAME`);
  const nf = kind === "NetworkFunction" ? fleet.get(kind, name, namespace) : undefined;
  const predecessor = nf && predecessorOf(fleet, nf);
  if (nf) return predecessor && isOwner(predecessor) ? predecessor : nf;
  const deployment = fleet.get("NetworkFunctionDeployment", name, namespace);
  if (deployment) return servingReplica(name, replicasOf(fleet, deployment), wanted);
  const remedy = suggest(name.slice(0, 253), namesIn(fleet, kind, namespace));
  throw new FleetError("not_found", `${notFound(reference).message}; ${remedy}`);
}
