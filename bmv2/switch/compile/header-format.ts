import type { HeaderShape } from "../../json/program.ts";
import { appendBits, readBits } from "../datapath/bits.ts";
import { isWideField } from "../datapath/fields.ts";
import { readNarrow, readWide, writeNarrow, writeWide } from "./bit-fields.ts";
import type { Unit } from "./unit.ts";

/*
 * A header's fields to and from its bytes. Each function takes the bytes, where the header starts
 * in them, and the header's first slot. A varbit is whole bytes, so it moves what follows it by bytes.
 */

/** The name of the function that fills a header's fields. It takes the length of a varbit last. */
export function extractorCode(unit: Unit, shape: HeaderShape): string {
  return unit.declare("extract", shape, () => {
    const steps = laidOut(shape).map(({ type, slot, offset }) => {
      const { width } = type;
      if (type.varbit) {
        const value = `${unit.bind(readBits)}(bytes, 8 * at + ${offset}, varbitBits)`;
        return `wide[${slot}] = ${value}; narrow[${slot}] = varbitBits; at += varbitBits >> 3;`;
      }
      if (isWideField(type)) {
        const bits = readWide(unit, "at", offset, width);
        return `wide[${slot}] = ${type.signed ? `BigInt.asIntN(${width}, ${bits})` : bits};`;
      }
      const extend = type.signed ? `if (narrow[${slot}] >= ${2 ** (width - 1)}) narrow[${slot}] -= ${2 ** width};` : "";
      return `narrow[${slot}] = ${readNarrow("at", offset, width)}; ${extend}`;
    });
    return `(bytes, at, start, varbitBits) {\n${steps.join("\n")}\n}`;
  });
}

/** The name of the function that writes a header, and returns where it ends. */
export function emitterCode(unit: Unit, shape: HeaderShape): string {
  return unit.declare("emit", shape, () => {
    const steps = laidOut(shape).map(({ type, slot, offset }) => {
      if (type.varbit) {
        const append = `${unit.bind(appendBits)}(bytes, 8 * at + ${offset}, narrow[${slot}], wide[${slot}]);`;
        return `${append} at += narrow[${slot}] >> 3;\n`;
      }
      if (isWideField(type)) return writeWide(unit, "at", offset, type.width, `wide[${slot}]`);
      return writeNarrow("at", offset, type.width, `narrow[${slot}]`);
    });
    return `(bytes, at, start) {\n${steps.join("")}return at + ${shape.fixedBytes};\n}`;
  });
}

function laidOut({ fields }: HeaderShape) {
  let end = 0;
  return fields.map((type, position) => {
    const offset = end;
    if (!type.varbit) end += type.width;
    return { type, slot: `start + ${position}`, offset };
  });
}
