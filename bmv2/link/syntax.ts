import type { Bmv2Json, FieldRef, Operand, Operation, ParserOp, ParseState, Primitive } from "../json/schema.ts";

/* Writing and walking BMv2's JSON. */

export const field = (ref: FieldRef): Operand => ({ type: "field", value: ref });
export const constant = (value: number | bigint): Operand => ({ type: "hexstr", value: `0x${value.toString(16)}` });

export function operation(left: Operand | null, op: string, right: Operand): Operand {
  return { type: "expression", value: { op, left, right } };
}

export function choice(cond: Operand, left: Operand, right: Operand): Operand {
  return { type: "expression", value: { op: "?", cond, left, right } };
}

export const equal = (ref: FieldRef, value: number): Operand => operation(field(ref), "==", constant(value));

/** An expression as an argument, where it is wrapped once more. */
export function argument(operand: Operand): Operand {
  return operand.type === "expression" && "op" in operand.value ? { type: "expression", value: operand } : operand;
}

/** The reverse of `argument`. */
export function bare(operand: Operand): Operand {
  return operand.type === "expression" && "type" in operand.value ? operand.value : operand;
}

/** A copy of a primitive's argument, for use inside an expression. */
export const inline = (operand: Operand): Operand =>
  operand.type === "runtime_data" ? { ...operand, type: "local" } : structuredClone(bare(operand));

export const primitive = (op: string, ...operands: Operand[]): Primitive => ({
  op,
  parameters: operands.map(argument),
});

export const assign = (target: FieldRef, value: Operand): Primitive => primitive("assign", field(target), value);

/** An assignment in a parser state. */
export function set(target: FieldRef, value: Operand): ParserOp {
  return { op: "set", parameters: [field(target), argument(value)] };
}

export function parseStates(program: Bmv2Json): ParseState[] {
  return program.parsers.flatMap((parser) => parser.parse_states);
}

export function parserPrimitives(program: Bmv2Json): Primitive[] {
  return parseStates(program).flatMap((state) =>
    state.parser_ops.flatMap((op) => (op.op === "primitive" ? op.parameters : [])),
  );
}

export function allPrimitives(program: Bmv2Json): Primitive[] {
  return [...program.actions.flatMap((action) => action.primitives), ...parserPrimitives(program)];
}

/** The operands and operations inside `roots`, at any depth, with the roots. */
export function nodesOf(roots: Iterable<Operand | Operation | number | null | undefined>): (Operand | Operation)[] {
  const nodes: (Operand | Operation)[] = [];
  function visit(node: Operand | Operation | number | null | undefined): void {
    if (!node || typeof node === "number") return;
    nodes.push(node);
    if ("op" in node) {
      visit(node.cond);
      visit(node.left);
      visit(node.right);
    } else if (node.type === "expression") visit(node.value);
    else if (node.type === "parameters_vector") node.value.forEach(visit);
  }
  for (const root of roots) visit(root);
  return nodes;
}

export function parserOperands(op: ParserOp): Operand[] {
  return op.op === "primitive" ? op.parameters[0].parameters : op.parameters;
}

/** Every operand and operation in a program. */
export function allNodes(program: Bmv2Json): (Operand | Operation)[] {
  const roots = [
    ...program.actions.flatMap((action) => action.primitives.flatMap((primitive) => primitive.parameters)),
    ...parseStates(program).flatMap((state) => [...state.parser_ops.flatMap(parserOperands), ...state.transition_key]),
    ...[...program.field_lists, ...program.learn_lists].flatMap((list) => list.elements),
    ...program.calculations.flatMap((calculation) => calculation.input),
    ...program.checksums.map((checksum) => checksum.if_cond),
    ...program.pipelines.flatMap((pipeline) => [
      ...pipeline.conditionals.map((conditional) => conditional.expression),
      ...pipeline.action_profiles.flatMap((profile) => profile.selector?.input ?? []),
    ]),
  ];
  return nodesOf(roots);
}

/** Every mention of a header's field in a program. */
export function allFieldRefs(program: Bmv2Json): FieldRef[] {
  const inOperands: FieldRef[] = [];
  for (const node of allNodes(program)) if ("type" in node && node.type === "field") inOperands.push(node.value);
  return [
    ...inOperands,
    ...program.pipelines.flatMap((pipeline) => pipeline.tables.flatMap((table) => table.key.map((key) => key.target))),
    ...program.checksums.map((checksum) => checksum.target),
    ...program.meter_arrays.flatMap((meter) => (meter.result_target ? [meter.result_target] : [])),
  ];
}

/** The one with that name, which the validator has shown to exist. */
export function named<T extends { name: string }>(items: readonly T[], name: string): T {
  const found = items.find((item) => item.name === name);
  if (!found) throw new Error(`the program has nothing called ${name}`);
  return found;
}
