import { within } from "../../../base/fleet-error.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { notFound, type Reference, referenceTo } from "../../../resources/resource.ts";
import { promoteFor } from "../../reconcilers/standbys/promote.ts";
import type { Fleet } from "../../state/fleet.ts";
import { deleteWithChildren } from "../../state/owners.ts";
import { standbysFor } from "../../state/standbys.ts";
import { admissionOf } from "./admissions.ts";

/** Deletes all of the resources and what they own, or none. Returns those that were there. */
export function remove(fleet: Fleet, references: readonly Reference<KindName>[], ignoreNotFound: boolean): Reference[] {
  return fleet.transact(() => {
    const found = references.flatMap((reference, at) =>
      within([at], () => {
        const resource = fleet.get(reference.kind, reference.name, reference.namespace);
        if (!resource && !ignoreNotFound) throw notFound(reference);
        return resource ? [{ resource, at }] : [];
      }),
    );
    // A standby that is deleted in the same call is gone before it could be promoted.
    const replicas = found.flatMap(({ resource }) =>
      resource.kind === "NetworkFunction" && standbysFor(fleet, resource).length > 0 ? resource : [],
    );
    for (const { resource } of found)
      if (!replicas.some((each) => each === resource)) deleteWithChildren(fleet, resource);
    for (const nf of replicas) if (!promoteFor(fleet, nf, "it was deleted")) fleet.delete(nf);
    for (const { resource, at } of found)
      within([at], () => admissionOf(resource.kind).checkDeletion?.(resource, fleet));
    return found.map(({ resource }) => referenceTo(resource));
  });
}
