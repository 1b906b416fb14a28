import type { AnyResource, KindName } from "../../resources/kinds.ts";
import type { Fleet } from "../state/fleet.ts";

/** A resource, then its owner, and so on up to the one that a user wrote. The reads are not tracked. */
export function lineageOf(fleet: Fleet, resource: AnyResource): AnyResource[] {
  const [reference] = resource.metadata.ownerReferences ?? [];
  const owner =
    reference &&
    fleet.tracker.track(undefined, () =>
      fleet.get(reference.kind as KindName, reference.name, resource.metadata.namespace),
    );
  return owner ? [resource, ...lineageOf(fleet, owner)] : [resource];
}
