import { type FieldPath, FleetError, invalid } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import type { EntriesConfig, EntryConfig } from "../../../p4/entries/config.ts";
import { withoutOverwritten } from "../../../p4/entries/register.ts";
import { aliasOf } from "../../../p4/p4info/lookup.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { METER_COMMANDS } from "./meters.ts";
import { REGISTER_COMMANDS } from "./registers.ts";
import { REPLICATION_COMMANDS } from "./replication.ts";
import { type Entry, emptySwitch, type Replica, type SwitchState } from "./switch-state.ts";
import { TABLE_COMMANDS } from "./tables.ts";

const COMMANDS = new Map(
  Object.entries({ ...TABLE_COMMANDS, ...REPLICATION_COMMANDS, ...METER_COMMANDS, ...REGISTER_COMMANDS }),
);

export interface CommandFile {
  readonly config: EntriesConfig;
  /** `FILE:LINE` of a part of `config`. */
  locate(path: FieldPath): string | undefined;
  readonly skipped: string[];
  readonly warnings: string[];
}

/**
 * Plays a simple_switch_CLI command file, and gives what the switch would then hold. Like the CLI, it goes on past a
 * line that fails, which is listed. A file in which every command fails is for another program, and is refused.
 */
export function readCommands(text: string, file: string, p4info: P4Info): CommandFile {
  const state = emptySwitch(p4info);
  const [skipped, warnings, failures]: [string[], string[], string[]] = [[], [], []];
  let hasUsedAny = false;
  for (const [at, line] of text.split("\n").entries()) {
    const [code = ""] = line.replaceAll("=>", " => ").split(/#|\/\//, 1);
    const [name, ...words] = code.split(/\s+/).filter(Boolean);
    if (name === undefined) continue;
    const where = `${file}:${at + 1}`;
    const command = COMMANDS.get(name);
    if (!command) {
      skipped.push(`${where}: ${name.slice(0, 80)} (${whyNot(name)})`);
      continue;
    }
    try {
      command(state, { number: at + 1, words, warn: (message) => warnings.push(`${where}: ${message}`) });
      hasUsedAny = true;
    } catch (error) {
      if (!(error instanceof FleetError)) throw error;
      failures.push(`${where}: ${error.message}`);
      skipped.push(`${where}: ${name} (${error.message})`);
    }
  }
  if (failures.length > 0 && !hasUsedAny) throw invalid(`${failures[0]}\nNo line of ${file} fits the program.`);
  const { config, lines } = configOf(state);
  const locate = (path: FieldPath): string => {
    const line = [4, 3, 2].map((depth) => lines.get(path.slice(0, depth).join())).find(Boolean);
    return line ? `${file}:${line}` : file;
  };
  return { config, locate, skipped, warnings };
}

function whyNot(name: string): string {
  if (/_(read|dump\w*|get\w*|info|num_entries)$|^(show_|get_|help$)/.test(name)) return "it only prints";
  const likely = suggest(name.slice(0, 80), COMMANDS.keys());
  return `a config has nothing like it${likely.startsWith("did") ? `; ${likely}` : ""}`;
}

/** `lines` leads from a path in the config to the line that it came from. */
function configOf(state: SwitchState): { config: EntriesConfig; lines: Map<string, number> } {
  const lines = new Map<string, number>();
  const noted = <T>(path: FieldPath, line: number, value: T): T => {
    lines.set(path.join(), line);
    return value;
  };
  const tables = [...state.tables].map(([table, { line, entries, defaultAction }]) => {
    const path = ["tables", aliasOf(table)];
    const ranked = byRank([...entries.values()]);
    const config = {
      defaultAction: defaultAction && noted([...path, "defaultAction"], defaultAction.line, defaultAction.call),
      entries: ranked.map((entry, at) =>
        noted([...path, "entries", at], entry.line, entryOf(entry, ranked.length - at)),
      ),
    };
    return [aliasOf(table), noted(path, line, config)];
  });
  const replicasOf = (id: number): Replica[] => [...(state.groups.get(id)?.nodes ?? [])].flatMap((n) => n.replicas);
  const config = {
    tables: Object.fromEntries(tables),
    multicastGroups: [...state.groups].map(([id, { line }], at) =>
      noted(["multicastGroups", at], line, { id, replicas: replicasOf(id) }),
    ),
    cloneSessions: [...state.sessions].map(([id, to], at) =>
      noted(["cloneSessions", at], to.line, { id, replicas: "port" in to ? [to.port] : replicasOf(to.group) }),
    ),
    meters: [...state.meters.values()].map(({ line, meter }, at) => noted(["meters", at], line, meter)),
    registers: withoutOverwritten(state.registers).map(({ line, written }, at) =>
      noted(["registers", at], line, written),
    ),
  };
  return { config, lines };
}

/** The winner first: in the CLI that is the lowest priority, and among equals the earliest line. */
const byRank = (entries: Entry[]): Entry[] => entries.sort((a, b) => (a.priority ?? 0) - (b.priority ?? 0));

function entryOf({ match, priority, action, meter }: Entry, rank: number): EntryConfig {
  return {
    match,
    ...(priority !== undefined && { priority: rank }),
    ...("group" in action ? { actions: [...action.group] } : { action }),
    ...(meter && { meter }),
  };
}
