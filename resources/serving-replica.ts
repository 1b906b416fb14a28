import { failedPrecondition, invalid } from "../base/fleet-error.ts";
import { isTrue } from "./conditions.ts";
import { isRunning, type NetworkFunction, parseBuckets } from "./network-function.ts";

/**
 * The one replica that `deploy/NAME` stands for. With several, the refusal lists them. `wanted` is what the caller
 * is after, such as "registers".
 */
export function servingReplica(name: string, replicas: readonly NetworkFunction[], wanted: string): NetworkFunction {
  const serving = replicas.filter((nf) => isRunning(nf) && isTrue(nf, "Serving"));
  // Where buckets have owners, those have the state, even if they are being retired.
  const owners = serving.filter(({ status }) => parseBuckets(status.buckets) !== 0n);
  const candidates = owners.length > 0 ? owners : serving.filter(({ metadata }) => !metadata.deletionTimestamp);
  const [replica, ...others] = candidates;
  if (!replica) throw failedPrecondition(`${name} has no serving replica; "p4fleet describe deploy/${name}" says why`);
  if (others.length === 0) return replica;
  const names = candidates.map(({ metadata }) => metadata.name).join(", ");
  throw invalid(`${name} has ${candidates.length} serving replicas, each with its own ${wanted}; name one of ${names}`);
}
