import type { Command } from "commander";
import { FleetError } from "../../base/fleet-error.ts";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { conditionsOf } from "../../client/waiting.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { cpuPortOf, type NetworkFunctionSpec } from "../../resources/network-function.ts";
import { referenceTo } from "../../resources/resource.ts";
import { followsTraffic } from "../../resources/scaling-policy.ts";
import { type SelectionFlags, withSelectionFlags } from "../flags.ts";
import { inspect } from "../inspect.ts";
import { formatResources, pathsOf } from "../print/columns.ts";
import { formatData } from "../print/data.ts";
import { formatDetours, linksCrossedBy } from "../print/detours.ts";
import { formatExplanation } from "../print/explanation.ts";
import { formatCounters } from "../print/live.ts";
import { formatMovePlan } from "../print/moves.ts";
import { formatActives, formatState } from "../print/state.ts";
import { age, formatTable, pairs } from "../print/table.ts";
import { descendantsOf, find, queriesFor } from "../queries.ts";

/** A config's entries can run to many thousands of lines. */
const MAX_LINES = 60;
/** Bookkeeping that `get -o yaml` shows, and fields that have a section of their own. */
const HIDDEN_STATUS = [
  "conditions",
  "route",
  "countedAt",
  "finalCounters",
  "spareLegs",
  "spareUntil",
  "standbyLegs",
  "loaded",
  "agentLabels",
  "adminLabels",
  "portable",
  "written",
  "buckets",
  "transfer",
  "standby",
  "promotion",
  "predecessor",
  "placedSpec",
  "moves",
  "detour",
];

export function define(command: Command): void {
  withSelectionFlags(command)
    .description("show resources with their conditions, counters and events, and say why an NF is where it is")
    .argument("<kind...>", "KIND [NAME...], or KIND/NAME...")
    .addHelpText("after", "\nExample:\n  p4fleet describe nf fw")
    .action(async (words: string[], flags: SelectionFlags) => {
      const queries = queriesFor(words, flags);
      const client = connect(flags);
      const resources = await find(client, queries);
      if (resources.length === 0) console.error("No resources found.");
      for (const [at, resource] of resources.entries())
        console.log((at > 0 ? "\n\n" : "") + (await describe(client, resource)));
    });
}

async function describe(client: FleetClient, resource: AnyResource): Promise<string> {
  const { kind, metadata, spec, status = {} } = resource;
  const facts = {
    Name: metadata.name,
    Namespace: metadata.namespace,
    Kind: kind,
    Labels: pairs(metadata.labels, ", "),
    Annotations: pairs(metadata.annotations, ", "),
    Owner: metadata.ownerReferences?.map((owner) => `${owner.kind} ${owner.name}`).join(),
    "CPU port": kind === "NetworkFunction" ? describeCpuPort(resource.spec) : undefined,
    Created: metadata.creationTimestamp,
    "Changed by": metadata.changedBy,
  };
  const conditions = conditionsOf(resource).map((each) => [
    each.type,
    each.status,
    age(each.lastTransitionTime),
    each.reason ?? "",
    each.message ?? "",
  ]);
  const events = await list(client, { kind: "Event", namespace: metadata.namespace });
  const sections = {
    Spec: asYaml(spec ?? {}),
    Status: asYaml(Object.fromEntries(Object.entries(status).filter(([key]) => !HIDDEN_STATUS.includes(key)))),
    Conditions:
      conditions.length > 0 ? formatTable([["TYPE", "STATUS", "SINCE", "REASON", "MESSAGE"], ...conditions]) : "",
    Moves: formatMovePlan(resource),
    ...(await particulars(client, resource)),
    Events: formatResources(
      events
        .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
        .sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion),
    ),
  };
  return [
    formatTable(Object.entries(facts).flatMap(([key, value]) => (value ? [[`${key}:`, value]] : []))),
    ...Object.entries(sections).flatMap(([title, body]) =>
      body ? [`${title}:\n${body.replace(/^(?=.)/gm, "  ")}`] : [],
    ),
  ].join("\n");
}

function describeCpuPort(spec: NetworkFunctionSpec): string {
  const port = cpuPortOf(spec);
  if (port === undefined) return "none, because ports lists the default one; set cpuPort to reach a controller";
  return spec.cpuPort === undefined ? `${port} (the default)` : `${port}`;
}

async function particulars(client: FleetClient, resource: AnyResource): Promise<Record<string, string>> {
  const counters = async (): Promise<string> => {
    const [live] = await inspect(client, referenceTo(resource)).catch((error: unknown) => {
      if (error instanceof FleetError && error.code === "permission_denied") return [];
      throw error;
    });
    return live ? (live.error ?? formatCounters(live)) : "";
  };
  switch (resource.kind) {
    case "FlowRule": {
      const links = linksCrossedBy(resource, await list(client, { kind: "Link" }));
      return { Paths: pathsOf(resource).join("\n"), Detours: formatDetours(links), Counters: await counters() };
    }
    case "Link":
      return { Detour: resource.status.detour ? formatDetours([resource]) : "", Load: await counters() };
    case "P4Target": {
      const functions = await list(client, { kind: "NetworkFunction" });
      const residents = functions.filter(({ status }) => status.placement?.target === resource.metadata.name);
      return { NFs: formatResources(residents, { namespaces: true }), Counters: await counters() };
    }
    case "NetworkFunction":
      return {
        State: formatState(resource),
        "Stands in for": formatActives(resource),
        Scheduling: formatExplanation(JSON.parse((await client.explain({ reference: referenceTo(resource) })).json)),
        Counters: resource.status.loaded ? await counters() : "",
      };
    case "ScalingPolicy":
      return followsTraffic(resource) ? { Traffic: await counters() } : {};
    case "ServiceGraph": {
      const booked = new Set(resource.status.paths.flatMap(({ cables }) => cables));
      const links = (await list(client, { kind: "Link" })).filter(({ metadata }) => booked.has(metadata.name));
      return { NFs: formatResources(await descendantsOf(client, resource)), Detours: formatDetours(links) };
    }
    case "NetworkFunctionDeployment":
      return { NFs: formatResources(await descendantsOf(client, resource)) };
    default:
      return {};
  }
}

function asYaml(value: object): string {
  const lines = Object.keys(value).length === 0 ? [] : formatData(value, "yaml").split("\n");
  const more =
    lines.length > MAX_LINES ? [`... and ${lines.length - MAX_LINES} more lines, which get -o yaml shows`] : [];
  return [...lines.slice(0, MAX_LINES), ...more].join("\n");
}
