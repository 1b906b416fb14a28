import type { Program } from "../../json/program.ts";
import type { Fields } from "../datapath/fields.ts";
import { HashInput } from "../datapath/hash.ts";
import { fault } from "../datapath/packet.ts";
import type { State } from "../datapath/state.ts";
import type { Surroundings } from "../datapath/surroundings.ts";

/*
 * Generated code is made only of numbers and of names that the compiler chose. Whatever else it
 * needs, a user's text included, reaches it through `bind`. These names are in scope:
 *
 *   fields           the Fields, whose arrays are also narrow, wide, valid, filled and starts
 *   hashInput        a HashInput
 *   packet           the Packet, which every function that needs it takes first
 *   args             in an action, its Call's values
 *   bytes, cursor    in the parser, the packet's bytes and how many of them it has taken
 */

/** The JavaScript for one program, as it is being written. */
export interface Unit {
  program: Program;
  fields: Fields;
  state: State;
  surroundings: Surroundings;
  /** The name by which generated code reaches `value`. */
  bind(value: unknown): string;
  /** The name of the function for `subject` in that `role`, which `define` gives as "(parameters) { body }" once. */
  declare(role: string, subject: object, define: () => string): string;
  /** Evaluates `expression` in the scope of all that was bound and declared. */
  evaluate(expression: string): unknown;
}

export function createUnit(program: Program, fields: Fields, state: State, surroundings: Surroundings): Unit {
  const bound = new Map<unknown, string>();
  const declared = new Map<string, Map<object, string>>();
  const pending: [name: string, define: () => string][] = [];
  return {
    program,
    fields,
    state,
    surroundings,
    bind(value) {
      const name = bound.get(value) ?? `bound${bound.size}`;
      bound.set(value, name);
      return name;
    },
    declare(role, subject, define) {
      const names = declared.get(role) ?? new Map<object, string>();
      const name = names.get(subject) ?? `${role}${names.size}`;
      if (!names.has(subject)) pending.push([name, define]);
      declared.set(role, names.set(subject, name));
      return name;
    },
    evaluate(expression) {
      // Definitions declare more as they go. Taking them in turn keeps a long pipeline off the stack.
      const functions: string[] = [];
      for (const [name, define] of pending) functions.push(`function ${name}${define()}`);
      const source = [
        '"use strict";',
        "const { narrow, wide, valid, filled, starts } = fields;",
        "let bytes, cursor = 0;",
        ...[...bound.values()].map((name, index) => `const ${name} = bound[${index}];`),
        ...functions,
        `return ${expression};`,
      ].join("\n");
      return new Function("fields", "hashInput", "bound", source)(fields, new HashInput(), [...bound.keys()]);
    },
  };
}

/** An expression that drops the packet. */
export function faultCode(unit: Unit, reason: string): string {
  return `${unit.bind(fault)}(${unit.bind(reason)})`;
}
