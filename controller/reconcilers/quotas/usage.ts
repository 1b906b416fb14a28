import { crc32 } from "node:zlib";
import { FleetError } from "../../../base/fleet-error.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { type AnyResource, KIND_NAMES, KINDS, type KindName } from "../../../resources/kinds.ts";
import { timesOf } from "../../../resources/lease.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";
import { parseBandwidth, parseQuantity } from "../../../resources/quantity.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { qualified } from "../../../resources/resource.ts";
import type { QuotaKey } from "../../../resources/resource-quota.ts";
import { linksOf } from "../../../resources/service-graph.ts";
import type { StandbySettings } from "../../../resources/standby.ts";
import { defineIndex, derive, type Fleet } from "../../state/fleet.ts";
import { predecessorOf } from "../../state/functions.ts";
import { deploymentFor } from "../../state/graph-members.ts";
import { revisionsOf, runningSpecOf } from "../../state/graph-versions.ts";
import { childrenOf } from "../../state/owners.ts";
import { instanceOf } from "../../state/reservations.ts";
import { policiesScaling } from "../../state/scaling.ts";
import { digestsIn } from "../../store/records.ts";

/** The keys whose use adds up. */
export type SummedKey = Exclude<QuotaKey, "priority">;
export type Usage = Record<SummedKey, number>;

const NEEDS = ["slots", "tableEntries", "registerBits", "cpu", "memory"] as const;

const LEASED: Record<(typeof NEEDS)[number], SummedKey> = {
  slots: "leasedSlots",
  tableEntries: "leasedTableEntries",
  registerBits: "leasedRegisterBits",
  cpu: "leasedCpu",
  memory: "leasedMemory",
};

const NOTHING: Readonly<Usage> = {
  slots: 0,
  tableEntries: 0,
  registerBits: 0,
  cpu: 0,
  memory: 0,
  bandwidth: 0,
  flowRules: 0,
  objects: 0,
  storedBytes: 0,
  leasedTargets: 0,
  leasedSlots: 0,
  leasedTableEntries: 0,
  leasedRegisterBits: 0,
  leasedCpu: 0,
  leasedMemory: 0,
};

/** A namespace is added up in this many parts, so that a write has only its own part counted again. */
const PARTS = Array.from({ length: 64 }, (_, at) => String(at));

/** By NAMESPACE and part. What the controller makes is counted through what it was made from. */
const written = KIND_NAMES.filter((kind) => KINDS[kind].namespaced && KINDS[kind].spec && kind !== "ResourceQuota").map(
  (kind) =>
    defineIndex(kind, ({ metadata: { name, namespace, ownerReferences } }) =>
      ownerReferences ? [] : [`${namespace} ${crc32(name) % PARTS.length}`],
    ),
);

/** The most that a namespace's resources can come to, apart from the surge of a rollout. */
export function usageOf(fleet: Fleet, namespace: string): Usage {
  const parts = PARTS.map((part) => usageOfPart(fleet, namespace, part));
  const total = { ...NOTHING };
  for (const key of Object.keys(total) as SummedKey[]) {
    total[key] = rounded(parts.reduce((sum, { usage }) => sum + usage[key], 0));
  }
  for (const digest of new Set(parts.flatMap(({ digests }) => digests))) {
    total.storedBytes += fleet.programs.packed.get(digest)?.length ?? 0;
  }
  return total;
}

/** Its `storedBytes` leave out the programs, which another part may name too. */
const usageOfPart = derive((fleet, namespace: string, part: string): { usage: Usage; digests: string[] } => {
  const usage = { ...NOTHING };
  const kept: AnyResource[] = [];
  for (const resource of written.flatMap((index) => fleet.lookup(index, `${namespace} ${part}`))) {
    usage.objects++;
    kept.push(resource);
    if (resource.kind === "NetworkFunctionConfig") kept.push(...childrenOf(fleet, resource, "NetworkFunctionConfig"));
    if (resource.kind === "ServiceGraph") kept.push(...revisionsOf(fleet, resource));
    for (const [, , deployment] of functionsOf(fleet, resource))
      if (deployment) kept.push(...childrenOf(fleet, deployment, "NetworkFunctionReplicaSet"));
    // A graph's edit may stall for good, and the version that runs then keeps all that it has.
    const running = resource.kind === "ServiceGraph" && runningSpecOf(fleet, resource);
    const demands = [resource, ...(running ? [{ ...resource, spec: running }] : [])].map((each) =>
      demandOf(fleet, each),
    );
    for (const key of Object.keys(usage) as SummedKey[]) usage[key] += Math.max(...demands.map((each) => each[key]));
    if (resource.kind !== "Lease" || fleet.hasReached(timesOf(resource).end)) continue;
    for (const each of resource.spec.reservations) {
      if (each.resourceType === "physical_host") usage.leasedTargets += each.max ?? each.min;
      else for (const key of NEEDS) usage[LEASED[key]] += each.amount * (instanceOf(each).get(key) ?? 0);
    }
  }
  const stored = kept.map(footprintOf);
  for (const { bytes } of stored) usage.storedBytes += bytes;
  return { usage, digests: [...new Set(stored.flatMap(({ digests }) => digests))].sort() };
});

