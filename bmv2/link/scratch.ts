import type { Bmv2Json, FieldRef, HeaderType, ParserOp } from "../json/schema.ts";
import { MAX_WIDTH } from "../json/values.ts";
import { markValid } from "./mark-valid.ts";
import { nextId } from "./merge.ts";
import { allFieldRefs, allNodes, allPrimitives, constant, named, nodesOf, parseStates, set } from "./syntax.ts";

/*
 * BMv2 zeroes every metadata field of a pipeline for every packet, so each resident would pay for
 * all the others' fields. It leaves a header's fields alone. So metadata moves into a scratch header,
 * which nothing emits, and a pass zeroes only the fields that it might read before it has written them.
 */

type Fields = HeaderType["fields"];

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

/**
 * Moves the mentioned fields that `moves` picks out of loose headers, into a new header called `name`, and returns
 * whether there were any. The old fields stay declared, until `keepFields` or `dropUnusedHeaders` removes them.
 */
export function moveToScratch(program: Bmv2Json, name: string, moves: (ref: FieldRef) => boolean): boolean {
  const loose = looseMetadata(program);
  const refs = [...new Set(allFieldRefs(program))].filter((ref) => loose.has(ref[0]) && moves(ref));
  const moved = new Map<string, Fields[number]>();
  const newName = ([header, field]: FieldRef): string => `${header.length} ${header}.${field}`;
  for (const ref of refs) {
    const { fields } = named(program.header_types, named(program.headers, ref[0]).header_type);
    for (const [field, ...type] of fields) if (field === ref[1]) moved.set(newName(ref), [newName(ref), ...type]);
  }
  const fields = padded([...moved.values()]);
  if (fields.length === 0 || bitsIn(fields) > MAX_WIDTH) return false;

  for (const ref of refs) ref.splice(0, 2, name, newName(ref));
  program.header_types.push({ name, id: nextId(program.header_types), fields });
  program.headers.push({ name, id: nextId(program.headers), header_type: name, metadata: false });
  return true;
}

/** Zeroes these fields of a scratch header. It is made valid, since keys, hashes, digests and replicas skip one that is not. */
export function openScratch(name: string, zeroed: readonly string[]): ParserOp[] {
  return [{ op: "primitive", parameters: [markValid(name)] }, ...zeroed.map((each) => set([name, each], constant(0)))];
}

/** The operands that cannot raise a parser error, as a lookahead or the end of a stack can. */
const INFALLIBLE = new Set(["field", "hexstr", "bool", "expression"]);

/** Removes the parser's assignments to those fields of a scratch header that nothing reads. */
export function dropUnreadFields(program: Bmv2Json, header: string): void {
  const targetOf = (op: ParserOp): FieldRef | undefined => {
    const [target] = op.op === "set" ? op.parameters : [];
    if (op.op !== "set" || target?.type !== "field" || target.value[0] !== header) return undefined;
    return nodesOf(op.parameters).every((node) => "op" in node || INFALLIBLE.has(node.type)) ? target.value : undefined;
  };
  const states = parseStates(program);
  const targets = new Set(states.flatMap(({ parser_ops }) => parser_ops.map(targetOf)));
  const needed = new Set(
    allFieldRefs(program).flatMap((ref) => (ref[0] === header && !targets.has(ref) ? ref[1] : [])),
  );
  for (const state of states) {
    state.parser_ops = state.parser_ops.filter((op) => {
      const target = targetOf(op);
      return !target || needed.has(target[1]);
    });
  }
}

/**
 * Moves all the fields of the `guests` into the header `host`, as far as there is room, since BMv2 spends time on each
 * header for every packet. No two of their fields may have the same name.
 */
export function foldHeaders(program: Bmv2Json, host: string, guests: readonly string[]): void {
  const typeOf = (name: string): HeaderType => named(program.header_types, named(program.headers, name).header_type);
  const type = typeOf(host);
  const folded = new Set<string>();
  for (const guest of guests) {
    const fields = padded([...type.fields, ...typeOf(guest).fields]);
    if (bitsIn(fields) > MAX_WIDTH) continue;
    type.fields = fields;
    folded.add(guest);
  }
  for (const ref of allFieldRefs(program)) if (folded.has(ref[0])) ref[0] = host;
  for (const { parameters } of allPrimitives(program)) {
    for (const each of parameters) if (each.type === "header" && folded.has(each.value)) each.value = host;
  }
  removeHeaders(program, folded);
}

/** BMv2 needs the ids of those that are left to have no gaps. */
function removeHeaders(program: Bmv2Json, names: ReadonlySet<string>): void {
  program.headers = program.headers.filter(({ name }) => !names.has(name));
  const ids = new Map(program.headers.map(({ id }, at) => [id, at]));
  for (const [at, header] of program.headers.entries()) header.id = at;
  for (const each of [...program.header_stacks, ...program.header_unions]) {
    each.header_ids = each.header_ids.map((id) => ids.get(id) ?? id);
  }
  for (const deparser of program.deparsers) deparser.order = deparser.order.filter((name) => !names.has(name));
}

/** Removes the headers that a resident never mentions, since BMv2 spends time on each for every packet. */
export function dropUnusedHeaders(resident: Bmv2Json): void {
  const mentioned = new Set([
    ...allNodes(resident).flatMap((node) => ("type" in node && typeof node.value === "string" ? [node.value] : [])),
    ...allFieldRefs(resident).map(([header]) => header),
  ]);
  const members = new Set([...resident.header_stacks, ...resident.header_unions].flatMap((each) => each.header_ids));
  const unused = resident.headers.filter(({ name, id }) => !mentioned.has(name) && !members.has(id));
  removeHeaders(resident, new Set(unused.map(({ name }) => name)));
}
