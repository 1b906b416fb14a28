import type { Action, Bmv2Json, FieldRef, Operand, ParserOp, Pipeline, Primitive, Table } from "../json/schema.ts";
import { named, nodesOf, parseStates } from "./syntax.ts";

/*
 * Finds the fields that are live when a packet enters a program: those that some path reads before it has written
 * them. Only these need be zero at the start. A field is safe at a point if every path to that point has written it.
 * Whatever is in doubt counts as a read, and never as a write.
 */

/** The primitives that always write the whole of their first argument. A register read out of range writes nothing. */
const WRITERS = new Set(["assign", "modify_field_with_hash_based_offset"]);

/** A set of the header's fields, with a bit for each. */
type FieldSet = bigint;

/** A parser state, table or conditional. It turns what is written before it into what is written on each edge out. */
type Node = (written: FieldSet) => (readonly [next: Node | undefined, written: FieldSet])[];

/**
 * The fields of `header` that a program may read before it has written them. It must use the header only field by
 * field. An `exit` is not followed, so a program that has one must not read the header in egress.
 */
export function liveOnEntry(program: Bmv2Json, header: string): string[] {
  const names = named(program.header_types, named(program.headers, header).header_type).fields.map(([name]) => name);
  const bits = new Map(names.map((name, at) => [name, 1n << BigInt(at)]));
  const bitOf = ([owner, name]: FieldRef): FieldSet => (owner === header && bits.get(name)) || 0n;
  const actions = new Map(program.actions.map((action) => [action.id, action]));

  let live = 0n;
  function read(operands: readonly (Operand | null | undefined)[], written: FieldSet): void {
    for (const node of nodesOf(operands)) {
      if ("op" in node) continue;
      if (node.type === "field") live |= bitOf(node.value) & ~written;
      else if (node.type === "calculation") read(named(program.calculations, node.value).input, written);
    }
  }

  function run({ op, parameters }: Primitive, written: FieldSet): FieldSet {
    const [target, ...sources] = parameters;
    const isWrite = WRITERS.has(op) && target?.type === "field";
    read(isWrite ? sources : parameters, written);
    return isWrite ? written | bitOf(target.value) : written;
  }

  /** A jump may skip any write that follows it. */
  function runAction({ primitives }: Action, before: FieldSet): FieldSet {
    let [written, hasJumped] = [before, false];
    for (const primitive of primitives) {
      hasJumped ||= primitive.op.startsWith("_jump");
      const after = run(primitive, written);
      if (!hasJumped) written = after;
    }
    return written;
  }

  function runTable({ key, action_ids, type, default_entry }: Table, before: FieldSet): FieldSet {
    for (const { target } of key) live |= bitOf(target) & ~before;
    const outcomes = action_ids.flatMap((id) => actions.get(id) ?? []).map((action) => runAction(action, before));
    const alwaysActs = type === "simple" && default_entry && outcomes.length > 0;
    return alwaysActs ? outcomes.reduce((common, each) => common & each) : before;
  }

  /** Returns the first node of a pipeline that ends in `end`. */
  function nodesIn({ init_table, tables, conditionals }: Pipeline, end?: Node): Node | undefined {
    const nodes = new Map<string, Node>();
    const at = (name: string | null | undefined): Node | undefined => (name ? nodes.get(name) : end);
    for (const table of tables) {
      nodes.set(table.name, (before) => {
        const written = runTable(table, before);
        return [table.base_default_next, ...Object.values(table.next_tables)].map((next) => [at(next), written]);
      });
    }
    for (const { name, expression, true_next, false_next } of conditionals) {
      nodes.set(name, (written) => {
        read([expression], written);
        return [true_next, false_next].map((next) => [at(next), written]);
      });
    }
    return at(init_table);
  }

  const ingress = nodesIn(named(program.pipelines, "ingress"), nodesIn(named(program.pipelines, "egress")));
  const states = new Map<string | null, Node>();
  for (const { name, parser_ops, transition_key, transitions } of parseStates(program)) {
    states.set(name, (before) => {
      const edges: ReturnType<Node> = [];
      let written = before;
      for (const op of parser_ops) {
        // A parser error goes straight to ingress.
        if (canFail(op)) edges.push([ingress, written]);
        written = run(asPrimitive(op), written);
      }
      read(transition_key, written);
      const nexts = [ingress, ...transitions.map(({ next_state }) => states.get(next_state))];
      return [...edges, ...nexts.map((next) => [next, written] as const)];
    });
  }

  visit(states.get(named(program.parsers, "parser").init_state));
  read(readByTheSwitch(program), 0n);
  return names.filter((name) => live & bitOf([header, name]));
}

/** Runs each node that `first` leads to, and runs it again whenever a path is found on which less is written before it. */
function visit(first: Node | undefined): void {
  const onEntry = new Map<Node, FieldSet>();
  const pending = new Set(first ? [first] : []);
  for (const node of pending) {
    pending.delete(node);
    for (const [next, written] of node(onEntry.get(node) ?? 0n)) {
      if (!next) continue;
      const known = onEntry.get(next);
      const common = written & (known ?? written);
      if (common === known) continue;
      onEntry.set(next, common);
      pending.add(next);
    }
  }
}

function asPrimitive(op: ParserOp): Primitive {
  if (op.op === "primitive") return op.parameters[0];
  return { op: op.op === "set" ? "assign" : op.op, parameters: op.parameters };
}

const canFail = (op: ParserOp): boolean =>
  op.op !== "set" || nodesOf(op.parameters).some((node) => "type" in node && node.type === "lookahead");

/** What BMv2 reads outside of parser states, tables' keys, conditionals and actions. */
function readByTheSwitch(program: Bmv2Json): (Operand | null | undefined)[] {
  return [
    ...[...program.field_lists, ...program.learn_lists].flatMap(({ elements }) => elements),
    ...program.checksums.flatMap(({ target, calculation, if_cond }): (Operand | null | undefined)[] => [
      { type: "field", value: target },
      { type: "calculation", value: calculation },
      if_cond,
    ]),
    ...program.pipelines.flatMap(({ action_profiles }) =>
      action_profiles.flatMap((each) => each.selector?.input ?? []),
    ),
  ];
}
