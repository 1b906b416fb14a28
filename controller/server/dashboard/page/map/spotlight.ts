import { parseNamedPort } from "../../../../../resources/port.ts";
import { qualified } from "../../../../../resources/resource.ts";
import type { Choice } from "../address.ts";
import type { Network } from "../data/network.ts";
import { named, type Snapshot } from "../data/snapshot.ts";

/** What the map brings forward for the user's choice. */
export interface Spotlight {
  readonly targets: ReadonlySet<string>;
  /** The links by name, each with the targets from which a path enters it. */
  readonly links: ReadonlyMap<string, readonly string[]>;
  /** NFs and Endpoints, as NAMESPACE/NAME. */
  readonly members: ReadonlySet<string>;
  /** Whether the rest fades, as it does around a path or a set of targets. */
  readonly dims: boolean;
}

export function spotlightOn(choice: Choice | undefined, snapshot: Snapshot, network: Network): Spotlight {
  const light = { targets: new Set<string>(), links: new Map<string, string[]>(), members: new Set<string>() };
  const { kind, name = "" } = choice ?? {};
  if (kind === "ServiceGraph") {
    const graph = named(snapshot.ServiceGraph, name);
    for (const path of graph?.status.paths ?? []) {
      for (const target of path.targets) light.targets.add(target);
      for (const { link, from } of network.hopsOf(path)) {
        light.links.set(link.name, [...(light.links.get(link.name) ?? []), from]);
      }
      for (const end of [path.from, path.to]) {
        light.members.add(qualified({ namespace: graph?.metadata.namespace, name: parseNamedPort(end).name }));
      }
    }
  } else if (kind === "NetworkFunction") {
    const target = named(snapshot.NetworkFunction, name)?.status.placement?.target;
    if (target) light.targets.add(target);
    light.members.add(name);
  } else if (kind === "Lease") {
    for (const { target } of named(snapshot.Lease, name)?.status.allocations ?? []) light.targets.add(target);
  } else if (kind === "Link") {
    for (const each of [name, ...(network.links.get(name)?.resource?.status.detour?.links ?? [])])
      light.links.set(each, []);
    for (const { target } of network.links.get(name)?.ends ?? []) light.targets.add(target);
  } else if (kind === "P4Target" && network.targets.has(name)) {
    light.targets.add(name);
  }
  return { ...light, dims: light.targets.size > 0 && (kind === "ServiceGraph" || kind === "Lease") };
}
