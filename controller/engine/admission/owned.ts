import { type FieldPath, invalid } from "../../../base/fleet-error.ts";
import type { AnyResource } from "../../../resources/kinds.ts";

/** Refuses a user's change to a resource that another has made. Quotas count such a resource only through its owner. */
export function refuseIfOwned({ kind, metadata }: AnyResource, remedy: string, path?: FieldPath): void {
  const [owner] = metadata.ownerReferences ?? [];
  if (owner) throw invalid(`${kind} ${metadata.name} belongs to ${owner.kind} ${owner.name}; ${remedy}`, path);
}
