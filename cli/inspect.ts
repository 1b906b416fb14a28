import { FleetError } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";
import { type FleetClient, list, type Query } from "../client/rpc.ts";
import type { Inspection } from "../controller/server/api/inspect.ts";
import type { AnyResource } from "../resources/kinds.ts";
import { notFound, qualified } from "../resources/resource.ts";
import { servingReplica } from "../resources/serving-replica.ts";
import { descendantsOf } from "./queries.ts";

export async function inspect(
  client: FleetClient,
  { kind, name, namespace }: Query,
  entries = false,
): Promise<Inspection[]> {
  const { json } = await client.inspect({ reference: { kind, name, namespace }, entries });
  return JSON.parse(json);
}

/** The live state of one resource, which must be readable. A Deployment stands for its one serving replica. */
export async function inspectOne(client: FleetClient, query: Query, entries: boolean): Promise<Inspection> {
  const [found] = await inspect(client, await resolveFunction(client, query), entries);
  if (!found || found.error) throw new FleetError("unavailable", found?.error ?? `${query.name} cannot be read`);
  return found;
}

/** An NF and a Deployment never share a name, so a Deployment is found by its bare name too. */
async function resolveFunction(client: FleetClient, query: Query): Promise<Query> {
  const { kind, name, namespace } = query;
  if (!name || (kind !== "NetworkFunction" && kind !== "NetworkFunctionDeployment")) return query;
  if (kind === "NetworkFunction" && (await list(client, query)).length > 0) return query;
  const [deployment] = await list(client, { kind: "NetworkFunctionDeployment", name, namespace });
  if (!deployment) {
    const names = (await list(client, { kind, namespace })).map(({ metadata }) => metadata.name);
    throw new FleetError("not_found", `${notFound({ kind, name, namespace }).message}; ${suggest(name, names)}`);
  }
  const replica = servingReplica(name, await descendantsOf(client, deployment), "entries and counters");
  return { kind: "NetworkFunction", name: replica.metadata.name, namespace };
}

/** Adds `status.counters` to the FlowRules whose switches answer. They are not stored, since they change with every packet. */
export async function withRuleCounters(client: FleetClient, resources: readonly AnyResource[]): Promise<AnyResource[]> {
  const rules = resources.filter(({ kind }) => kind === "FlowRule").map(({ metadata }) => metadata);
  if (rules.length === 0) return [...resources];
  const namespace = rules.every((rule) => rule.namespace === rules[0]?.namespace) ? rules[0]?.namespace : undefined;
  const traffic = new Map(
    (await inspect(client, { kind: "FlowRule", namespace })).map((each) => [qualified(each), each.traffic]),
  );
  return resources.map((resource) =>
    resource.kind === "FlowRule"
      ? { ...resource, status: { ...resource.status, counters: traffic.get(qualified(resource.metadata)) } }
      : resource,
  );
}
