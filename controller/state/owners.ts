import { type AnyResource, KIND_NAMES, type KindName, type ResourceOf } from "../../resources/kinds.ts";
import type { Resource } from "../../resources/resource.ts";
import { defineIndex, type Fleet, type Index } from "./fleet.ts";

const byOwner = Object.fromEntries(
  KIND_NAMES.map((kind) => [
    kind,
    defineIndex(kind, ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []),
  ]),
) as { [K in KindName]: Index<K> };

/** The resources of one kind that `owner` has made. */
export function childrenOf<K extends KindName>(fleet: Fleet, owner: Resource, kind: K): ResourceOf<K>[] {
  return fleet.lookup<K>(byOwner[kind], owner.metadata.uid);
}

/** Deletes a resource and all that it owns. */
export function deleteWithChildren(fleet: Fleet, resource: AnyResource): void {
  for (const kind of KIND_NAMES)
    for (const child of childrenOf(fleet, resource, kind)) deleteWithChildren(fleet, child);
  fleet.delete(resource);
}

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
