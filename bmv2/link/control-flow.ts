import type {
  Action,
  Bmv2Json,
  FieldRef,
  Operand,
  ParserOp,
  ParseState,
  Pipeline,
  Primitive,
  Table,
} from "../json/schema.ts";
import { nextId } from "./merge.ts";
import { constant, equal, named, parseStates } from "./syntax.ts";

/** The next table or conditional. Null ends the pipeline. */
export type Successor = string | null;

/** Adds a conditional, and returns its name. */
export function addBranch(
  pipeline: Pipeline,
  name: string,
  expression: Operand,
  then: Successor,
  otherwise: Successor,
): string {
  pipeline.conditionals.push({
    name,
    id: nextId(pipeline.conditionals),
    expression,
    true_next: then,
    false_next: otherwise,
  });
  return name;
}

/** Adds a keyless table that runs `primitives` before `next`, and returns where to start. */
export function addStep(
  program: Bmv2Json,
  pipeline: Pipeline,
  name: string,
  primitives: Primitive[],
  next: Successor,
): Successor {
  if (primitives.length === 0) return next;
  const id = nextId(program.actions);
  program.actions.push({ name, id, runtime_data: [], primitives });
  pipeline.tables.push({
    name,
    id: nextId(pipeline.tables),
    key: [],
    match_type: "exact",
    type: "simple",
    max_size: 1,
    with_counters: false,
    support_timeout: false,
    action_ids: [id],
    actions: [name],
    base_default_next: next,
    next_tables: { [name]: next },
    default_entry: { action_id: id, action_data: [], action_const: true, action_entry_const: true },
  });
  return name;
}

/** Gives a program a new first parser state, which runs `ops` once. */
export function startWith(program: Bmv2Json, name: string, ops: ParserOp[]): ParseState {
  const parser = named(program.parsers, "parser");
  const transitions = [{ type: "default" as const, next_state: parser.init_state }];
  const state = { name, id: nextId(parser.parse_states), parser_ops: ops, transition_key: [], transitions };
  parser.parse_states.push(state);
  parser.init_state = name;
  return state;
}

/** Replaces each primitive of an action with any number. Jumps, the new ones too, name their targets by the old positions. */
export function replacePrimitives(action: Action, replace: (primitive: Primitive, at: number) => Primitive[]): void {
  const replacements = action.primitives.map(replace);
  action.primitives = replacements.flat();
  for (const { op, parameters } of action.primitives) {
    const target = parameters.at(-1);
    if (op.startsWith("_jump") && target?.type === "hexstr") {
      parameters[parameters.length - 1] = constant(replacements.slice(0, Number(target.value)).flat().length);
    }
  }
}

/** Replaces each primitive of a program, those in its parser too. */
export function replaceEverywhere(program: Bmv2Json, replace: (primitive: Primitive) => Primitive[]): void {
  for (const action of program.actions) replacePrimitives(action, replace);
  for (const state of parseStates(program)) {
    state.parser_ops = state.parser_ops.flatMap((op): ParserOp[] =>
      op.op === "primitive" ? replace(op.parameters[0]).map((each) => ({ op: "primitive", parameters: [each] })) : [op],
    );
  }
}

/** Replaces every edge of a pipeline's graph, the one into its first node included. */
export function redirect(pipeline: Pipeline, to: (next: Successor) => Successor): void {
  pipeline.init_table = to(pipeline.init_table);
  for (const table of pipeline.tables) redirectTable(table, to);
  for (const conditional of pipeline.conditionals) {
    conditional.true_next = to(conditional.true_next ?? null);
    conditional.false_next = to(conditional.false_next ?? null);
  }
}

function redirectTable(table: Table, to: (next: Successor) => Successor): void {
  table.base_default_next = to(table.base_default_next ?? null);
  table.next_tables = Object.fromEntries(Object.entries(table.next_tables).map(([key, next]) => [key, to(next)]));
}

/** Ends the pipeline after any table whose action has raised the `exited` flag. */
export function honourExits(program: Bmv2Json, pipeline: Pipeline, exited: FieldRef, prefix: string): void {
  const raises = (primitive: Primitive): boolean => primitive.parameters[0]?.value === exited;
  const exiting = new Set(program.actions.filter((action) => action.primitives.some(raises)).map(({ id }) => id));
  const checks = new Map<string, string>();
  for (const table of pipeline.tables.filter(({ action_ids }) => action_ids.some((id) => exiting.has(id)))) {
    redirectTable(table, (next) => {
      if (next === null) return null;
      const check = checks.get(next) ?? addBranch(pipeline, `${prefix}before ${next}`, equal(exited, 1), null, next);
      checks.set(next, check);
      return check;
    });
  }
}
