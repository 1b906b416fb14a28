import { onEveryPath } from "../json/on-every-path.ts";
import type { Bmv2Json, FieldRef, Operand, ParserOp } from "../json/schema.ts";
import {
  allFieldRefs,
  allNodes,
  allPrimitives,
  constant,
  named,
  nodesOf,
  parserOperands,
  parseStates,
  set,
} from "./syntax.ts";

/*
 * BMv2 spends time on every header of a pipeline for every packet, and most programs have the same
 * few. Only one resident runs on a packet, so residents share the headers whose shapes are equal.
 *
 * An invalid header keeps what the last packet left in it, which would now be a neighbour's. So a
 * resident first zeroes each field of a shared header that it might read without having extracted it.
 */

/** The shim and the probe, which lead the deparser and are never shared. */
const FABRIC_HEADERS = 2;

/** The headers of a linked pipeline that a later resident may use too, with their shapes. */
export type Pool = Map<string, string>;

/** Starts with the headers by which the fabric classifies. It reads none of them while it is invalid. */
export function poolOf(fabric: Bmv2Json): Pool {
  const names = named(fabric.deparsers, "deparser").order.slice(FABRIC_HEADERS);
  return new Map(names.map((name) => [name, shapeOf(fabric, name)]));
}

function shapeOf(program: Bmv2Json, header: string): string {
  const { fields, max_length } = named(program.header_types, named(program.headers, header).header_type);
  return JSON.stringify([max_length, fields.map(([, width, signed, saturates]) => [width, !signed, !saturates])]);
}

/**
 * The headers that a resident can share: those that it emits once, and that it only extracts, adds,
 * removes, and uses field by field.
 */
export function sharableHeaders(resident: Bmv2Json): Set<string> {
  const { order } = named(resident.deparsers, "deparser");
  const members = new Set([...resident.header_stacks, ...resident.header_unions].flatMap((each) => each.header_ids));
  const sharable = new Set(
    order.filter(
      (name) => order.indexOf(name) === order.lastIndexOf(name) && !members.has(named(resident.headers, name).id),
    ),
  );
  const harmless = new Set<unknown>([
    ...allPrimitives(resident).flatMap(({ op, parameters }) => (/^(add|remove)_header$/.test(op) ? parameters : [])),
    ...allNodes(resident).flatMap((node) => ("op" in node && node.op === "valid" ? [node.right] : [])),
  ]);
  for (const node of allNodes(resident)) {
    if ("type" in node && node.type === "header" && !harmless.has(node)) sharable.delete(node.value);
  }
  for (const [header, name] of allFieldRefs(resident)) {
    if (sharable.has(header) && fieldsOf(resident, header).some((each) => each[0] === name && each[1] === "*")) {
      sharable.delete(header);
    }
  }
  return sharable;
}

/** The assignments that must come first in a resident's parser, if it is to use `shared` headers. */
export function scrub(resident: Bmv2Json, shared: ReadonlySet<string>): ParserOp[] {
  const safe = refsAfterExtraction(resident);
  const exposed = allFieldRefs(resident).filter((ref) => shared.has(ref[0]) && ref[1] !== "$valid$" && !safe.has(ref));
  return [...new Map(exposed.map((ref) => [JSON.stringify(ref), ref])).values()].map((ref) =>
    set([...ref], constant(0)),
  );
}

/**
 * Puts a resident's headers into the linked deparser, in their order; only the running resident's are
 * ever valid. Where the pool has a match in the right place, the resident uses that instead. Its
 * other `sharable` headers join the pool.
 */
export function overlay(linked: Bmv2Json, resident: Bmv2Json, sharable: ReadonlySet<string>, pool: Pool): void {
  const { order } = named(linked.deparsers, "deparser");
  const twins = new Map<string, string>();
  let next = FABRIC_HEADERS;
  for (const name of named(resident.deparsers, "deparser").order) {
    const shape = sharable.has(name) ? shapeOf(resident, name) : undefined;
    const at = shape ? order.findIndex((other, position) => position >= next && pool.get(other) === shape) : -1;
    const twin = order[at];
    if (twin) twins.set(name, twin);
    else order.splice(next, 0, name);
    if (shape && !twin) pool.set(name, shape);
    next = 1 + Math.max(at, next);
  }

  for (const ref of allFieldRefs(resident)) {
    const twin = twins.get(ref[0]);
    if (!twin) continue;
    const position = fieldsOf(resident, ref[0]).findIndex(([name]) => name === ref[1]);
    ref.splice(0, 2, twin, fieldsOf(linked, twin)[position]?.[0] ?? ref[1]);
  }
  for (const node of allNodes(resident)) {
    if ("type" in node && (node.type === "header" || node.type === "regular")) {
      node.value = twins.get(node.value) ?? node.value;
    }
  }
  resident.headers = resident.headers.filter(({ name }) => !twins.has(name));
}

function fieldsOf(program: Bmv2Json, header: string) {
  return named(program.header_types, named(program.headers, header).header_type).fields;
}

/** The parser's mentions of a field that come, on every path, after the extraction of its header. */
function refsAfterExtraction(program: Bmv2Json): Set<FieldRef> {
  const states = parseStates(program);
  const extracted = ({ op, parameters: [first] }: ParserOp): string[] =>
    op.startsWith("extract") && first && "type" in first && first.type === "regular" ? [first.value] : [];
  const onEntry = onEveryPath(states, named(states, named(program.parsers, "parser").init_state), (known, state) => {
    for (const header of state.parser_ops.flatMap(extracted)) known.add(header);
  });

  const safe = new Set<FieldRef>();
  for (const [state, entered] of onEntry) {
    const known = new Set(entered);
    const note = (operands: Operand[]): void => {
      for (const node of nodesOf(operands)) {
        if ("type" in node && node.type === "field" && known.has(node.value[0])) safe.add(node.value);
      }
    };
    for (const op of state.parser_ops) {
      note(parserOperands(op));
      for (const header of extracted(op)) known.add(header);
    }
    note(state.transition_key);
  }
  return safe;
}
