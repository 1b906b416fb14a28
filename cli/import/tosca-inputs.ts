import { isMapping, type Located } from "../../input/documents.ts";
import { Part } from "./part.ts";

/** The values that a VNFD's `get_input`s stand for. */
export interface Inputs {
  /** A part's value. An input that has none is refused. */
  valueOf(part: Part): unknown;
  /** Like `valueOf`, for a part that can be done without. */
  valueIfGiven(part: Part): unknown;
}

/** A parameter file is a flat mapping, or declares its inputs like a template, with a `value` or a `default`. */
export function inputsOf(declared: Part, parameters: Located | undefined): Inputs {
  const values = new Map(declarations(declared));
  if (parameters) {
    const root = new Part(parameters, parameters.value);
    if (!isMapping(root.value))
      throw root.error("a parameter file maps names to values; write it like lease_id: finals");
    const nested = [root.get("topology_template").get("inputs"), root.get("inputs")].find(({ exists }) => exists);
    for (const [name, value] of declarations(nested ?? root, true)) values.set(name, value);
  }

  const nameIn = ({ value }: Part): string | undefined =>
    isMapping(value) && value.get_input !== undefined ? String(value.get_input) : undefined;
  const valueIfGiven = (part: Part): unknown => {
    const name = nameIn(part);
    return name === undefined ? part.value : values.get(name);
  };
  return {
    valueIfGiven,
    valueOf(part) {
      const [name, value] = [nameIn(part), valueIfGiven(part)];
      if (name === undefined || value !== undefined) return value;
      const remedy = parameters
        ? `add "${name}: VALUE" to the parameter file`
        : "give a parameter file with --param-file";
      throw part.error(`the input ${name} has no value; ${remedy}`);
    },
  };
}

function declarations(inputs: Part, takesPlainValues = false): [string, unknown][] {
  return inputs.entries().flatMap(({ name, value }): [string, unknown][] => {
    const given = isMapping(value) ? (value.value ?? value.default) : takesPlainValues ? value : undefined;
    return given === undefined ? [] : [[name, given]];
  });
}
