import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { same } from "../../../../base/same.ts";
import { CHANGE_CAUSE, revisionOf } from "../../../../resources/deployment.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { historyOf } from "../../../reconcilers/workloads/revisions.ts";
import type { Context } from "../admission.ts";
import { apply } from "../apply.ts";

/** Gives a Deployment the template of an earlier revision, which is admitted again like any other. */
export function undo(resource: AnyResource, { revision }: EditOf<"undo">, { fleet, warn }: Context): void {
  if (resource.kind !== "NetworkFunctionDeployment") {
    throw invalid(`a ${resource.kind} has no revisions; name a Deployment`);
  }
  const { metadata, spec } = resource;
  const history = historyOf(fleet, resource);
  const chosen = history.find((set) =>
    revision === undefined ? !same(set.spec.template, spec.template) : revisionOf(set) === revision,
  );
  if (!chosen) {
    const kept = history.map(revisionOf).reverse().join(", ");
    const missing = revision === undefined ? "earlier revision" : `revision ${revision}`;
    throw new FleetError("not_found", `${metadata.name} has no ${missing}; those that it keeps are: ${kept}`);
  }

  const { [CHANGE_CAUSE]: _, ...others } = metadata.annotations ?? {};
  const cause = chosen.metadata.annotations?.[CHANGE_CAUSE];
  const annotations = cause ? { ...others, [CHANGE_CAUSE]: cause } : metadata.annotations && others;
  const manifest = {
    ...resource,
    metadata: { ...metadata, annotations },
    spec: { ...spec, selector: chosen.spec.selector, template: chosen.spec.template },
  };
  for (const warning of apply(fleet, [manifest]).warnings) warn(warning);
}
