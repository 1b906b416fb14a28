// A config that is edited together with its program does not suit the program that is on its way out. So the controller
// retains the earlier entries in a config of its own, which the edited one owns, until no NF runs that program.
import { FleetError } from "../../base/fleet-error.ts";
import { type NetworkFunction, specInForce } from "../../resources/network-function.ts";
import { type NetworkFunctionConfig, RETAINED_FOR } from "../../resources/network-function-config.ts";
import { qualified } from "../../resources/resource.ts";
import type { Fleet } from "./fleet.ts";
import { type ConfigUser, specsUsing } from "./functions.ts";
import { configUsers } from "./indexes.ts";
import { childrenOf } from "./owners.ts";

/** The configs that one has retained, by the digest of the program that each is for. */
export function retainedBy(fleet: Fleet, config: NetworkFunctionConfig): Map<string, NetworkFunctionConfig> {
  const retained = childrenOf(fleet, config, "NetworkFunctionConfig");
  return new Map(retained.map((each) => [each.metadata.annotations?.[RETAINED_FOR] ?? "", each]));
}

/** The config whose entries a placed NF is to have: the one that it names, or what that has retained for its program. */
export function configInForce(fleet: Fleet, nf: NetworkFunction): NetworkFunctionConfig | undefined {
  const { configRef } = specInForce(nf);
  const named = configRef && fleet.get("NetworkFunctionConfig", configRef.name, nf.metadata.namespace);
  return (named && retainedBy(fleet, named).get(nf.status.placement?.program ?? "")) ?? named;
}

export interface ProgramsUsing {
  /** The programs that users ask to run with the config, by digest, each with one resource that does. */
  readonly wanted: ReadonlyMap<string, ConfigUser>;
  /** The programs that only earlier versions of those resources run. */
  readonly outgoing: ReadonlySet<string>;
}

export function programsUsing(fleet: Fleet, config: NetworkFunctionConfig): ProgramsUsing {
  const key = qualified(config.metadata);
  const wanted = new Map<string, ConfigUser>();
  const others = new Set(fleet.lookup(configUsers, key).flatMap(({ status }) => status.placement?.program ?? []));
  for (const user of specsUsing(fleet, key)) {
    const digest = digestOfProgram(fleet, user.spec.p4File);
    if (digest && user.isOwned) others.add(digest);
    else if (digest && !wanted.has(digest)) wanted.set(digest, user);
  }
  return { wanted, outgoing: new Set([...others].filter((digest) => !wanted.has(digest))) };
}

/** Undefined for a bad program, which is refused where it is named. */
export function digestOfProgram(fleet: Fleet, p4File: string): string | undefined {
  try {
    return fleet.programs.resolve(p4File).digest;
  } catch (error) {
    if (error instanceof FleetError) return undefined;
    throw error;
  }
}
