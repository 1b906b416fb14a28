import type { KindName, ResourceOf } from "../../resources/kinds.ts";
import type { Fleet } from "../state/fleet.ts";

/** What the switches are known to have. Reads of it are tracked like reads of the fleet. */
export interface Switches {
  /** How long packets may still be on a path after the last one was sent along it. */
  readonly drainMs: number;
  /** Whether a target has carried out all that was stored up to `revision`. */
  hasApplied(target: string, revision: number): boolean;
  /** What the target last said of an NF. Undefined if nothing. */
  resident(target: string, uid: string): { readonly loaded: boolean; readonly error: string } | undefined;
}

/** For `plan` and dry runs: switches that do at once whatever they are asked. */
export const OBEDIENT_SWITCHES: Switches = {
  drainMs: 0,
  hasApplied: () => true,
  resident: () => ({ loaded: true, error: "" }),
};

/**
 * Moves one resource a step towards what it should be, by writing to the fleet. It does no I/O and keeps
 * no state. It runs again whenever anything that it read changes, its own writes included.
 */
export interface Reconciler<K extends KindName = KindName> {
  readonly kind: K;
  reconcile(resource: ResourceOf<K>, fleet: Fleet, switches: Switches): void;
}
