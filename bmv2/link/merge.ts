import type { Bmv2Json } from "../json/schema.ts";
import { named } from "./syntax.ts";

/** The lists whose ids nothing refers to. */
const PLAIN_LISTS = [
  "header_types",
  "header_stacks",
  "header_union_types",
  "header_union_stacks",
  "parse_vsets",
  "meter_arrays",
  "counter_arrays",
  "register_arrays",
  "calculations",
  "checksums",
] as const;

type Numbered = { id: number };

/** Moves the objects of a renamed resident into `linked`, under ids that follow those already there. */
export function merge(linked: Bmv2Json, resident: Bmv2Json): void {
  const header = append(linked.headers, resident.headers);
  const union = append(linked.header_unions, resident.header_unions);
  const action = append(linked.actions, resident.actions);
  for (const each of [...resident.header_stacks, ...resident.header_unions])
    each.header_ids = each.header_ids.map(header);
  for (const stack of resident.header_union_stacks) stack.header_union_ids = stack.header_union_ids.map(union);
  for (const list of PLAIN_LISTS) append<Numbered>(linked[list], resident[list]);
  linked.field_lists.push(...resident.field_lists);
  linked.learn_lists.push(...resident.learn_lists);

  append(named(linked.parsers, "parser").parse_states, named(resident.parsers, "parser").parse_states);

  for (const pipeline of resident.pipelines) {
    for (const table of pipeline.tables) {
      table.action_ids = table.action_ids.map(action);
      const calls = [table.default_entry ?? [], table.entries?.map((entry) => entry.action_entry) ?? []].flat();
      for (const call of calls) call.action_id = action(call.action_id);
    }
    const into = named(linked.pipelines, pipeline.name);
    for (const list of ["tables", "conditionals", "action_profiles"] as const) {
      // These ids must be unique across both pipelines.
      append<Numbered>(
        into[list],
        pipeline[list],
        linked.pipelines.flatMap((each): Numbered[] => each[list]),
      );
    }
  }

  // Error values are constants all over a program, so they stay. BMv2 only needs each to have a name.
  for (const [, value] of resident.errors) {
    if (!linked.errors.some(([, taken]) => taken === value)) linked.errors.push([`Error${value}`, value]);
  }
}

export function nextId(taken: readonly Numbered[]): number {
  return taken.reduce((next, { id }) => Math.max(next, id + 1), 0);
}

/** Returns the way from an old id to its new one. */
function append<T extends Numbered>(
  into: T[],
  added: readonly T[],
  taken: readonly Numbered[] = into,
): (id: number) => number {
  const first = nextId(taken);
  const ids = new Map(added.map(({ id }, index) => [id, first + index]));
  for (const [index, each] of added.entries()) into.push(Object.assign(each, { id: first + index }));
  return (id) => ids.get(id) ?? id;
}
