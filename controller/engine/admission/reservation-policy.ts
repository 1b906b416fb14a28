import { invalid } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import { LEASE_EVENTS } from "../../../resources/lease.ts";
import { PLAIN_ACTIONS } from "../../../resources/reservation-policy.ts";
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
