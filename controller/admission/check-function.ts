import { LAST_PORT } from "../../p4/fabric/layout.ts";
import { FleetError, invalid, within } from "../../p4/fleet-error.ts";
import type { NetworkFunctionSpec } from "../resources/network-function.ts";
import type { Metadata } from "../resources/resource.ts";
import { entriesFor } from "../state/entries.ts";
import type { Context } from "./admission.ts";

/** Checks the spec of an NF, or of a template for NFs. A refusal points into the spec. */
export function checkFunction(
  { name, namespace = "" }: Pick<Metadata, "name" | "namespace">,
  spec: NetworkFunctionSpec,
  { fleet, warn }: Context,
): void {
  const program = within(["p4File"], () => fleet.programs.resolve(spec.p4File));
  if (spec.p4Info !== undefined) throw invalid(`${spec.p4File} has its P4Info already; remove this`, ["p4Info"]);
  if (program.obstacles.length > 0) {
    warn(`${name} needs a Dedicated target, because ${program.obstacles.join(", and ")}`);
  } else {
    for (const [port, number] of Object.entries(spec.ports)) {
      if (number > LAST_PORT) throw invalid(`v1model's ports end at ${LAST_PORT}; use a lower number`, ["ports", port]);
    }
  }

  if (!spec.configRef) return;
  const config = spec.configRef.name;
  const entries = entriesFor(fleet, program.digest, namespace, config);
  if (!entries) warn(`there is no NetworkFunctionConfig called ${config} yet, so ${name} waits for it`);
  if (entries instanceof FleetError) {
    throw invalid(`config ${config} does not fit ${spec.p4File}: at ${entries.path.join(".")}, ${entries.message}`, [
      "configRef",
    ]);
  }
}
