import {
  fails,
  isCurrentlyTrue,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
} from "../../../resources/conditions.ts";
import type { Endpoint } from "../../../resources/endpoint.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import type { Fleet } from "../../state/fleet.ts";
import { liveMode, whyPortIsDown } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";

/** An Endpoint is Ready when its switch takes plain frames on its port, and that port is not known to be down. */
export const observeEndpoint: Reconciler<"Endpoint"> = {
  kind: "Endpoint",
  reconcile(endpoint, fleet, switches) {
    fleet.put(withCondition(endpoint, "Ready", readiness(endpoint, fleet, switches), fleet.now));
  },
};

function readiness(endpoint: Endpoint, fleet: Fleet, switches: Switches): Verdict {
  const { target, port } = parseSwitchPort(endpoint.spec.port);
  if (!liveMode(fleet, target)) return fails("NoTarget", `${target} has no agent yet, or its switch is lost`);
  const fault = whyPortIsDown(fleet, { target, port });
  if (fault) return fault;
  const isApplied =
    isCurrentlyTrue(endpoint, "Ready") || switches.hasApplied(target, endpoint.metadata.resourceVersion);
  return isApplied ? MET : fails(PROGRESSING, `waiting for the agent of ${target}`);
}
