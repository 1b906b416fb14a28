import type { Deployment } from "../../resources/deployment.ts";
import type { AttachmentPoint, FlowRule } from "../../resources/flow-rule.ts";
import {
  instanceIdOf,
  type NetworkFunction,
  type NetworkFunctionSpec,
  specInForce,
} from "../../resources/network-function.ts";
import type { ReplicaSet } from "../../resources/replica-set.ts";
import { qualified } from "../../resources/resource.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";
import { configUsers, rulesInto } from "./indexes.ts";
import { childrenOf, lineageOf } from "./owners.ts";
import { isStandby } from "./standbys.ts";

/** What the NAME of a `NAME:PORT` stands for. */
export interface NamedFunction {
  readonly ports: NetworkFunctionSpec["ports"];
  /** Its NFs, in any phase. During a rollout, the older ones may have other `ports`. */
  readonly replicas: readonly NetworkFunction[];
  readonly standbys: readonly NetworkFunction[];
}

export function functionNamed(fleet: Fleet, name: string, namespace: string | undefined): NamedFunction | undefined {
  const nf = fleet.get("NetworkFunction", name, namespace);
  if (nf && isStandby(nf)) return { ports: nf.spec.ports, replicas: [], standbys: [nf] };
  if (nf) {
    const predecessor = predecessorOf(fleet, nf);
    return { ports: specInForce(nf).ports, replicas: predecessor ? [predecessor, nf] : [nf], standbys: [] };
  }
  const deployment = fleet.get("NetworkFunctionDeployment", name, namespace);
  if (!deployment) return undefined;
  const { ports } = deployment.spec.template.spec;
  const all = functionsMadeBy(fleet, deployment);
  return { ports, replicas: all.filter((each) => !isStandby(each)), standbys: all.filter(isStandby) };
}

/** Each NAMESPACE/NAME under which rules can name an NF: its own, and its Deployment's or its successor's. */
export function namesFor(fleet: Fleet, nf: NetworkFunction): string[] {
  return lineageOf(fleet, nf)
    .filter(({ kind }) => kind === "NetworkFunction" || kind === "NetworkFunctionDeployment")
    .map(({ metadata }) => qualified(metadata));
}

/** The rules whose output stands for an NF, whether or not they have a path to it just now. */
export const rulesNaming = (fleet: Fleet, nf: NetworkFunction): FlowRule[] =>
  namesFor(fleet, nf).flatMap((name) => fleet.lookup(rulesInto, name));

/** Where the packets of those rules come from. */
export const sourcesOf = (fleet: Fleet, nf: NetworkFunction): AttachmentPoint[] =>
  rulesNaming(fleet, nf).flatMap(({ status }) => status.route?.branches.map(({ from }) => from) ?? []);

/** The `ports` of `functionNamed`, for a reader that is not to be woken by every replica. */
export const portsNamed = derive((fleet, namespace: string, name: string): NamedFunction["ports"] | undefined => {
  const nf = fleet.get("NetworkFunction", name, namespace);
  return nf ? specInForce(nf).ports : fleet.get("NetworkFunctionDeployment", name, namespace)?.spec.template.spec.ports;
});

/** The NF that keeps the old place of a stand-alone NF that is moving. */
export function predecessorOf(fleet: Fleet, nf: NetworkFunction): NetworkFunction | undefined {
  return nf.status.predecessor === undefined ? undefined : childrenOf(fleet, nf, "NetworkFunction")[0];
}

/** The NF at a stored attachment point, unless it has gone or has become another instance. */
export function functionAt(
  fleet: Fleet,
  namespace: string | undefined,
  { name, uid }: AttachmentPoint,
): NetworkFunction | undefined {
  const nf = fleet.get("NetworkFunction", name, namespace);
  // The predecessor comes first: it may have the NF's uid as its instance id, and so does the NF while it has no place.
  return nf && [predecessorOf(fleet, nf), nf].find((each) => each && instanceIdOf(each) === uid);
}

/** A Deployment's replicas of every revision, oldest first: those that have failed or are being retired, but no standbys. */
export function replicasOf(fleet: Fleet, deployment: Deployment): NetworkFunction[] {
  return functionsMadeBy(fleet, deployment).filter((nf) => !isStandby(nf));
}

function functionsMadeBy(fleet: Fleet, deployment: Deployment): NetworkFunction[] {
  return childrenOf(fleet, deployment, "NetworkFunctionReplicaSet")
    .flatMap((set) => childrenOf(fleet, set, "NetworkFunction"))
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion);
}

/** A ReplicaSet that is only history uses nothing. */
function configOfTemplate({ kind, metadata: { namespace, ownerReferences }, spec }: Deployment | ReplicaSet): string[] {
  const { configRef } = spec.template.spec;
  const isHistory = kind === "NetworkFunctionReplicaSet" && ownerReferences && spec.replicas === 0;
  return configRef && !isHistory ? [qualified({ name: configRef.name, namespace })] : [];
}

const deploymentsUsing = defineIndex("NetworkFunctionDeployment", configOfTemplate);
const replicaSetsUsing = defineIndex("NetworkFunctionReplicaSet", configOfTemplate);
const graphsUsing = defineIndex("ServiceGraph", ({ metadata: { namespace }, spec }) => [
  ...new Set(
    Object.values(spec.functions).flatMap(({ configRef }) => (configRef ? qualified({ ...configRef, namespace }) : [])),
  ),
]);

export interface ConfigUser {
  readonly kind: string;
  readonly name: string;
  readonly spec: NetworkFunctionSpec;
  /** Whether the controller made it, perhaps from an earlier version of its owner. */
  readonly isOwned: boolean;
}

/** Every NF, and every template of one or function of a graph, that names the config NAMESPACE/NAME. */
export function specsUsing(fleet: Fleet, config: string): ConfigUser[] {
  const inGraphs = fleet.lookup(graphsUsing, config).flatMap(({ kind, metadata: { name, namespace }, spec }) =>
    Object.values(spec.functions)
      .filter(({ configRef }) => configRef && qualified({ ...configRef, namespace }) === config)
      .map((each) => ({ kind, name, spec: each, isOwned: false })),
  );
  const others = [
    ...fleet.lookup(deploymentsUsing, config),
    ...fleet.lookup(replicaSetsUsing, config),
    ...fleet.lookup(configUsers, config),
  ].map(({ kind, metadata: { name, ownerReferences }, spec }) => {
    return { kind, name, spec: "template" in spec ? spec.template.spec : spec, isOwned: ownerReferences !== undefined };
  });
  return [...inGraphs, ...others];
}
