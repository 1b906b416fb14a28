import type { Bmv2Json, Table } from "../json/schema.ts";
import { allFieldRefs, allNodes, parseStates } from "./syntax.ts";

/** Puts `prefix` before every name in a program, in place, its standard metadata's included. */
export function rename(program: Bmv2Json, prefix: string): void {
  const renamed = (name: string): string => prefix + name;
  const successor = (name: string | null | undefined): string | null => (name ? renamed(name) : null);

  for (const ref of allFieldRefs(program)) ref[0] = renamed(ref[0]);
  for (const node of allNodes(program)) {
    if ("op" in node || node.type === "field" || node.type === "hexstr" || node.type === "string") continue;
    if (typeof node.value === "string") node.value = renamed(node.value);
    else if (node.type === "stack_field" || node.type === "union_stack" || node.type === "union_stack_field") {
      node.value[0] = renamed(node.value[0]);
    }
  }

  for (const object of namedObjects(program)) object.name = renamed(object.name);
  for (const each of [...program.headers, ...program.header_stacks]) each.header_type = renamed(each.header_type);
  for (const each of [...program.header_unions, ...program.header_union_stacks])
    each.union_type = renamed(each.union_type);
  for (const member of program.header_union_types.flatMap((type) => type.headers)) member[1] = renamed(member[1]);
  for (const each of [...program.counter_arrays, ...program.meter_arrays]) each.binding &&= renamed(each.binding);
  for (const checksum of program.checksums) checksum.calculation = renamed(checksum.calculation);
  for (const deparser of program.deparsers) deparser.order = deparser.order.map(renamed);
  for (const parser of program.parsers) parser.init_state = renamed(parser.init_state);
  for (const transition of parseStates(program).flatMap((state) => state.transitions)) {
    transition.next_state = successor(transition.next_state);
    if (transition.type === "parse_vset") transition.value = successor(transition.value);
  }
  for (const pipeline of program.pipelines) {
    pipeline.init_table = successor(pipeline.init_table);
    for (const conditional of pipeline.conditionals) {
      conditional.true_next = successor(conditional.true_next);
      conditional.false_next = successor(conditional.false_next);
    }
    for (const table of pipeline.tables) {
      table.actions = table.actions.map(renamed);
      table.action_profile &&= renamed(table.action_profile);
      table.direct_meters &&= renamed(table.direct_meters);
      table.base_default_next = successor(table.base_default_next);
      table.next_tables = Object.fromEntries(
        Object.entries(table.next_tables).map(([key, next]) => [isOutcome(key) ? key : renamed(key), successor(next)]),
      );
    }
  }
}

function isOutcome(key: keyof Table["next_tables"]): boolean {
  return key === "__HIT__" || key === "__MISS__";
}

function namedObjects(program: Bmv2Json): { name: string }[] {
  return [
    program.header_types,
    program.headers,
    program.header_stacks,
    program.header_union_types,
    program.header_unions,
    program.header_union_stacks,
    program.field_lists,
    program.learn_lists,
    program.parse_vsets,
    program.meter_arrays,
    program.counter_arrays,
    program.register_arrays,
    program.calculations,
    program.actions,
    program.checksums,
    parseStates(program),
    ...program.pipelines.flatMap((pipeline) => [pipeline.tables, pipeline.conditionals, pipeline.action_profiles]),
  ].flat();
}
