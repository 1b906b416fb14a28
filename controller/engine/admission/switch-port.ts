import { invalid } from "../../../base/fleet-error.ts";
import { LAST_PORT } from "../../../p4/fabric/constants.ts";
import type { Endpoint } from "../../../resources/endpoint.ts";
import type { Link } from "../../../resources/link.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { qualified } from "../../../resources/resource.ts";
import { endpointsAt, linksAt } from "../../state/indexes.ts";
import type { Context } from "./admission.ts";

/** Makes `owner` the one owner of a switch's port, or refuses it. */
export function claimPort(owner: Endpoint | Link, text: string, { fleet, warn }: Context): void {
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
