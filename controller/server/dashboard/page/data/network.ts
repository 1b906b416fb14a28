import { groupBy } from "../../../../../base/group-by.ts";
import { conditionOf } from "../../../../../resources/conditions.ts";
import type { Endpoint } from "../../../../../resources/endpoint.ts";
import type { Link } from "../../../../../resources/link.ts";
import type { NetworkFunction } from "../../../../../resources/network-function.ts";
import type { P4Target } from "../../../../../resources/p4-target.ts";
import { parseSwitchPort } from "../../../../../resources/port.ts";
import { parseBandwidth } from "../../../../../resources/quantity.ts";
import type { GraphPath } from "../../../../../resources/service-graph.ts";
import type { Rate, Rates } from "./rates.ts";
import type { Snapshot } from "./snapshot.ts";

/** A target. One that has no resource is known only from what sits on it or crosses it. */
export interface MapTarget {
  readonly name: string;
  readonly resource: P4Target | undefined;
  readonly functions: readonly NetworkFunction[];
  /** How many NFs of namespaces that are not shown sit on it. */
  readonly others: number;
  readonly endpoints: readonly Endpoint[];
}

/** One end of a link, and the traffic that leaves it. */
export interface End {
  readonly port: string;
  readonly target: string;
  bookedMbps: number;
  readonly measured: Rate | undefined;
  /** Set if its switches say that they cannot measure it. */
  readonly whyUnknown: string | undefined;
}

/** A link. One that has no resource is known only from the routes that cross it. */
export interface MapLink {
  readonly name: string;
  readonly resource: Link | undefined;
  readonly mbps: number | undefined;
  readonly ends: readonly [End, End];
}

export interface Network {
  readonly targets: ReadonlyMap<string, MapTarget>;
  readonly links: ReadonlyMap<string, MapLink>;
  /** Whether only the token's own share of the load is known. */
  readonly isPartial: boolean;
  /** The links of a graph's path, each with the target that the path leaves by it. */
  hopsOf(path: GraphPath): { link: MapLink; from: string }[];
}

export function networkOf(snapshot: Snapshot, rates: Rates | undefined): Network {
  const links = linksOf(snapshot, rates);
  const pairOf = (targets: readonly string[]): string => targets.toSorted().join(" ");
  const between = groupBy([...links.values()], ({ ends }) => pairOf(ends.map(({ target }) => target)));
  const hopsOf: Network["hopsOf"] = ({ targets, cables: names }) =>
    names.flatMap((name, at) => {
      const link = snapshot.Link ? links.get(name) : between.get(pairOf(targets.slice(at, at + 2)))?.[0];
      return link ? [{ link, from: targets[at] ?? "" }] : [];
    });
  for (const path of (snapshot.everywhere ?? snapshot).ServiceGraph?.flatMap(({ status }) => status.paths) ?? []) {
    for (const { link, from } of hopsOf(path)) {
      for (const end of link.ends) if (end.target === from || !path.oneWay) end.bookedMbps += path.mbps;
    }
  }
  return { targets: targetsOf(snapshot, links), links, isPartial: snapshot.isPartial ?? false, hopsOf };
}

function linksOf({ Link: resources, FlowRule: rules = [] }: Snapshot, rates: Rates | undefined): Map<string, MapLink> {
  const links = new Map<string, MapLink>();
  const end = (port: string): End => {
    const rate = rates?.get(port);
    const [measured, whyUnknown] = typeof rate === "string" ? [undefined, rate] : [rate, undefined];
    return { port, target: parseSwitchPort(port).target, bookedMbps: 0, measured, whyUnknown };
  };
  const add = (name: string, a: string, b: string, resource?: Link): void => {
    const mbps = resource && parseBandwidth(resource.spec.bandwidth);
    links.set(name, { name, resource, mbps, ends: [end(a), end(b)] });
  };
  for (const link of resources ?? []) add(link.metadata.name, link.spec.a, link.spec.b, link);
  for (const { from, legs } of resources ? [] : rules.flatMap(({ status }) => status.route?.branches ?? [])) {
    for (const { crossings } of legs) {
      for (const [at, hop] of crossings.entries()) {
        const [a = "", b = ""] = [`${crossings[at - 1]?.to ?? from.target}:${hop.out}`, `${hop.to}:${hop.in}`].sort();
        add(`${a} to ${b}`, a, b);
      }
    }
  }
  return links;
}

function targetsOf(snapshot: Snapshot, links: Network["links"]): Map<string, MapTarget> {
  const targets = new Map(snapshot.P4Target?.map((target) => [target.metadata.name, target]));
  const byTarget = (nfs: Snapshot["NetworkFunction"] = []) =>
    groupBy(nfs, ({ status }) => status.placement?.target ?? "");
  const [functions, all] = [byTarget(snapshot.NetworkFunction), byTarget(snapshot.everywhere?.NetworkFunction)];
  const endpoints = groupBy(snapshot.Endpoint ?? [], ({ spec }) => parseSwitchPort(spec.port).target);
  const linked = [...links.values()].flatMap(({ ends }) => ends.map(({ target }) => target));
  const names = [...targets.keys(), ...functions.keys(), ...endpoints.keys(), ...linked].filter(Boolean);
  return new Map(
    names.map((name) => {
      const own = functions.get(name) ?? [];
      const others = Math.max(0, (all.get(name)?.length ?? 0) - own.length);
      return [
        name,
        { name, resource: targets.get(name), functions: own, others, endpoints: endpoints.get(name) ?? [] },
      ];
    }),
  );
}

/** A link's busier direction, by each measure. `share` is the larger over its bandwidth, or 0 if that is unknown. */
export function loadOf({ ends, mbps }: MapLink): { bookedMbps: number; measuredMbps: number; share: number } {
  const bookedMbps = Math.max(...ends.map((end) => end.bookedMbps));
  const measuredMbps = Math.max(...ends.map((end) => end.measured?.mbps ?? 0));
  return { bookedMbps, measuredMbps, share: mbps ? Math.max(bookedMbps, measuredMbps) / mbps : 0 };
}

export function stateOf(target: P4Target): "Ready" | "Cordoned" | "Silent" | "Not ready" {
  const status = conditionOf(target, "Ready")?.status;
  if (status === "True") return target.spec.unschedulable ? "Cordoned" : "Ready";
  return status === "False" ? "Not ready" : "Silent";
}
