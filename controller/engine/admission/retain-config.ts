import { FleetError } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import {
  type NetworkFunctionConfig,
  networkFunctionConfig,
  RETAINED_FOR,
} from "../../../resources/network-function-config.ts";
import { ownedBy } from "../../../resources/resource.ts";
import { encodedFor } from "../../state/entries.ts";
import type { Fleet } from "../../state/fleet.ts";
import { type ProgramsUsing, retainedBy } from "../../state/retained-configs.ts";
import type { Context } from "./admission.ts";

/**
 * Keeps the entries from before an edit for each outgoing program that the edit is not meant for. That is so if either
 * version of the config does not fit the other's program. To give an old program only the tables that it has would not
 * do: an entry that has moved to a new table, or a table that has gone, would let packets through that both versions deny.
 */
export function retainEntries(
  config: NetworkFunctionConfig,
  previous: NetworkFunctionConfig,
  { wanted, outgoing }: ProgramsUsing,
  { fleet, warn }: Context,
): void {
  if (config.metadata.generation === previous.metadata.generation) return;
  const fits = (spec: EntriesConfig, program: string): boolean =>
    !(encodedFor(fleet, program, spec) instanceof FleetError);
  const retained = retainedBy(fleet, config);
  const { name } = config.metadata;
  for (const program of outgoing) {
    const old = retained.get(program);
    if (old) {
      const spec = withEdit(old.spec, previous.spec, config.spec);
      const metadata = { ...old.metadata, generation: old.metadata.generation + 1 };
      if (spec && fits(spec, program)) fleet.put({ ...old, metadata, spec });
      else warn(`this edit of config ${name} does not reach the NFs that still run an earlier program`);
    } else if (fits(previous.spec, program)) {
      const suitsBoth = fits(config.spec, program) && [...wanted.keys()].every((each) => fits(previous.spec, each));
      if (!suitsBoth) retain(fleet, previous, program);
    }
  }
}

function retain(fleet: Fleet, config: NetworkFunctionConfig, program: string): void {
  const { name, namespace, generation } = config.metadata;
  const nameWith = (number: number): string => `${name.slice(0, 230)}-old-${number}`;
  let number = generation;
  while (fleet.get("NetworkFunctionConfig", nameWith(number), namespace)) number++;
  fleet.create<NetworkFunctionConfig>({
    kind: "NetworkFunctionConfig",
    metadata: {
      name: nameWith(number),
      namespace,
      annotations: { [RETAINED_FOR]: program },
      ownerReferences: ownedBy(config),
    },
    spec: config.spec,
    status: networkFunctionConfig.status,
  });
}

/** Makes a later edit to retained entries too. Undefined if it touches a table or a list in which those differ already. */
function withEdit(retained: EntriesConfig, before: EntriesConfig, after: EntriesConfig): EntriesConfig | undefined {
  const tables = merged(retained.tables ?? {}, before.tables ?? {}, after.tables ?? {});
  const listsOf = ({ tables: _, ...lists }: EntriesConfig): EntriesConfig => lists;
  const lists = merged(listsOf(retained), listsOf(before), listsOf(after));
  return tables && lists && { ...lists, tables };
}

function merged<T extends object>(base: T, before: T, after: T): T | undefined {
  const [parts, old, next] = [base, before, after].map((each) => new Map(Object.entries(each)));
  if (!parts || !old || !next) return undefined;
  for (const key of new Set([...old.keys(), ...next.keys()])) {
    if (same(old.get(key), next.get(key))) continue;
    if (!same(old.get(key), parts.get(key))) return undefined;
    if (next.has(key)) parts.set(key, next.get(key));
    else parts.delete(key);
  }
  return Object.fromEntries(parts) as T;
}
