import type { Assignment } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Steering } from "../fabric/steering.ts";

/** An Assignment without what has expired. No Assignment is an empty one. */
export function inForce(assignment: Assignment | undefined, nowMs: number): Steering {
  const { residents = [], rules = [], arrivals = [], endpointPorts = [] } = assignment ?? {};
  const isLive = ({ expiresAtMs }: { expiresAtMs: bigint }): boolean => expiresAtMs === 0n || expiresAtMs > nowMs;
  return { residents: residents.filter(isLive), rules: rules.filter(isLive), arrivals, endpointPorts };
}

/** When the next part expires, in ms since 1970. Infinity if none ever does. */
export function nextExpiryMs({ residents, rules }: Steering): number {
  return [...residents, ...rules].reduce(
    (soonest, { expiresAtMs }) => Math.min(soonest, Number(expiresAtMs) || soonest),
    Number.POSITIVE_INFINITY,
  );
}
