import type { Bmv2Json, Operand, ParserOp, Pipeline } from "../json/schema.ts";
import { crashRisks } from "../json/validate.ts";
import { allNodes, constant, named, operation, parseStates } from "./syntax.ts";
import { guardVarbitCopies } from "./varbits.ts";

/**
 * Gives a meaning, in place, to what would abort BMv2, and changes nothing else that a program does.
 * Each guard is written so that the validator can prove it, so `crashRisks` then lists just what is left:
 * what p4c never writes, such as a division by a variable or a negative length, and a few rare cases.
 */
export function harden(program: Bmv2Json): void {
  guardVarbitCopies(program);
  if (crashRisks(program).length === 0) return;
  wrapIndexes(program);
  for (const state of parseStates(program)) {
    state.parser_ops = state.parser_ops.flatMap((op) => raiseByName(program, op));
  }
  for (const pipeline of program.pipelines) shareActions(program, pipeline);
}

/** P4 leaves a stack index past the end undefined. Here it wraps around, and a negative one is 0. */
function wrapIndexes(program: Bmv2Json): void {
  for (const node of allNodes(program)) {
    if (!("op" in node) || !node.op.startsWith("dereference_")) continue;
    if (typeof node.left?.value !== "string" || typeof node.right === "number") continue;
    const { header_ids } = named(program.header_stacks, node.left.value);
    node.right = operation(operation(node.right, "usat_cast", constant(32)), "%", constant(header_ids.length));
  }
}

/** Raises a computed error as the constant that it equals, and as the first error if it has no name. */
function raiseByName({ errors }: Bmv2Json, op: ParserOp): ParserOp[] {
  const [test, error] = op.op === "verify" ? op.parameters : [];
  if (!test || !error || error.type === "hexstr") return [op];
  const raise = (code: number, unless: Operand): ParserOp => ({
    op: "verify",
    parameters: [structuredClone(unless), constant(code)],
  });
  const each = errors.map(([, code]) => raise(code, operation(test, "or", operation(error, "!=", constant(code)))));
  return [...each, raise(errors[0]?.[1] ?? 0, test)];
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
