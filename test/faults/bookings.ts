import { follow } from "../../client/follow.ts";
import type { ResourceOf } from "../../resources/kinds.ts";
import { CAPACITY, type Cluster } from "./cluster.ts";
import { SWITCHES } from "./wiring.ts";

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

export function overbookedTargets(nfs: readonly ResourceOf<"NetworkFunction">[]): string[] {
  return SWITCHES.flatMap((target) => {
    const residents = nfs.filter(({ status }) => status.placement?.target === target);
    const slots = new Set(residents.map(({ status }) => status.placement?.slot));
    const cpu = sum(residents.map(({ spec }) => Number(spec.resources?.requests?.cpu ?? 0)));
    const fits = slots.size === residents.length && slots.size <= CAPACITY.slots && cpu <= CAPACITY.cpu;
    return fits ? [] : `${target} has ${residents.length} NFs in ${slots.size} slots, with ${cpu} CPUs`;
  });
}

export function overbookedCables(graphs: readonly ResourceOf<"ServiceGraph">[]): string[] {
  const paths = graphs.flatMap(({ status }) => status.paths);
  return [...new Set(paths.flatMap(({ cables }) => cables))].flatMap((cable) => {
    const mbps = sum(paths.filter(({ cables }) => cables.includes(cable)).map((path) => path.mbps));
    return mbps <= CAPACITY.cableMbps ? [] : `cable ${cable} is booked for ${mbps} Mbps`;
  });
}

/** Checks every state that a watcher is shown, for as long as the cluster lives. */
export function watchBookings({ client, journal }: Cluster): void {
  async function watch<K extends "NetworkFunction" | "ServiceGraph">(
    kind: K,
    check: (all: ResourceOf<K>[]) => string[],
  ): Promise<void> {
    for await (const { resources } of follow(client, { kind }, new AbortController().signal)) {
      for (const excess of check([...resources.values()] as ResourceOf<K>[])) journal.violate(`overbooked: ${excess}`);
    }
  }
  Promise.all([watch("NetworkFunction", overbookedTargets), watch("ServiceGraph", overbookedCables)]).catch((error) =>
    journal.violate(`a watch failed: ${error}`),
  );
}
