import { timesOf } from "../resources/lease.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import type { Fleet } from "../state/fleet.ts";
import { leaseOf } from "./holds.ts";

/** When an NF must stop because its lease ends, in ms since 1970. Undefined if it runs under none. */
export function leaseEndOf(fleet: Fleet, nf: NetworkFunction): number | undefined {
  const lease = leaseOf(fleet, nf);
  return lease && timesOf(lease).end;
}
