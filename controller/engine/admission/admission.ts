import type { KindName, ResourceOf } from "../../../resources/kinds.ts";
import type { Fleet } from "../../state/fleet.ts";

export interface Context {
  /** Holds all of the request already, so resources that come together may refer to each other. */
  readonly fleet: Fleet;
  warn(message: string): void;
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
