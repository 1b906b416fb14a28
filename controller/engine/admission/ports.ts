import { invalid, within } from "../../../base/fleet-error.ts";
import { LAST_PORT, NEEDED_MTU, SHIM_BYTES } from "../../../p4/fabric/constants.ts";
import type { Endpoint } from "../../../resources/endpoint.ts";
import type { Link } from "../../../resources/link.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { qualified } from "../../../resources/resource.ts";
import { endpointsAt, linksAt } from "../../state/indexes.ts";
import type { Admission, Context } from "./admission.ts";

export const admitEndpoint: Admission<"Endpoint"> = {
  check: (endpoint, context) => within(["spec", "port"], () => takePort(endpoint, endpoint.spec.port, context)),
};

export const admitLink: Admission<"Link"> = {
  merge(next, previous) {
    const hasSameEnds = previous?.spec.a === next.spec.a && previous.spec.b === next.spec.b;
    return { ...next, status: hasSameEnds ? { ...previous.status, discovered: undefined } : { phase: "Unknown" } };
  },

  check(link, context) {
    const { a, b, mtu = NEEDED_MTU } = link.spec;
    const targets = [a, b].map((end) => parseSwitchPort(end).target);
    if (targets[0] === targets[1])
      throw invalid(`both ends are on ${targets[0]}; a Link joins two targets`, ["spec", "b"]);
    for (const end of ["a", "b"] as const) within(["spec", end], () => takePort(link, link.spec[end], context));
    if (mtu < NEEDED_MTU && targets.every((name) => context.fleet.get("P4Target", name)?.status.mode !== "Dedicated")) {
      context.warn(
        `Link ${link.metadata.name} has an MTU of ${mtu}, and a full-size frame under NSH needs ${NEEDED_MTU}; ` +
          `raise it, or lower the hosts' MTU to ${mtu - SHIM_BYTES}`,
      );
    }
  },
};

/** Makes `owner` the one owner of a switch's port, or refuses it. */
function takePort(owner: Endpoint | Link, text: string, { fleet, warn }: Context): void {
  const { target: name, port } = parseSwitchPort(text);
  const target = fleet.get("P4Target", name);
  if (!target) warn(`there is no P4Target called ${name} yet, so ${owner.kind} ${owner.metadata.name} waits for it`);
  if (target?.status.mode === "Shared" && port > LAST_PORT) {
    throw invalid(`${name} has no port ${port}; a v1model switch's ports end at ${LAST_PORT}`);
  }
  if (port === target?.status.cpuPort) {
    throw invalid(`port ${port} is the CPU port of ${name}, which carries its probes; use another port`);
  }
  for (const other of [...fleet.lookup(endpointsAt, text), ...fleet.lookup(linksAt, text)]) {
    if (other.metadata.uid === owner.metadata.uid) continue;
    if (owner.kind === "Link" && other.kind === "Link" && other.status.discovered) fleet.delete(other);
    else
      throw invalid(`${other.kind} ${qualified(other.metadata)} is on port ${text}; use another port, or delete that`);
  }
}
