import { invalid } from "../../../base/fleet-error.ts";
import { hasWritableDefault, isWritable } from "../../../p4/entries/table-entry.ts";
import { aliasOf, findObject, idOf } from "../../../p4/p4info/lookup.ts";
import type { Table } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { readCall, readKey } from "./arguments.ts";
import { byHandle, type Call, type Command, type Entry, type Line, type SwitchState, stateOf } from "./switch-state.ts";

const tableIn = ({ p4info }: SwitchState, { words: [name = ""] }: Line): Table =>
  findObject(p4info.tables, name, "table");

function add(
  state: SwitchState,
  line: Line,
  keyAt: number,
  actionOf: (table: Table, rest: string[]) => Entry["action"],
) {
  const table = tableIn(state, line);
  const name = aliasOf(table);
  if (!isWritable(table)) throw invalid(`the program fixes the entries of ${name}`);
  const { rest, ...key } = readKey(table, line.words.slice(keyAt));
  const entry = { line: line.number, ...key, action: actionOf(table, rest) };
  const { entries, handles, hasDeletions } = stateOf(state, table, line);
  const twin = entries.get(key.identity);
  if (twin) throw invalid(`line ${twin.line} has the same match, and BMv2 keeps the first`);
  if (entries.size >= table.size)
    throw invalid(`table ${name} is full at ${table.size}; raise its size in the program`);
  entries.set(key.identity, entry);
  if (!hasDeletions) handles.push(entry);
}

export function entryIn(state: SwitchState, table: Table, line: Line, handle: string | undefined): Entry {
  const { handles, entries } = stateOf(state, table, line);
  const entry = byHandle(handles, handle, "entry");
  if (entries.get(entry.identity) !== entry) throw invalid(`entry ${handle} is deleted already`);
  return entry;
}

function profileOf({ profiles }: SwitchState, table: Table): { members: Call[]; groups: Call[][] } {
  if (table.implementationId === 0) throw invalid(`table ${aliasOf(table)} has no action profile; use table_add`);
  const profile = profiles.get(table.implementationId) ?? { members: [], groups: [] };
  profiles.set(table.implementationId, profile);
  return profile;
}

/** The act_prof commands name a profile, and their older spellings one of its tables. */
function profileCommands(prefix: string, tableOf: (state: SwitchState, line: Line) => Table): Record<string, Command> {
  return {
    [`${prefix}_create_member`](state, line) {
      const table = tableOf(state, line);
      profileOf(state, table).members.push(readCall(state.p4info, table, line.words.slice(1), "entry"));
    },
    [`${prefix}_create_group`]: (state, line) => profileOf(state, tableOf(state, line)).groups.push([]),
    [`${prefix}_add_member_to_group`](state, line) {
      const { members, groups } = profileOf(state, tableOf(state, line));
      byHandle(groups, line.words[2], "group").push(byHandle(members, line.words[1], "member"));
    },
  };
}

function tableOfProfile({ p4info }: SwitchState, { words: [name = ""] }: Line): Table {
  const profile = findObject(p4info.actionProfiles, name, "action profile");
  const table = p4info.tables.find(({ implementationId }) => implementationId === idOf(profile));
  if (!table) throw invalid(`no table uses ${name}`);
  return table;
}

export const TABLE_COMMANDS: Record<string, Command> = {
  table_add: (state, line) =>
    add(state, line, 2, (table, rest) => readCall(state.p4info, table, [line.words[1] ?? "", ...rest], "entry")),
  table_indirect_add: (state, line) =>
    add(state, line, 1, (table, [handle]) => byHandle(profileOf(state, table).members, handle, "member")),
  table_indirect_add_with_group: (state, line) =>
    add(state, line, 1, (table, [handle]) => ({ group: byHandle(profileOf(state, table).groups, handle, "group") })),

  table_modify(state, line) {
    const table = tableIn(state, line);
    const [, action = "", handle, ...values] = line.words;
    entryIn(state, table, line, handle).action = readCall(state.p4info, table, [action, ...values], "entry");
  },
  table_delete(state, line) {
    const table = tableIn(state, line);
    const { identity } = entryIn(state, table, line, line.words[1]);
    const held = stateOf(state, table, line);
    held.entries.delete(identity);
    held.hasDeletions = true;
  },
  table_clear(state, line) {
    const held = stateOf(state, tableIn(state, line), line);
    held.hasDeletions ||= held.entries.size > 0;
    held.entries.clear();
  },

  table_set_default(state, line) {
    const table = tableIn(state, line);
    if (!hasWritableDefault(table)) throw invalid(`the program fixes the default action of ${aliasOf(table)}`);
    const call = readCall(state.p4info, table, line.words.slice(1), "default");
    stateOf(state, table, line).defaultAction = { line: line.number, call };
  },
  table_reset_default(state, line) {
    stateOf(state, tableIn(state, line), line).defaultAction = undefined;
  },

  ...profileCommands("act_prof", tableOfProfile),
  ...profileCommands("table_indirect", tableIn),
};
