import { isTrue } from "../resources/conditions.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { parseQuantity } from "../resources/quantity.ts";
import { priorityOf } from "../resources/service-graph.ts";
import type { Fleet } from "../state/fleet.ts";
import type { KnownProgram } from "../state/programs.ts";
import type { Claim } from "./framework.ts";
import { lineageOf } from "./lineage.ts";
import { workloadTypesOf } from "./workload-types.ts";

/** What an NF's spec asks for. */
export function claimOf(fleet: Fleet, nf: NetworkFunction): Claim {
  return describe(fleet, nf, fleet.programs.resolve(nf.spec.p4File));
}

const held = new WeakMap<NetworkFunction, Claim>();

/** What a placed NF holds. */
export function heldClaimOf(fleet: Fleet, nf: NetworkFunction): Claim {
  let claim = held.get(nf);
  if (!claim) {
    claim = describe(fleet, nf, heldProgramOf(fleet, nf));
    held.set(nf, claim);
  }
  return claim;
}

/** After an edit, a placed NF's program is still the old one. */
export function heldProgramOf({ programs }: Fleet, { spec, status }: NetworkFunction): KnownProgram {
  const digest = status.placement?.program ?? "";
  return programs.resolve(programs.packed.has(digest) ? digest : spec.p4File);
}

function describe(fleet: Fleet, resource: NetworkFunction, program: KnownProgram): Claim {
  const { metadata, spec, status } = resource;
  const needs = new Map<string, number>();
  const add = (key: string, amount: number): unknown => amount > 0 && needs.set(key, (needs.get(key) ?? 0) + amount);
  add("slots", 1);
  add("tableEntries", program.tableEntries);
  add("registerBits", program.registerBits);
  for (const [key, amount] of Object.entries(spec.resources?.requests ?? {})) add(key, parseQuantity(amount));

  const [, replicaSet, deployment, graph] = lineageOf(fleet, resource);
  return {
    resource,
    program,
    needs,
    priority: graph?.kind === "ServiceGraph" ? priorityOf(graph) : (spec.priority ?? 0),
    types: workloadTypesOf(metadata.annotations),
    group: (deployment ?? replicaSet)?.metadata.uid,
    pinnedTo: status.pinned ? spec.targetName : undefined,
  };
}

/** Whether an NF has registers that may hold something. */
export function hasState({ program, resource }: Claim): boolean {
  return program.registerBits > 0 && isLoaded(resource);
}

export const isLoaded = (nf: NetworkFunction): boolean => nf.status.phase === "Running" || isTrue(nf, "Initialized");
