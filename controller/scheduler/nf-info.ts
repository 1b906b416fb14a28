import { type NetworkFunction, specInForce } from "../../resources/network-function.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { priorityOf } from "../../resources/service-graph.ts";
import { workloadTypesOf } from "../../resources/workload-types.ts";
import { defineIndex, type Fleet } from "../state/fleet.ts";
import { lineageOf } from "../state/owners.ts";
import type { KnownProgram } from "../state/programs.ts";
import type { NfInfo } from "./framework.ts";

/** By namespace. */
const withClients = defineIndex("NetworkFunction", ({ metadata, status }) =>
  status.written ? [metadata.namespace ?? ""] : [],
);

/** What an NF's spec asks for. */
export function nfInfoOf(fleet: Fleet, nf: NetworkFunction): NfInfo {
  return describe(fleet, nf, fleet.programs.resolve(nf.spec.p4File));
}

const placedInfos = new WeakMap<NetworkFunction, NfInfo>();

/** What a placed NF takes of its target. */
export function placedInfoOf(fleet: Fleet, nf: NetworkFunction): NfInfo {
  let nfInfo = placedInfos.get(nf);
  if (!nfInfo) {
    nfInfo = { ...describe(fleet, { ...nf, spec: specInForce(nf) }, placedProgramOf(fleet, nf)), resource: nf };
    placedInfos.set(nf, nfInfo);
  }
  return nfInfo;
}

/** After an edit, a placed NF's program is still the old one. */
export function placedProgramOf({ programs }: Fleet, { spec, status }: NetworkFunction): KnownProgram {
  const digest = status.placement?.program ?? "";
  return programs.resolve(programs.packed.has(digest) ? digest : spec.p4File);
}

function describe(fleet: Fleet, resource: NetworkFunction, program: KnownProgram): NfInfo {
  const { metadata, spec, status } = resource;
  const needs = new Map<string, number>();
  const add = (key: string, amount: number): unknown => amount > 0 && needs.set(key, (needs.get(key) ?? 0) + amount);
  add("slots", 1);
  add("tableEntries", program.tableEntries);
  add("registerBits", program.registerBits);
  for (const [key, amount] of Object.entries(spec.resources?.requests ?? {})) add(key, parseQuantity(amount));

  const [, replicaSet, deployment, graph] = lineageOf(fleet, resource);
  const group = (deployment ?? replicaSet)?.metadata.uid;
  const isSibling = (nf: NetworkFunction): boolean => lineageOf(fleet, nf).some((each) => each.metadata.uid === group);
  return {
    resource,
    program,
    needs,
    priority: graph?.kind === "ServiceGraph" ? priorityOf(graph) : (spec.priority ?? 0),
    types: workloadTypesOf(metadata.annotations),
    group,
    hasClients:
      status.written ?? (group !== undefined && fleet.lookup(withClients, metadata.namespace ?? "").some(isSibling)),
    pinnedTo: status.pinned ? spec.targetName : undefined,
  };
}
