import { invalid } from "../../../base/fleet-error.ts";
import type { ActionCall, EntriesConfig, EntryConfig, Rates } from "../../../p4/entries/config.ts";
import type { P4Info, Register, Table } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";

export type Call = Exclude<ActionCall, string>;
export type Replica = { port: number; instance: number };

export interface Entry {
  readonly line: number;
  readonly match: NonNullable<EntryConfig["match"]>;
  /** The priority in simple_switch_CLI, where the lowest wins. */
  readonly priority: number | undefined;
  /** The match and priority, by which BMv2 detects a duplicate. */
  readonly identity: string;
  /** A group's members may change after an entry names it. */
  action: Call | { readonly group: readonly Call[] };
  meter?: Rates;
}

export interface TableState {
  readonly line: number;
  /** The entries by identity, in the order of their lines. */
  readonly entries: Map<string, Entry>;
  /** The entries by handle. BMv2's reuse of handles is unpredictable, so none is added after a deletion. */
  readonly handles: Entry[];
  hasDeletions: boolean;
  defaultAction?: { readonly line: number; readonly call: Call } | undefined;
}

/** What a switch would hold after the commands so far. Handles count from 0, in the order of creation. */
export interface SwitchState {
  readonly p4info: P4Info;
  readonly tables: Map<Table, TableState>;
  readonly profiles: Map<number, { readonly members: Call[]; readonly groups: Call[][] }>;
  readonly nodes: { replicas: Replica[] }[];
  readonly groups: Map<number, { readonly line: number; readonly nodes: Set<{ replicas: Replica[] }> }>;
  readonly sessions: Map<number, { readonly line: number } & ({ readonly port: number } | { readonly group: number })>;
  readonly meters: Map<string, { readonly line: number; readonly meter: NonNullable<EntriesConfig["meters"]>[number] }>;
  /** The writes to registers, in order. */
  readonly registers: {
    readonly line: number;
    readonly register: Register;
    readonly index: number | undefined;
    readonly written: NonNullable<EntriesConfig["registers"]>[number];
  }[];
}

export interface Line {
  readonly number: number;
  /** What follows the command's name. */
  readonly words: readonly string[];
  warn(message: string): void;
}

/** Carries out one line. It refuses before it changes anything, so a bad line leaves no trace. */
export type Command = (state: SwitchState, line: Line) => void;

export function emptySwitch(p4info: P4Info): SwitchState {
  const maps = { tables: new Map(), profiles: new Map(), groups: new Map(), sessions: new Map(), meters: new Map() };
  return { p4info, nodes: [], registers: [], ...maps };
}

export function stateOf({ tables }: SwitchState, table: Table, { number }: Line): TableState {
  const state = tables.get(table) ?? { line: number, entries: new Map(), handles: [], hasDeletions: false };
  tables.set(table, state);
  return state;
}

export function wholeIn(word: string | undefined, what: string, least = 0, most = 2 ** 31 - 1): number {
  const number = /^(\d+|0x[0-9a-f]+)$/i.test(word ?? "") ? Number(word) : Number.NaN;
  if (number >= least && number <= most) return number;
  throw invalid(`${what} must be a number from ${least} to ${most}, not ${word ?? "nothing"}`);
}

export function byHandle<T>(made: readonly T[], word: string | undefined, what: string): T {
  const found = made[wholeIn(word, `the ${what}'s handle`)];
  if (found === undefined) throw invalid(`no earlier line makes ${what} ${word}; handles count from 0`);
  return found;
}
