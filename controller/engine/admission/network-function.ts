import { FleetError, invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { sharingEntries } from "../../../p4/entries/share.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { type NetworkFunction, specInForce } from "../../../resources/network-function.ts";
import { qualified } from "../../../resources/resource.ts";
import { entriesFor } from "../../state/entries.ts";
import { specsUsing } from "../../state/functions.ts";
import { programsUsing } from "../../state/retained-configs.ts";
import type { Admission } from "./admission.ts";
import { checkDriversOfConfig } from "./check-drivers.ts";
import { checkAnnotations, checkFunction } from "./check-function.ts";
import { retainEntries } from "./retain-config.ts";

export const admitNetworkFunction: Admission<"NetworkFunction"> = {
  /** An edit gives a Failed NF a fresh start. A portable one runs on as it is, until the scheduler has seen the edit. */
  merge(next, previous) {
    const kept = keepBinding(next, previous);
    if (!previous || same(kept.spec, previous.spec)) return kept;
    const { phase, portable, predecessor } = previous.status;
    if (phase !== "Failed") return portable ? withStatus(kept, { placedSpec: specInForce(previous) }) : kept;
    const pinned = next.spec.targetName ? true : undefined;
    return { ...next, status: { phase: "Pending", pinned, predecessor, conditions: [] } };
  },

  check(nf, context, previous) {
    const { metadata } = nf;
    if (context.fleet.get("NetworkFunctionDeployment", metadata.name, metadata.namespace)) {
      throw invalid(
        `there is a NetworkFunctionDeployment called ${metadata.name}, and a port's name must mean one thing; ` +
          "choose another name, or delete that",
        ["metadata", "name"],
      );
    }
    if (nf.status.phase === "Failed" && !metadata.ownerReferences) {
      context.warn(`${metadata.name} is Failed, and the same spec does not restart it; edit it, or delete it first`);
    }
    within(["metadata"], () => checkAnnotations(metadata.annotations));
    within(["spec"], () => checkFunction(metadata, askedOf(nf), context, previous && askedOf(previous)));
  },
};

/** The spec without the `targetName` that the scheduler wrote. */
const askedOf = ({ spec, status }: NetworkFunction): NetworkFunction["spec"] =>
  status.pinned ? spec : { ...spec, targetName: undefined };

/** A file with no `targetName`, or with the one that the scheduler wrote, leaves the NF where it is. */
function keepBinding(next: NetworkFunction, previous: NetworkFunction | undefined): NetworkFunction {
  const { targetName } = next.spec;
  const current = previous?.spec.targetName;
  if (targetName !== undefined) return targetName === current ? next : withStatus(next, { pinned: true });
  const kept = previous?.status.placement || !previous?.status.pinned ? current : undefined;
  return withStatus({ ...next, spec: { ...next.spec, targetName: kept } }, { pinned: undefined });
}

export const admitConfig: Admission<"NetworkFunctionConfig"> = {
  merge: (next, previous) => (previous ? { ...next, spec: sharingEntries(next.spec, previous.spec) } : next),

  check(config, context, previous) {
    const { fleet, warn } = context;
    const { name, namespace = "", ownerReferences } = config.metadata;
    const { registers } = config.spec;
    if (ownerReferences) return;
    const users = specsUsing(fleet, qualified({ name, namespace }));
    if (users.length === 0) warn(`no NF uses config ${name} yet, so it has not been checked against a program`);
    if (users.length > 0 && previous && registers?.length && !same(registers, previous.spec.registers)) {
      warn(
        `the registers of config ${name} are written only when an NF starts with no state; ` +
          'change those of a running NF with "p4fleet registers"',
      );
    }
    const programs = programsUsing(fleet, config);
    for (const [digest, user] of programs.wanted) {
      const entries = entriesFor(fleet, digest, namespace, name);
      if (!(entries instanceof FleetError)) continue;
      const whose =
        programs.wanted.size > 1 ? ` (in the program of ${user.kind} ${user.name}, which uses this config too)` : "";
      throw invalid(entries.message + whose, ["spec", ...entries.path]);
    }
    if (config.spec !== previous?.spec) checkDriversOfConfig(fleet, config);
    if (previous) retainEntries(config, previous, programs, context);
  },

  /** Without its entries a firewall would let everything through. */
  checkDeletion({ metadata }, fleet) {
    const [owner] = metadata.ownerReferences ?? [];
    if (owner && fleet.get("NetworkFunctionConfig", owner.name, metadata.namespace)) {
      const message = `config ${metadata.name} has the entries of NFs that run an earlier program, and goes when they have`;
      throw new FleetError("failed_precondition", `${message}; finish their rollout, or undo it`);
    }
    const [user] = specsUsing(fleet, qualified(metadata));
    if (!user) return;
    throw new FleetError(
      "failed_precondition",
      `${user.kind} ${user.name} uses config ${metadata.name}; delete that too, or remove its configRef first`,
    );
  },
};
