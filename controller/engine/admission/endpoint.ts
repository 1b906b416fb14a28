import { within } from "../../../base/fleet-error.ts";
import type { Admission } from "./admission.ts";
import { claimPort } from "./switch-port.ts";

export const admitEndpoint: Admission<"Endpoint"> = {
  check: (endpoint, context) => within(["spec", "port"], () => claimPort(endpoint, endpoint.spec.port, context)),
};
