import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { connect } from "../../client/rpc.ts";
import { type ClientFlags, outputFlag, withClientFlags } from "../flags.ts";
import { inspectOne } from "../inspect.ts";
import { formatData } from "../print/data.ts";
import { formatEntries } from "../print/live.ts";
import { queryForOne } from "../queries.ts";

export function define(command: Command): void {
  withClientFlags(command)
    .description("read an NF's table entries from its switch, under the program's own names")
    .argument("<nf...>", "NAME, or deploy/NAME for a Deployment's one replica")
    .option("--table <name>", "only this table")
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", "\nExample:\n  p4fleet entries fw")
    .action(async (words: string[], flags: ClientFlags & { table?: string; output?: "json" | "yaml" }) => {
      const query = queryForOne(words, flags);
      if (query.kind !== "NetworkFunction" && query.kind !== "NetworkFunctionDeployment")
        throw invalid(`a ${query.kind} has no table entries; name an NF`);
      const live = await inspectOne(connect(flags), query, true);
      const isWanted = (table: string): boolean =>
        !flags.table || `.${flags.table}`.endsWith(`.${table}`) || table.endsWith(`.${flags.table}`);
      const entries = live.entries?.filter(({ table }) => isWanted(table));
      if (!flags.output && flags.table && live.entries?.length && !entries?.length) {
        const tables = live.entries.map(({ table }) => table);
        throw invalid(`${live.name} has no entries in a table called ${flags.table}; ${suggest(flags.table, tables)}`);
      }
      console.log(flags.output ? formatData({ items: entries }, flags.output) : formatEntries({ ...live, entries }));
    });
}
