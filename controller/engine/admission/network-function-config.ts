import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { qualified } from "../../../resources/resource.ts";
import { entriesFor } from "../../state/entries.ts";
import { specsUsing } from "../../state/functions.ts";
import type { Admission } from "./admission.ts";

export const admitConfig: Admission<"NetworkFunctionConfig"> = {
  check({ metadata: { name, namespace = "" } }, { fleet, warn }) {
    const users = specsUsing(fleet, qualified({ name, namespace }));
    if (users.length === 0) warn(`no NF uses config ${name} yet, so it has not been checked against a program`);
    for (const { spec } of users) {
      const digest = programDigest(() => fleet.programs.resolve(spec.p4File).digest);
      const entries = digest && entriesFor(fleet, digest, namespace, name);
      if (entries instanceof FleetError) throw invalid(entries.message, ["spec", ...entries.path]);
    }
  },

  /** Without its entries a firewall would let everything through. */
  checkDeletion({ metadata }, fleet) {
    const [user] = specsUsing(fleet, qualified(metadata));
    if (!user) return;
    throw new FleetError(
      "failed_precondition",
      `${user.kind} ${user.name} uses config ${metadata.name}; delete that too, or remove its configRef first`,
    );
  },
};

/** A bad program is refused where it is named, and not here. */
function programDigest(resolve: () => string): string | undefined {
  try {
    return resolve();
  } catch (error) {
    if (error instanceof FleetError) return undefined;
    throw error;
  }
}
