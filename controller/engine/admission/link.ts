import { invalid, within } from "../../../base/fleet-error.ts";
import { SHIM_BYTES } from "../../../p4/fabric/constants.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import type { Admission } from "./admission.ts";
import { claimPort } from "./switch-port.ts";

const NEEDED_MTU = 1500 + SHIM_BYTES;

export const admitLink: Admission<"Link"> = {
  merge(next, previous) {
    const isSameCable = previous?.spec.a === next.spec.a && previous.spec.b === next.spec.b;
    return { ...next, status: isSameCable ? { ...previous.status, discovered: undefined } : { phase: "Unknown" } };
  },

  check(link, context) {
    const { a, b, mtu = NEEDED_MTU } = link.spec;
    const targets = [a, b].map((end) => parseSwitchPort(end).target);
    if (targets[0] === targets[1])
      throw invalid(`both ends are on ${targets[0]}; a Link joins two targets`, ["spec", "b"]);
    for (const end of ["a", "b"] as const) within(["spec", end], () => claimPort(link, link.spec[end], context));
    if (mtu < NEEDED_MTU && targets.every((name) => context.fleet.get("P4Target", name)?.status.mode !== "Dedicated")) {
      context.warn(
        `Link ${link.metadata.name} has an MTU of ${mtu}, and a full-size frame under NSH needs ${NEEDED_MTU}; ` +
          `raise it, or lower the hosts' MTU to ${mtu - SHIM_BYTES}`,
      );
    }
  },
};
