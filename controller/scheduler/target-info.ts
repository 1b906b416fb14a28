import { cached } from "../../base/cached.ts";
import { MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { CARRY_FEATURE, TRUNCATE_FEATURE } from "../../p4/registers/limits.ts";
import { isTrue } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { P4Target } from "../../resources/p4-target.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { COMMON_RESOURCES, type NfInfo, type Snapshot, type TargetInfo } from "./framework.ts";
import { hasState, wantsStateKept } from "./nf-state.ts";

const IDLE = { cpu: 0, memory: 0, diskIO: 0 };

type Facts = Omit<TargetInfo, "requested" | "free" | "commonFree" | "load" | "residents" | "keepsState">;

const known = new WeakMap<P4Target, Facts>();

/** What a P4Target says of itself. The answer is cached, since each change of a resident asks again. */
export function factsOf(target: P4Target): Facts {
  const facts = known.get(target) ?? readFacts(target);
  known.set(target, facts);
  return facts;
}

function readFacts(target: P4Target): Facts {
  const { metadata, spec, status } = target;
  const { arch, mode } = status;
  return {
    name: metadata.name,
    labels: { ...(arch && { arch }), ...(mode && { mode }), ...metadata.labels },
    aggregate: metadata.labels?.aggregate,
    arch,
    driver: status.switch?.driver,
    mode,
    isReady: isTrue(target, "Ready"),
    carriesRegisters: status.features?.includes(CARRY_FEATURE) ?? false,
    linksTruncate: status.features?.includes(TRUNCATE_FEATURE) ?? false,
    isCordoned: spec.unschedulable ?? false,
    taints: spec.taints ?? [],
    usage: status.usage ?? IDLE,
    allocatable: new Map(Object.entries(status.allocatable ?? {}).map(([key, each]) => [key, parseQuantity(each)])),
  };
}

/** A target as it would be with just these NFs on it. */
export function targetWith(facts: Facts, residents: readonly NfInfo[]): TargetInfo {
  const requested = new Map<string, number>();
  for (const { needs } of residents) {
    for (const [key, amount] of needs) requested.set(key, (requested.get(key) ?? 0) + amount);
  }
  const { allocatable } = facts;
  const slots = Math.min(allocatable.get("slots") ?? MAX_SLOTS, facts.mode === "Dedicated" ? 1 : MAX_SLOTS);
  const free = new Map<string, number>();
  const loads: number[] = [];
  for (const [key, limit] of allocatable.size > 0 ? allocatable : new Map([["slots", slots]])) {
    const amount = requested.get(key) ?? 0;
    free.set(key, limit - amount);
    if (limit > 0) loads.push(amount / limit);
  }
  free.set("slots", slots - (requested.get("slots") ?? 0));
  return {
    ...facts,
    requested,
    free,
    commonFree: COMMON_RESOURCES.map((key) => free.get(key) ?? Infinity),
    load: loads.reduce((sum, load) => sum + load, 0) / (loads.length || 1),
    residents,
    keepsState: residents.some(
      (each) => hasState(each) && !each.resource.status.portable && wantsStateKept(each.resource),
    ),
  };
}

/** A snapshot as it would be with one more NF on one of its targets. */
export const withResident = (snapshot: Snapshot, target: TargetInfo, nfInfo: NfInfo): Snapshot => ({
  ...snapshot,
  targets: snapshot.targets.map((each) => (each === target ? targetWith(target, [...target.residents, nfInfo]) : each)),
});

/** A snapshot as it would be without some NFs. */
export function withoutResidents(snapshot: Snapshot, gone: readonly NetworkFunction[]): Snapshot {
  const uids = new Set(gone.map(({ metadata }) => metadata.uid));
  const targets = snapshot.targets.map((target) => {
    const staying = target.residents.filter(({ resource }) => !uids.has(resource.metadata.uid));
    return staying.length < target.residents.length ? targetWith(target, staying) : target;
  });
  return { ...snapshot, targets };
}

export const emptied = cached((target: TargetInfo): TargetInfo => ({ ...targetWith(target, []), isEmptied: true }));

/** Requested over allocatable, summed over some targets. Those that set no limit on the resource do not count. */
export function loadOf(targets: readonly TargetInfo[], key: string): number {
  let [requested, allocatable] = [0, 0];
  for (const target of targets) {
    const limit = target.allocatable.get(key) ?? (key === "slots" ? MAX_SLOTS : 0);
    if (limit > 0) requested += target.requested.get(key) ?? 0;
    allocatable += limit;
  }
  return allocatable > 0 ? requested / allocatable : 0;
}
