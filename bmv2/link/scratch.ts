import type { Bmv2Json, FieldRef, HeaderType, ParserOp } from "../json/schema.ts";
import { MAX_WIDTH } from "../json/values.ts";
import { nextId } from "./merge.ts";
import { allFieldRefs, allNodes, named } from "./syntax.ts";

/*
 * BMv2 zeroes every metadata field of a pipeline for every packet, so each resident would pay for
 * all the others' fields. It leaves a header's fields alone until that is made valid. So metadata
 * moves into a scratch header, which only the passes that need it make valid, and nothing emits.
 */

type Fields = HeaderType["fields"];

export interface Scratch {
  /** Zeroes it. */
  open: ParserOp[];
  /** What opening it adds to the `packet_length` that egress sees. */
  bytes: number;
}

export const NO_SCRATCH: Scratch = { open: [], bytes: 0 };

export const PADDING = "_padding";
const bitsIn = (fields: Fields): number => fields.reduce((sum, [, width]) => sum + Number(width), 0);

/** Makes a header type of these fields a whole number of bytes. */
function padded(fields: Fields): Fields {
  const real = fields.filter(([name]) => name !== PADDING);
  const spare = bitsIn(real) % 8;
  return spare === 0 ? real : [...real, [PADDING, 8 - spare, false]];
}

/** The metadata headers that a program uses only field by field, so that their fields can move or go. */
export function looseMetadata(program: Bmv2Json): Set<string> {
  const whole = new Set([
    ...allNodes(program).flatMap((node) =>
      "type" in node && (node.type === "header" || node.type === "regular") ? [node.value] : [],
    ),
    ...allFieldRefs(program).flatMap(([header, name]) => (name === "$valid$" ? [header] : [])),
  ]);
  const loose = program.headers.filter(
    ({ name, metadata, header_type }) =>
      metadata && !whole.has(name) && named(program.header_types, header_type).max_length === undefined,
  );
  return new Set(loose.map(({ name }) => name));
}

/** The names of a header's fields that a program mentions. */
export function mentionedFields(program: Bmv2Json, header: string): Set<string> {
  return new Set(allFieldRefs(program).flatMap(([owner, name]) => (owner === header ? [name] : [])));
}

/** Gives a loose header a type of its own, with only some of its fields. */
export function keepFields(program: Bmv2Json, name: string, kept: ReadonlySet<string>): void {
  const header = named(program.headers, name);
  const fields = padded(named(program.header_types, header.header_type).fields.filter(([each]) => kept.has(each)));
  header.header_type = `${name} trimmed`;
  program.header_types = program.header_types.filter((type) => type.name !== header.header_type);
  program.header_types.push({ name: header.header_type, id: nextId(program.header_types), fields });
}

/** Moves the mentioned fields that `moves` picks out of loose headers, into a new header called `name`. */
export function moveToScratch(program: Bmv2Json, name: string, moves: (ref: FieldRef) => boolean): Scratch {
  const loose = looseMetadata(program);
  const refs = [...new Set(allFieldRefs(program))].filter((ref) => loose.has(ref[0]) && moves(ref));
  const moved = new Map<string, Fields[number]>();
  const newName = ([header, field]: FieldRef): string => `${header.length} ${header}.${field}`;
  for (const ref of refs) {
    const { fields } = named(program.header_types, named(program.headers, ref[0]).header_type);
    for (const [field, ...type] of fields) if (field === ref[1]) moved.set(newName(ref), [newName(ref), ...type]);
  }
  const fields = padded([...moved.values()]);
  if (fields.length === 0 || bitsIn(fields) > MAX_WIDTH) return NO_SCRATCH;

  const emptied = new Set(refs.map(([header]) => header));
  for (const ref of refs) ref.splice(0, 2, name, newName(ref));
  for (const header of emptied) keepFields(program, header, mentionedFields(program, header));
  program.header_types.push({ name, id: nextId(program.header_types), fields });
  program.headers.push({ name, id: nextId(program.headers), header_type: name, metadata: false });
  const open: ParserOp = {
    op: "primitive",
    parameters: [{ op: "add_header", parameters: [{ type: "header", value: name }] }],
  };
  return { open: [open], bytes: bitsIn(fields) / 8 };
}

/** Removes the headers that a resident never mentions, since BMv2 spends time on each for every packet. */
export function dropUnusedHeaders(resident: Bmv2Json): void {
  const mentioned = new Set([
    ...allNodes(resident).flatMap((node) => ("type" in node && typeof node.value === "string" ? [node.value] : [])),
    ...allFieldRefs(resident).map(([header]) => header),
  ]);
  const members = new Set([...resident.header_stacks, ...resident.header_unions].flatMap((each) => each.header_ids));
  resident.headers = resident.headers.filter(({ name, id }) => mentioned.has(name) || members.has(id));
  const kept = new Set(resident.headers.map(({ name }) => name));
  for (const deparser of resident.deparsers) deparser.order = deparser.order.filter((name) => kept.has(name));
}
