import { FleetError } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { label, referenceTo } from "../../../resources/resource.ts";

/**
 * Looks at the uid and generation that a manifest from `get` has. If the spec has been edited since, applying it undoes
 * that edit: this refuses it with `ifUnchanged`, and otherwise returns a warning. `written` is what the manifest made
 * of the `stored` resource. If their specs are the same nothing is undone, so a request that is sent twice passes.
 */
export function checkCopy(
  manifest: unknown,
  written: AnyResource,
  stored: AnyResource | undefined,
  ifUnchanged: boolean,
): string | undefined {
  if (stored && same(written.spec, stored.spec)) return undefined;
  const { uid, generation } = Object(Object(manifest).metadata);
  const name = label(referenceTo(written));
  const refuse = (what: string): FleetError =>
    new FleetError("failed_precondition", `${name} ${what}; get it again, and redo the edit`, ["metadata"]);
  if (!stored) {
    if (!ifUnchanged || uid === undefined) return undefined;
    const message = `${name} has been deleted since this copy was made; apply it without --if-unchanged to make it again`;
    throw new FleetError("failed_precondition", message, ["metadata"]);
  }
  const { changedBy, ...now } = stored.metadata;
  const by = changedBy ? `, last by ${changedBy}` : "";
  const what =
    uid !== undefined && uid !== now.uid
      ? `has been replaced since this copy was made${by}`
      : generation !== undefined && String(generation) !== String(now.generation)
        ? `has been edited since this copy was made (it is at generation ${now.generation}${by})`
        : undefined;
  if (what && ifUnchanged) throw refuse(what);
  if (what) return `${name} ${what}, and this stale copy overwrites that; --if-unchanged would refuse it`;
  return ifUnchanged && generation === undefined
    ? `the manifest of ${name} has no metadata.generation, so --if-unchanged cannot check it; start from the output of get`
    : undefined;
}
