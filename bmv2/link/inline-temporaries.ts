import type { Bmv2Json, FieldRef, Operand } from "../json/schema.ts";
import { replacePrimitives } from "./control-flow.ts";
import { SCALARS } from "./fabric-fields.ts";
import { allFieldRefs, parseStates } from "./syntax.ts";

/*
 * p4c puts a computed index, and a lookahead that a parser selects on, in a temporary. BMv2 takes both directly, and
 * writing a field is what it is slowest at. This is for the fabric only, in which p4c has masked each value to its width.
 */

/** Where the primitives that take an index have it. */
const INDEX_AT: Readonly<Record<string, number>> = { count: 1, register_read: 2 };

/** Replaces each temporary that is read once, straight after it is written, with its value. */
export function inlineTemporaries(fabric: Bmv2Json): void {
  const refs = allFieldRefs(fabric);
  const isSingleUse = ([header, name]: FieldRef): boolean =>
    header === SCALARS && name.startsWith("tmp") && refs.filter((ref) => `${ref}` === `${[header, name]}`).length === 2;
  const passesOn = (written: Operand | undefined, read: Operand | undefined): boolean =>
    written?.type === "field" &&
    read?.type === "field" &&
    `${written.value}` === `${read.value}` &&
    isSingleUse(written.value);

  for (const action of fabric.actions) {
    const { primitives } = action;
    replacePrimitives(action, (each, at) => {
      const [[target, value], next] = [each.parameters, primitives[at + 1]];
      const index = next && INDEX_AT[next.op];
      if (each.op !== "assign" || !value || !next || !index || !passesOn(target, next.parameters[index])) return [each];
      next.parameters[index] = value;
      return [];
    });
  }
  // BMv2 lets a key look past a short packet's end. Each state that the fabric selects so then fails to extract.
  for (const state of parseStates(fabric)) {
    const last = state.parser_ops.at(-1);
    const [target, value] = last?.op === "set" ? last.parameters : [];
    if (value?.type !== "lookahead" || !passesOn(target, state.transition_key[0])) continue;
    state.parser_ops.pop();
    state.transition_key[0] = value;
  }
}
