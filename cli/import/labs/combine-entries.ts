import type { RuntimeFile } from "../../../input/runtime-file.ts";
import { nameOf } from "../../../p4/p4info/lookup.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { CommandFile } from "../commands/read-commands.ts";
import type { Entries } from "../config-manifest.ts";

const REPLICATION = { multicastGroups: "multicast group", cloneSessions: "clone session" } as const;

/**
 * What a runtime file and a command file put on one switch. The tutorials run both at once, so neither is sure to come
 * last. Here the runtime file stands where both set one table's entries, one default action, or one group or session.
 */
export function combineEntries(
  runtime: RuntimeFile,
  commands: CommandFile,
  p4info: P4Info,
): Entries & { readonly skipped: string[] } {
  const skipped: string[] = [];
  const skip = (path: (string | number)[], what: string): void =>
    void skipped.push(`${commands.locate(path)}: ${what} (runtime_json sets that too)`);
  const tables = { ...runtime.config.tables };
  for (const [alias, played] of Object.entries(commands.config.tables ?? {})) {
    const table = p4info.tables.find(({ preamble }) => preamble?.alias === alias);
    const name = Object.keys(tables).find((each) => `.${table ? nameOf(table) : alias}`.endsWith(`.${each}`)) ?? alias;
    const { entries = [], defaultAction } = tables[name] ?? {};
    if (entries.length > 0 && played.entries?.length) skip(["tables", alias], `the entries of ${alias}`);
    if (defaultAction && played.defaultAction) skip(["tables", alias, "defaultAction"], `the default of ${alias}`);
    tables[name] = {
      entries: entries.length > 0 ? entries : (played.entries ?? []),
      defaultAction: defaultAction ?? played.defaultAction,
    };
  }

  const combined = (list: keyof typeof REPLICATION): object[] => {
    const own = runtime.config[list];
    const added = (commands.config[list] ?? []).filter(({ id }, at) => {
      const isTaken = own.some((each) => Number(each.id) === id);
      if (isTaken) skip([list, at], `${REPLICATION[list]} ${id}`);
      return !isTaken;
    });
    return [...own, ...added];
  };
  const replication = { multicastGroups: combined("multicastGroups"), cloneSessions: combined("cloneSessions") };
  return {
    config: { ...commands.config, tables, ...replication },
    locate: (path) => runtime.locate(path) ?? commands.locate(path),
    skipped,
  };
}
