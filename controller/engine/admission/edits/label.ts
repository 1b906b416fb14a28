import { FleetError } from "../../../../base/fleet-error.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { withLabels } from "../../../../resources/p4-target.ts";
import type { Labels } from "../../../../resources/resource.ts";
import type { Context } from "../admission.ts";
import { refuseIfOwned } from "../admission.ts";

/** On a target it changes the admin's labels, which win over the agent's. */
export function label(resource: AnyResource, edit: EditOf<"label">, { fleet, warn }: Context): void {
  refuseIfOwned(resource, "change the labels there");
  const { name, labels } = resource.metadata;
  const current = new Map(Object.entries(labels ?? {}));
  for (const [key, value] of Object.entries(edit.set)) {
    if (edit.overwrite || (current.get(key) ?? value) === value) continue;
    const message = `${name} has the label ${key}=${current.get(key)}; add --overwrite to change it`;
    throw new FleetError("already_exists", message);
  }
  for (const key of edit.remove) if (!current.has(key)) warn(`${name} has no label ${key}`);

  if (resource.kind !== "P4Target") {
    fleet.put({ ...resource, metadata: { ...resource.metadata, labels: edited(labels, edit) } });
    return;
  }
  const { adminLabels = {}, agentLabels = {} } = resource.status;
  for (const key of edit.remove.filter((each) => Object.hasOwn(agentLabels, each))) {
    if (Object.hasOwn(adminLabels, key)) warn(`${name} is back to its agent's label ${key}=${agentLabels[key]}`);
    else {
      const message = `the agent of ${name} sets the label ${key}; change its flags, or set another value with --overwrite`;
      throw new FleetError("failed_precondition", message);
    }
  }
  fleet.put(withLabels(resource, { adminLabels: edited(adminLabels, edit) }));
}

function edited(labels: Labels | undefined, { set, remove }: EditOf<"label">): Labels | undefined {
  const entries = Object.entries({ ...labels, ...set }).filter(([key]) => !remove.includes(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
