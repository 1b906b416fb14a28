import type { Bmv2Json, Operand, ParserOp, Pipeline } from "../json/schema.ts";
import { crashRisks } from "../json/validate.ts";
import { allNodes, argument, bare, constant, named, operation, parseStates } from "./syntax.ts";

/** No value of a resident is wider than this; `linkObstacles` sees to it. */
export const MOST_VALUE_BITS = 1 << 14;

/**
 * Gives a meaning, in place, to what would abort BMv2, and changes nothing else that a program does.
 * Each guard is written so that the validator can prove it, so `crashRisks` then lists just what is left.
 */
export function harden(program: Bmv2Json): void {
  if (crashRisks(program).length === 0) return;
  for (const node of allNodes(program)) {
    if (!("op" in node) || !node.left || typeof node.right === "number") continue;
    if (node.op === "/" || node.op === "%") {
      // Dividing by zero is dividing by one.
      node.left = notNegative(node.left);
      node.right = operation(notNegative(operation(node.right, "-", constant(1))), "+", constant(1));
    } else if (node.op.startsWith("dereference_") && typeof node.left.value === "string") {
      // An index past the end of a stack wraps around.
      const { header_ids } = named(program.header_stacks, node.left.value);
      node.right = operation(notNegative(node.right), "%", constant(header_ids.length));
    }
  }
  for (const state of parseStates(program)) state.parser_ops = state.parser_ops.flatMap((op) => hardenOp(program, op));
  for (const pipeline of program.pipelines) shareActions(program, pipeline);
}

const notNegative = (value: Operand): Operand => operation(value, "usat_cast", constant(MOST_VALUE_BITS));

function hardenOp({ errors }: Bmv2Json, op: ParserOp): ParserOp[] {
  if (op.op === "primitive") return [op];
  const [first] = op.parameters;
  const last = op.parameters.at(-1);
  if (!first || !last || last.type === "hexstr") return [op];
  if (op.op === "advance" || op.op === "extract_VL") {
    // A negative length is zero.
    return [{ op: op.op, parameters: [...op.parameters.slice(0, -1), argument(notNegative(bare(last)))] }];
  }
  if (op.op !== "verify") return [op];
  // A computed error is raised as the constant that it equals, and as the first error if it has no name.
  const raise = (code: number, unless: Operand): ParserOp => ({
    op: "verify",
    parameters: [structuredClone(unless), constant(code)],
  });
  const each = errors.map(([, code]) => raise(code, operation(first, "or", operation(last, "!=", constant(code)))));
  return [...each, raise(errors[0]?.[1] ?? 0, first)];
}

/**
 * p4c gives each table its own copy of an action. A member of a shared profile holds one of the
 * copies, and BMv2 aborts when it meets that in another table. So equal copies become one.
 */
function shareActions({ actions }: Bmv2Json, { tables }: Pipeline): void {
  const firsts = new Map<string, number>();
  for (const table of tables.filter(({ action_profile }) => action_profile !== undefined)) {
    const shared = (id: number): number => {
      const content = JSON.stringify([table.action_profile, { ...actions.find((each) => each.id === id), id: 0 }]);
      if (!firsts.has(content)) firsts.set(content, id);
      return firsts.get(content) ?? id;
    };
    table.action_ids = table.action_ids.map(shared);
    if (table.default_entry) table.default_entry.action_id = shared(table.default_entry.action_id);
  }
}
