import { chain, deployment, endpoint, link, manifest, rule } from "./manifests.ts";

/* Workloads of any size, for showing that ten times as much costs about ten times as much. */

const times = <T>(count: number, make: (at: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));

/** Targets t0, t1 and so on, each linked to t0. Endpoint h1 is on t0, and h2 on t1. */
export const star = (targets: number): object[] => [
  endpoint("h1", "t0:1"),
  endpoint("h2", "t1:1"),
  ...times(targets - 1, (at) => link(`l${at}`, `t0:${at + 2}`, `t${at + 1}:2`)),
];

export const rulesOnOnePort = (count: number): object[] =>
  times(count, (at) => rule(`r${at}`, "h1", "h2", { protocol: 6, tpDst: at + 1 }));

export const replicas = (count: number): object[] => [deployment("many", count)];

export const replicasInChain = (count: number): object[] => [...replicas(count), ...chain("h1", "many", "h2")];

function lease(at: number, hour: number): object {
  const timeOf = (hours: number): string => new Date(Date.UTC(2100, 0, 1, hours)).toISOString();
  const reservations = [{ id: `r${at}`, resourceType: "virtual_instance", amount: 1 }];
  return manifest("Lease", `l${at}`, { start: timeOf(hour), end: timeOf(hour + 3), reservations });
}

/** Each overlaps the next two, so they all go to one target. */
export const leasesInTurn = (count: number): object[] => times(count, (at) => lease(at, at));

export const leasesAtOnce = (count: number): object[] => times(count, (at) => lease(at, 0));
