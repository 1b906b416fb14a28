import { FleetError } from "../../base/fleet-error.ts";
import { type Cable, type CableEnd, formatEnd, type Topology } from "../../bmv2/lab/topology.ts";

/** The cables between two ends, in either order. An end is a host, a switch or `SWITCH:PORT`. */
export function findCables({ cables }: Topology, one: string, other: string): Cable[] {
  const is = (end: CableEnd, text: string): boolean => text === end.node || text === formatEnd(end);
  const found = cables.filter(({ a, b }) => (is(a, one) && is(b, other)) || (is(a, other) && is(b, one)));
  if (found.length > 0) return found;
  throw new FleetError("not_found", `no link joins ${one} and ${other}; \`p4fleet lab status\` lists the links`);
}
