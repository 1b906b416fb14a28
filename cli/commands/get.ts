import type { Command } from "commander";
import { follow } from "../../client/follow.ts";
import { connect, type FleetClient, type Query } from "../../client/rpc.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { API_VERSION, label, referenceTo } from "../../resources/resource.ts";
import { interrupted } from "../exit.ts";
import { outputFlag, type SelectionFlags, withSelectionFlags } from "../flags.ts";
import { withRuleCounters } from "../inspect.ts";
import { formatResources } from "../print/columns.ts";
import { formatData } from "../print/data.ts";
import { find, queriesFor } from "../queries.ts";

export interface GetFlags extends SelectionFlags {
  output?: "json" | "yaml" | "wide" | "name";
  watch?: true;
  headers: boolean;
}

export function withGetFlags(command: Command): Command {
  return withSelectionFlags(command)
    .addOption(outputFlag("wide", "name", "json", "yaml"))
    .option("-w, --watch", "go on printing changes")
    .option("--no-headers", "leave out the tables' headings");
}

export function define(command: Command): void {
  withGetFlags(command)
    .description("list resources")
    .argument("<kind...>", "KIND[,KIND] [NAME...], KIND/NAME..., or all")
    .addHelpText("after", "\nExamples:\n  p4fleet get targets,links\n  p4fleet get nf fw -o yaml")
    .action(get);
}

export async function get(words: string[], flags: GetFlags): Promise<void> {
  const queries = queriesFor(words, flags);
  const client = connect(flags);
  if (flags.watch) return watch(client, queries, flags);
  const resources = await withRuleCounters(client, await find(client, queries));
  if (flags.output === "json" || flags.output === "yaml") {
    const isOne = queries.length === 1 && queries[0]?.name !== undefined && resources.length === 1;
    console.log(
      formatData(isOne ? resources[0] : { apiVersion: API_VERSION, kind: "List", items: resources }, flags.output),
    );
  } else if (resources.length > 0) {
    console.log(format(resources, flags));
  } else {
    const namespace = queries.find((query) => query.namespace)?.namespace;
    console.error(`No resources found${namespace ? ` in namespace ${namespace}` : ""}.`);
  }
}

function format(resources: readonly AnyResource[], { output, allNamespaces, headers }: GetFlags): string {
  if (output === "name") return resources.map((resource) => label(referenceTo(resource))).join("\n");
  if (output === "json") return resources.map((resource) => JSON.stringify(resource)).join("\n");
  if (output === "yaml") return resources.map((resource) => `---\n${formatData(resource, output)}`).join("\n");
  const kinds = [...new Set(resources.map(({ kind }) => kind))];
  return kinds
    .map((kind) => {
      const rows = resources.filter((resource) => resource.kind === kind);
      if (kind === "Event") rows.sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion);
      const table = formatResources(rows, { wide: output === "wide", namespaces: allNamespaces, headings: headers });
      return kinds.length > 1 && headers ? `${kind}:\n${table}` : table;
    })
    .join(headers ? "\n\n" : "\n");
}

async function watch(client: FleetClient, queries: readonly Query[], flags: GetFlags): Promise<void> {
  const stopping = new AbortController();
  void interrupted().then(() => stopping.abort());
  const follows = queries.map(async (query) => {
    let { headers } = flags;
    for await (const { changed, deleted } of follow(client, query, stopping.signal)) {
      if (changed.length > 0) console.log(format(changed, { ...flags, headers }));
      for (const reference of deleted) console.error(`${label(reference)} deleted`);
      headers &&= changed.length === 0;
    }
  });
  await Promise.all(follows).finally(() => stopping.abort());
}
