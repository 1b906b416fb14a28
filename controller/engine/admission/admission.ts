import { type FieldPath, invalid } from "../../../base/fleet-error.ts";
import type { AnyResource, KindName, ResourceOf } from "../../../resources/kinds.ts";
import type { Fleet } from "../../state/fleet.ts";

export interface Context {
  /** The fleet has all of the request already, so resources that come together may refer to each other. */
  readonly fleet: Fleet;
  warn(message: string): void;
}

export interface EditContext extends Context {
  /** Adds to the results, and so to the audit log, a user's resource that the edit has changed besides those it names. */
  alsoChanged(resource: AnyResource): void;
}

/** What is particular to one kind when users write it. A refusal is a FleetError that points into the resource. */
export interface Admission<K extends KindName> {
  /** Carries over what the controller has decided, which the user's file does not know of. */
  merge?(next: ResourceOf<K>, previous: ResourceOf<K> | undefined): ResourceOf<K>;
  /** Checks the resource against the others. It may write to the fleet; a later refusal undoes that too. */
  check?(resource: ResourceOf<K>, context: Context, previous: ResourceOf<K> | undefined): void;
  /** Runs when all that the request deletes is gone. */
  checkDeletion?(resource: ResourceOf<K>, fleet: Fleet): void;
}

/** Refuses a user's change to a resource that another has made. Quotas count such a resource only through its owner. */
export function refuseIfOwned({ kind, metadata }: AnyResource, remedy: string, path?: FieldPath): void {
  const [owner] = metadata.ownerReferences ?? [];
  if (owner) throw invalid(`${kind} ${metadata.name} belongs to ${owner.kind} ${owner.name}; ${remedy}`, path);
}

/** The names that a mistaken reference could have meant. It reads the whole kind, so it is for refusals only. */
export function namesIn(fleet: Fleet, kind: KindName, namespace: string | undefined): string[] {
  return fleet
    .list(kind)
    .flatMap(({ metadata }) => (metadata.namespace === namespace ? [metadata.name] : []))
    .sort();
}