/** What one version of a resource asks of switches and Links. */
function demandOf(fleet: Fleet, resource: AnyResource): Usage {
  const usage = { ...NOTHING };
  for (const [spec, replicas, deployment] of functionsOf(fleet, resource)) {
    // A rollout or a move may stall for good, and the old version then keeps its room.
    const versions = [spec, ...versionsInUse(fleet, deployment ?? resource)].map((each) => needsOf(fleet, each));
    for (const key of NEEDS) usage[key] += replicas * Math.max(...versions.map((needs) => needs[key]));
  }
  if (resource.kind === "FlowRule") usage.flowRules++;
  for (const { bandwidth } of resource.kind === "ServiceGraph" ? linksOf(resource.spec) : []) {
    usage.flowRules++;
    if (bandwidth !== undefined) usage.bandwidth += parseBandwidth(bandwidth);
  }
  return usage;
}

/** Lets three of 100m fill 300m, though their sum in floating point is a little more. */
export const rounded = (amount: number): number => Math.round(amount * 1e6) / 1e6;

interface Footprint {
  readonly bytes: number;
  readonly digests: readonly string[];
}

const footprints = new WeakMap<AnyResource, Footprint>();

/** What users wrote in a resource, and the programs that the store keeps for it. */
function footprintOf(resource: AnyResource): Footprint {
  const known = footprints.get(resource);
  if (known) return known;
  const text = JSON.stringify([resource.spec, resource.metadata.labels, resource.metadata.annotations]);
  const footprint = { bytes: Buffer.byteLength(text), digests: digestsIn(text) };
  footprints.set(resource, footprint);
  return footprint;
}

/** A part may be counted halfway through an apply, before admission has refused a bad program at its own line. */
function sizeOf(fleet: Fleet, p4File: string): Pick<Usage, "tableEntries" | "registerBits"> {
  try {
    return fleet.programs.resolve(p4File);
  } catch (error) {
    if (error instanceof FleetError) return NOTHING;
    throw error;
  }
}

function needsOf(fleet: Fleet, spec: NetworkFunctionSpec): Pick<Usage, (typeof NEEDS)[number]> {
  const program = sizeOf(fleet, spec.p4File);
  const requested = (key: string): number => parseQuantity(spec.resources?.requests?.[key] ?? 0);
  return {
    slots: 1 + requested("slots"),
    tableEntries: program.tableEntries + requested("tableEntries"),
    registerBits: program.registerBits + requested("registerBits"),
    cpu: requested("cpu"),
    memory: requested("memory"),
  };
}

function versionsInUse(fleet: Fleet, resource: AnyResource): NetworkFunctionSpec[] {
  if (resource.kind === "NetworkFunction") {
    return [resource.status.placedSpec, predecessorOf(fleet, resource)?.spec].filter((spec) => spec !== undefined);
  }
  if (resource.kind !== "NetworkFunctionDeployment") return [];
  const sets = childrenOf(fleet, resource, "NetworkFunctionReplicaSet");
  return sets.filter((set) => wantedReplicas(set) > 0).map(({ spec }) => spec.template.spec);
}

function functionsOf(
  fleet: Fleet,
  resource: AnyResource,
): [spec: NetworkFunctionSpec, replicas: number, deployment?: Deployment | undefined][] {
  switch (resource.kind) {
    case "NetworkFunction":
      return [[resource.spec, 1]];
    case "NetworkFunctionReplicaSet":
      return [[resource.spec.template.spec, withStandbys(wantedReplicas(resource), resource.spec)]];
    case "NetworkFunctionDeployment":
      return [
        [
          resource.spec.template.spec,
          withStandbys(mostReplicas(fleet, resource.metadata, wantedReplicas(resource)), resource.spec),
          resource,
        ],
      ];
    case "ServiceGraph":
      return Object.entries(resource.spec.functions).map(([name, spec]) => [
        spec,
        withStandbys(
          mostReplicas(fleet, { ...resource.metadata, name: `${resource.metadata.name}-${name}` }, spec.replicas ?? 1),
          spec,
        ),
        deploymentFor(fleet, resource, name),
      ]);
    default:
      return [];
  }
}

/** With no replicas there are no standbys either. */
const withStandbys = (replicas: number, { standby = 0 }: StandbySettings): number => replicas && replicas + standby;

/** A ScalingPolicy scales with no one to refuse, so its ceiling counts from the start. */
function mostReplicas(
  fleet: Fleet,
  deployment: { name: string; namespace?: string | undefined },
  wanted: number,
): number {
  return Math.max(wanted, ...fleet.lookup(policiesScaling, qualified(deployment)).map(({ spec }) => spec.maxInstances));
}

/** The kinds that describe NFs. */
export const WITH_PROGRAMS: readonly KindName[] = [
  "NetworkFunction",
  "NetworkFunctionReplicaSet",
  "NetworkFunctionDeployment",
  "ServiceGraph",
];

/** The NFs that a resource describes: itself, its template, or its functions. */
export function functionSpecsOf(resource: AnyResource): NetworkFunctionSpec[] {
  switch (resource.kind) {
    case "NetworkFunction":
      return [resource.spec];
    case "NetworkFunctionReplicaSet":
    case "NetworkFunctionDeployment":
      return [resource.spec.template.spec];
    case "ServiceGraph":
      return Object.values(resource.spec.functions);
    default:
      return [];
  }
}
