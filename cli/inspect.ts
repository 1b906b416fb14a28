import { FleetError } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";
import { type FleetClient, list, type Query } from "../client/rpc.ts";
import type { Inspection } from "../controller/server/api/inspect.ts";
import type { AnyResource } from "../resources/kinds.ts";
import { qualified } from "../resources/resource.ts";

export async function inspect(
  client: FleetClient,
  { kind, name, namespace }: Query,
  entries = false,
): Promise<Inspection[]> {
  const { json } = await client.inspect({ reference: { kind, name, namespace }, entries });
  return JSON.parse(json);
}

/** The live state of one resource, which must be readable. */
export async function inspectOne(client: FleetClient, query: Query, entries: boolean): Promise<Inspection> {
  const [found] = await inspect(client, query, entries).catch(async (error: unknown) => {
    if (!(error instanceof FleetError && error.code === "not_found" && query.kind === "NetworkFunction")) throw error;
    throw new FleetError("not_found", `${error.message}; ${await suggestFunction(client, query)}`);
  });
  if (!found || found.error) throw new FleetError("unavailable", found?.error ?? `${query.name} cannot be read`);
  return found;
}

/** Rules call a Deployment's replicas by its name, but each has tables and counters of its own. */
async function suggestFunction(client: FleetClient, { name = "", namespace }: Query): Promise<string> {
  const names = (await list(client, { kind: "NetworkFunction", namespace })).map(({ metadata }) => metadata.name);
  const replicas = names.filter((each) => each.startsWith(`${name}-`));
  return suggest(name, replicas.length > 0 ? replicas : names);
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
