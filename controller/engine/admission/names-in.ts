import type { KindName } from "../../../resources/kinds.ts";
import type { Fleet } from "../../state/fleet.ts";

/** The names that a mistaken reference could have meant. It reads the whole kind, so it is for refusals only. */
export function namesIn(fleet: Fleet, kind: KindName, namespace: string | undefined): string[] {
  return fleet
    .list(kind)
    .flatMap(({ metadata }) => (metadata.namespace === namespace ? [metadata.name] : []))
    .sort();
}
