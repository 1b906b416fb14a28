import { policiesScaling } from "../leases/scaling.ts";
import { type AnyResource, KIND_NAMES, KINDS } from "../resources/kinds.ts";
import { timesOf } from "../resources/lease.ts";
import type { NetworkFunctionSpec } from "../resources/network-function.ts";
import { parseQuantity } from "../resources/quantity.ts";
import { wantedReplicas } from "../resources/replica-set.ts";
import { qualified } from "../resources/resource.ts";
import type { QuotaKey } from "../resources/resource-quota.ts";
import { defineIndex, type Fleet } from "../state/fleet.ts";

export type Usage = Record<QuotaKey, number>;

/** What the controller makes is counted through what it was made from. */
const written = KIND_NAMES.filter((kind) => KINDS[kind].namespaced && KINDS[kind].spec && kind !== "ResourceQuota").map(
  (kind) => defineIndex(kind, ({ metadata }) => (metadata.ownerReferences ? [] : [metadata.namespace ?? ""])),
);

/** The most that a namespace's resources can come to, apart from the surge of a rollout. */
export function usageOf(fleet: Fleet, namespace: string): Usage {
  const usage: Usage = {
    slots: 0,
    tableEntries: 0,
    registerBits: 0,
    cpu: 0,
    memory: 0,
    flowRules: 0,
    objects: 0,
    programBytes: 0,
    leasedTargets: 0,
    leasedSlots: 0,
  };
  const programs = new Map<string, number>();
  for (const resource of written.flatMap((index) => fleet.lookup(index, namespace))) {
    usage.objects++;
    for (const [spec, replicas] of functionsOf(fleet, resource)) {
      const program = fleet.programs.resolve(spec.p4File);
      const { cpu = 0, memory = 0, slots = 0, tableEntries = 0, registerBits = 0 } = spec.resources?.requests ?? {};
      programs.set(program.digest, program.packed.length);
      usage.slots += replicas * (1 + parseQuantity(slots));
      usage.tableEntries += replicas * (program.tableEntries + parseQuantity(tableEntries));
      usage.registerBits += replicas * (program.registerBits + parseQuantity(registerBits));
      usage.cpu += replicas * parseQuantity(cpu);
      usage.memory += replicas * parseQuantity(memory);
    }
    if (resource.kind === "FlowRule") usage.flowRules++;
    if (resource.kind === "ServiceGraph")
      usage.flowRules += resource.spec.links?.length ?? (resource.spec.chain?.length ?? 1) - 1;
    if (resource.kind !== "Lease" || fleet.hasReached(timesOf(resource).end)) continue;
    for (const each of resource.spec.reservations) {
      if (each.resourceType === "physical_host") usage.leasedTargets += each.max ?? each.min;
      else usage.leasedSlots += each.amount;
    }
  }
  for (const bytes of programs.values()) usage.programBytes += bytes;
  return { ...usage, cpu: Math.round(usage.cpu * 1000) / 1000 };
}

function functionsOf(fleet: Fleet, resource: AnyResource): [spec: NetworkFunctionSpec, replicas: number][] {
  switch (resource.kind) {
    case "NetworkFunction":
      return [[resource.spec, 1]];
    case "NetworkFunctionReplicaSet":
      return [[resource.spec.template.spec, wantedReplicas(resource)]];
    case "NetworkFunctionDeployment":
      return [[resource.spec.template.spec, mostReplicas(fleet, resource.metadata, wantedReplicas(resource))]];
    case "ServiceGraph":
      return Object.entries(resource.spec.functions).map(([name, spec]) => [
        spec,
        mostReplicas(fleet, { ...resource.metadata, name: `${resource.metadata.name}-${name}` }, spec.replicas ?? 1),
      ]);
    default:
      return [];
  }
}

/** A ScalingPolicy scales with no one to refuse, so its ceiling counts from the start. */
function mostReplicas(
  fleet: Fleet,
  deployment: { name: string; namespace?: string | undefined },
  wanted: number,
): number {
  return Math.max(wanted, ...fleet.lookup(policiesScaling, qualified(deployment)).map(({ spec }) => spec.maxInstances));
}
