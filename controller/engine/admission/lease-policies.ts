import { FleetError, invalid, within } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { LEASE_EVENTS } from "../../../resources/lease.ts";
import { PLAIN_ACTIONS } from "../../../resources/reservation-policy.ts";
import { qualified } from "../../../resources/resource.ts";
import type { ScalingPolicy } from "../../../resources/scaling-policy.ts";
import { reservationPoliciesIn } from "../../reconcilers/leases/actions.ts";
import { policiesScaling } from "../../reconcilers/leases/scaling.ts";
import type { Fleet } from "../../state/fleet.ts";
import { type Admission, namesIn } from "./admission.ts";

export const admitReservationPolicy: Admission<"ReservationPolicy"> = {
  check({ metadata: { name, namespace }, spec }, { fleet, warn }) {
    if (!fleet.get("Lease", spec.lease, namespace)) {
      const known = namesIn(fleet, "Lease", namespace);
      const remedy = known.length > 0 ? suggest(spec.lease, known) : "apply it first, or together with this";
      throw invalid(`there is no Lease called ${spec.lease}; ${remedy}`, ["spec", "lease"]);
    }
    for (const field of LEASE_EVENTS.map((event) => `${event}Actions` as const)) {
      for (const [at, action] of spec[field].entries()) {
        if (PLAIN_ACTIONS.includes(action) || fleet.get("ScalingPolicy", action, namespace)) continue;
        const known = [...namesIn(fleet, "ScalingPolicy", namespace), ...PLAIN_ACTIONS];
        throw invalid(`there is no ScalingPolicy called ${action}; ${suggest(action, known)}`, ["spec", field, at]);
      }
    }
    const undone = [...PLAIN_ACTIONS, ...spec.beforeEndActions, ...spec.endActions];
    for (const action of spec.startActions.filter((each) => !undone.includes(each))) {
      warn(`${name} scales ${action} out and never in; add it to beforeEndActions or endActions`);
    }
  },
};

export const admitScalingPolicy: Admission<"ScalingPolicy"> = {
  check(policy, { fleet }) {
    const { name } = policy.metadata;
    if (PLAIN_ACTIONS.includes(name)) {
      throw invalid(`${name} is an action of every ReservationPolicy; choose another name`, ["metadata", "name"]);
    }
    for (const [at, target] of policy.spec.targets.entries()) {
      within(["spec", "targets", at], () => checkTarget(fleet, policy, target));
    }
  },

  checkDeletion({ metadata: { name, namespace = "" } }, fleet) {
    const user = fleet
      .lookup(reservationPoliciesIn, namespace)
      .find(({ spec }) => LEASE_EVENTS.some((event) => spec[`${event}Actions`].includes(name)));
    if (!user) return;
    throw new FleetError(
      "failed_precondition",
      `ReservationPolicy ${user.metadata.name} uses ScalingPolicy ${name}; delete that too, or remove the action first`,
    );
  },
};

function checkTarget(fleet: Fleet, policy: ScalingPolicy, name: string): void {
  const { namespace, uid } = policy.metadata;
  const deployment = fleet.get("NetworkFunctionDeployment", name, namespace);
  if (!deployment) {
    const known = namesIn(fleet, "NetworkFunctionDeployment", namespace);
    throw invalid(`there is no NetworkFunctionDeployment called ${name}; ${suggest(name, known)}`);
  }
  const [owner] = deployment.metadata.ownerReferences ?? [];
  if (owner) throw invalid(`${name} belongs to ${owner.kind} ${owner.name}; set its replicas there`);
  const rival = fleet.lookup(policiesScaling, qualified({ name, namespace })).find((each) => each.metadata.uid !== uid);
  if (rival) throw invalid(`ScalingPolicy ${rival.metadata.name} scales ${name} already; keep it in one of the two`);
  checkScalable(deployment, policy);
}

export function checkScalable({ metadata, spec }: Deployment, policy: ScalingPolicy): void {
  if (!spec.template.spec.rewrites || policy.spec.maxInstances <= 1) return;
  throw invalid(
    `${metadata.name} rewrites addresses or ports, which allows one replica only; ` +
      `lower maxInstances of ScalingPolicy ${policy.metadata.name} to 1`,
  );
}
