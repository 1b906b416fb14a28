import type { NetworkFunction, NetworkFunctionSpec } from "../resources/network-function.ts";
import type { Fleet } from "./fleet.ts";
import { configUsers } from "./indexes.ts";

/** What the NAME of a `NAME:PORT` stands for. */
export interface NamedFunction {
  readonly ports: NetworkFunctionSpec["ports"];
  /** In any phase. */
  readonly replicas: readonly NetworkFunction[];
}

export function functionNamed(fleet: Fleet, name: string, namespace: string | undefined): NamedFunction | undefined {
  const nf = fleet.get("NetworkFunction", name, namespace);
  return nf && { ports: nf.spec.ports, replicas: [nf] };
}

/** Every NF, and every template of one, that names the config NAMESPACE/NAME. */
export function specsUsing(fleet: Fleet, config: string): { kind: string; name: string; spec: NetworkFunctionSpec }[] {
  return fleet.lookup(configUsers, config).map(({ kind, metadata: { name }, spec }) => ({ kind, name, spec }));
}
