import type { RegisterShape } from "../../../p4/registers/image.ts";
import {
  type Bmv2Json,
  bmv2Json,
  type FieldRef,
  type Operand,
  type ParserOp,
  type ParseState,
  type Primitive,
} from "../../json/schema.ts";
import { STANDARD_METADATA } from "../fabric-fields.ts";
import { nextId } from "../merge.ts";
import { mentionedFields, PADDING } from "../scratch.ts";
import { constant, field, named, operation, primitive } from "../syntax.ts";
import { type Command, GATE_CELLS, type GateCell } from "./protocol.ts";

/* The names and small pieces that the channel's code is written with. No name that p4c makes has a space in it. */

export const nameOf = (part: string): string => `p4fleet ${part}`;

export const [COMMAND, RECORDS, GATES] = [nameOf("command"), nameOf("records"), nameOf("gates")];

/** While a packet is not a command, the header is invalid, and its fields serve as temporaries that cost nothing. */
export const command = (name: keyof Command): FieldRef => [COMMAND, name];
export const standard = (name: string): FieldRef => [STANDARD_METADATA, name];

/** Metadata that says why a packet is making this pass. A stray was sent to the switch's CPU port, which is not its NF's. */
export const MARK: FieldRef = standard(nameOf("mark"));
export const MARK_BYTES = 2;
export const Mark = { REPLAYED: 1, DIVERTED: 2, CHANNEL: 3, PACKET_IN: 4, STRAY: 5, TOO_LONG: 6 } as const;

/** Values of `instance_type`. */
export const [FROM_WIRE, RECIRCULATED, RESUBMITTED] = [0, 4, 6];

export interface ChannelOptions {
  readonly cpuPort: number;
  readonly tag: number;
  /** The slots whose gates start shut. */
  readonly shut: ReadonlySet<number>;
}

/** An NF that has registers, as the channel sees it. */
export interface Stateful {
  readonly slot: number;
  readonly registers: readonly RegisterShape[];
  /** What its registers' names start with in the pipeline. */
  readonly prefix: string;
}

/** The channel while it is being built: a program of its own, which is then merged into the pipeline. */
export interface Draft extends ChannelOptions {
  readonly json: Bmv2Json;
  /** The header that holds a command's shim. */
  readonly shim: string;
  /** The field list that a packet keeps when the channel resubmits or recirculates it. */
  readonly list: Operand;
}

/** A program with nothing in it, in which to build what is then merged into a pipeline. */
export const emptyProgram = (): Bmv2Json =>
  bmv2Json.parse({
    header_types: [],
    headers: [],
    parsers: [{ name: "parser", id: 0, init_state: "start", parse_states: [] }],
    deparsers: [],
    pipelines: ["ingress", "egress"].map((name, id) => ({ name, id, init_table: null })),
  });

/** An empty channel. Its field list is to have the id `listId`, and keeps `carried` too. */
export function openDraft(options: ChannelOptions, shim: string, listId: number, carried: FieldRef[]): Draft {
  const json = emptyProgram();
  json.field_lists.push({
    name: nameOf("list"),
    id: listId,
    elements: [MARK, ...carried].map((ref) => field([...ref])),
  });
  return { ...options, json, shim, list: constant(listId) };
}

/**
 * Declares MARK in a finished pipeline. BMv2 zeroes each metadata field for every packet, which takes longer than a
 * conditional does. So the mark takes the place of standard metadata's padding.
 */
export function declareMark(program: Bmv2Json): void {
  const type = named(program.header_types, named(program.headers, STANDARD_METADATA).header_type);
  const isPadded = type.fields.at(-1)?.[0] === PADDING && !mentionedFields(program, STANDARD_METADATA).has(PADDING);
  const fields = isPadded ? type.fields.slice(0, -1) : type.fields;
  const spare = fields.reduce((bits, [, width]) => bits + Number(width), 0) % 8;
  type.fields = [...fields, [MARK[1], 8 * MARK_BYTES - spare, false]];
}

export function addHeader(
  json: Bmv2Json,
  name: string,
  fields: readonly (readonly [string, number])[],
  metadata = false,
): void {
  const typed = fields.map(([each, bits]): [string, number, boolean] => [each, bits, false]);
  json.header_types.push({ name, id: nextId(json.header_types), fields: typed });
  json.headers.push({ name, id: nextId(json.headers), header_type: name, metadata });
}

export const dirtyArray = (slot: number): string => nameOf(`dirty ${slot}`);
export const registerArray = (name: string): Operand => ({ type: "register_array", value: name });
export const header = (name: string): Operand => ({ type: "header", value: name });
export const plus = (ref: FieldRef, amount: number): Operand =>
  operation(field(ref), amount < 0 ? "-" : "+", constant(Math.abs(amount)));
export const isValid = (name: string): Operand => operation(field([name, "$valid$"]), "==", constant(1));

/** Skips to the primitive at `position` of the same action, unless `test` holds. */
export const unless = (test: Operand, position: number): Primitive =>
  primitive("_jump_if_zero", operation(null, "b2d", test), constant(position));

/** A cell of a gate, whose slot is known when the pipeline is built, or is in a field of the packet. */
export function gateIndex(slot: number | FieldRef, cell: GateCell | FieldRef): Operand {
  const offset = typeof cell === "string" ? GATE_CELLS.indexOf(cell) : cell;
  if (typeof slot === "number" && typeof offset === "number") return constant(slot * GATE_CELLS.length + offset);
  const operand = (value: number | FieldRef): Operand => (typeof value === "number" ? constant(value) : field(value));
  return operation(operation(operand(slot), "*", constant(GATE_CELLS.length)), "+", operand(offset));
}

/** Reads a cell of a gate into the command's field of the same name. */
export const readGate = (slot: number | FieldRef, cell: GateCell): Primitive =>
  primitive("register_read", field(command(cell)), registerArray(GATES), gateIndex(slot, cell));

export const writeGate = (slot: number | FieldRef, cell: GateCell, value: Operand): Primitive =>
  primitive("register_write", registerArray(GATES), gateIndex(slot, cell), value);

export const extract = (name: string): ParserOp => ({ op: "extract", parameters: [{ type: "regular", value: name }] });

/** One field of a parser's key, with its width in bytes. */
type Key = readonly [field: FieldRef, bytes: number];

/** Adds a parser state. A case gives a value for each field of the key, or null for any; with no match, `otherwise`. */
export function addState(
  json: Bmv2Json,
  name: string,
  ops: ParserOp[],
  otherwise: string | null,
  key: readonly Key[] = [],
  cases: readonly (readonly [values: readonly (number | null)[], next: string])[] = [],
): string {
  const hex = (values: readonly number[]): string =>
    `0x${key.map(([, bytes], at) => (values[at] ?? 0).toString(16).padStart(2 * bytes, "0")).join("")}`;
  const transitions: ParseState["transitions"] = cases.map(([values, next]) => ({
    type: "hexstr",
    value: hex(values.map((value) => value ?? 0)),
    mask: hex(key.map(([, bytes], at) => (values[at] === null ? 0 : 256 ** bytes - 1))),
    next_state: next,
  }));
  const states = named(json.parsers, "parser").parse_states;
  states.push({
    name: nameOf(name),
    id: nextId(states),
    parser_ops: ops,
    transition_key: key.map(([ref]) => field(ref)),
    transitions: [...transitions, { type: "default", next_state: otherwise }],
  });
  return nameOf(name);
}
