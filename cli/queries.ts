import { invalid } from "../base/fleet-error.ts";
import { type FleetClient, list, type Query } from "../client/rpc.ts";
import { type AnyResource, findKind, KIND_NAMES, KINDS, type KindName } from "../resources/kinds.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { notFound } from "../resources/resource.ts";
import { namespaceOf, type SelectionFlags } from "./flags.ts";

/** Reads kubectl's ways to name resources: `KIND[,KIND] [NAME...]`, `KIND/NAME...`, or `all`. */
export function queriesFor(words: readonly string[], flags: SelectionFlags): Query[] {
  const query = (kind: KindName, name?: string): Query => {
    const namespace = KINDS[kind].namespaced && !flags.allNamespaces ? namespaceOf(flags) : undefined;
    if (name === "") throw invalid(`a ${kind}'s name cannot be empty`);
    return { kind, name, namespace, selector: flags.selector };
  };
  const [first = "", ...names] = words;
  if (first.includes("/")) {
    return words.map((word) => {
      const [kind = "", name, ...extra] = word.split("/");
      if (name === undefined || extra.length > 0) throw invalid(`${word} is not KIND/NAME; write it like nf/fw`);
      return query(findKind(kind), name);
    });
  }
  const kindsOf = (word: string): KindName[] =>
    word === "all" ? KIND_NAMES.filter((kind) => KINDS[kind].spec) : [findKind(word)];
  const kinds = [...new Set(first.split(",").flatMap(kindsOf))];
  return kinds.flatMap((kind) => (names.length > 0 ? names.map((name) => query(kind, name)) : [query(kind)]));
}

/** All that the queries match. A name that matches nothing is refused. */
export async function find(client: FleetClient, queries: readonly Query[]): Promise<AnyResource[]> {
  const lists = await Promise.all(queries.map((query) => list(client, query)));
  const { name, ...missing } = queries.find(({ name }, at) => name && lists[at]?.length === 0) ?? {};
  if (name && "kind" in missing) throw notFound({ ...missing, name });
  return lists.flat();
}

/** Reads `KIND NAME`, `KIND/NAME`, or the bare name of an NF. */
export function queryForOne(words: readonly string[], flags: SelectionFlags): Query {
  const isBare = words.length === 1 && !words[0]?.includes("/");
  const [query, ...more] = queriesFor(isBare ? ["NetworkFunction", ...words] : words, flags);
  if (!query || more.length > 0) throw invalid("name one resource, as NAME or KIND/NAME");
  return query;
}

/** The NFs of a Deployment or a graph. */
export async function descendantsOf(
  client: FleetClient,
  { metadata: { uid, namespace } }: AnyResource,
): Promise<NetworkFunction[]> {
  const owners = new Set([uid]);
  const isOwned = ({ metadata }: AnyResource): boolean =>
    metadata.ownerReferences?.some((owner) => owners.has(owner.uid)) ?? false;
  for (const kind of ["NetworkFunctionDeployment", "NetworkFunctionReplicaSet"] as const) {
    for (const { metadata } of (await list(client, { kind, namespace })).filter(isOwned)) owners.add(metadata.uid);
  }
  return (await list(client, { kind: "NetworkFunction", namespace })).filter(isOwned);
}
