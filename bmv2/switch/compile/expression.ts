import type { Calculation, FieldPlace, HeaderPlace, MeterArray, Test, Value } from "../../json/program.ts";
import { fits, signed, unsigned } from "../../json/values.ts";
import { BITWISE, clampTo, dividend, divisor, randomBetween } from "../datapath/arithmetic.ts";
import { isNarrow, isWideField } from "../datapath/fields.ts";
import { HASHES } from "../datapath/hash.ts";
import { readNarrow, readWide } from "./bit-fields.ts";
import { faultCode, type Unit } from "./unit.ts";

/** An expression that can stand as any operand, and whether it gives a bigint. */
interface Code {
  text: string;
  wide: boolean;
}

type Operation = Extract<Value, { kind: "arithmetic" }>;

const [INT32, UINT32] = [signed(32), unsigned(32)];
const narrowCode = (text: string): Code => ({ text, wide: false });

/** A value as a number, which is exact if its range is narrow. */
export function numberCode(unit: Unit, value: Value): string {
  return scalarCode(unit, value, false);
}

export function bigintCode(unit: Unit, value: Value): string {
  return scalarCode(unit, value, true);
}

export function scalarCode(unit: Unit, value: Value, wide: boolean): string {
  if (value.kind === "constant") return literal(value.min, wide);
  const code = valueCode(unit, value);
  return code.wide === wide ? code.text : `${wide ? "BigInt" : "Number"}(${code.text})`;
}

/** The id of a header. */
export function headerCode(unit: Unit, place: HeaderPlace): string {
  if (place.kind === "header") return `${place.header.id}`;
  const { stack, member, index } = place;
  const ids = unit.bind(Int32Array.from(stack.elements, (element) => element[member]?.id ?? 0));
  const next = `filled[${stack.id}]`;
  const position = index === "next" ? next : index === "last" ? `${next} - 1` : numberCode(unit, index);
  return `(${ids}[${position}] ?? ${faultCode(unit, `an index is outside the stack ${stack.name}`)})`;
}

export function slotCode(unit: Unit, { header, position }: FieldPlace): string {
  if (header.kind === "header") return `${(unit.fields.starts[header.header.id] ?? 0) + position}`;
  return `starts[${headerCode(unit, header)}] + ${position}`;
}

/** A field, to read or to assign to. */
export function fieldCode(unit: Unit, field: FieldPlace): string {
  return `${isWideField(field.type) ? "wide" : "narrow"}[${slotCode(unit, field)}]`;
}

/** The colour that `meter`, a Meter or undefined, gives the packet. */
export function colourCode(unit: Unit, array: MeterArray, meter: string): string {
  const amount = array.unit === "bytes" ? "packet.chargedBytes" : "1";
  return `(${meter}?.colour(${amount}, ${unit.bind(unit.surroundings)}.nowUs()) ?? 0)`;
}

export function testCode(unit: Unit, test: Test): string {
  switch (test.kind) {
    case "literal":
      return `${test.value}`;
    case "compare": {
      const wide = !isNarrow(test.left) || !isNarrow(test.right);
      const op = test.op === "==" || test.op === "!=" ? `${test.op}=` : test.op;
      return `(${scalarCode(unit, test.left, wide)} ${op} ${scalarCode(unit, test.right, wide)})`;
    }
    case "logic": {
      const op = { and: "&&", or: "||", same: "===" }[test.op];
      return `(${testCode(unit, test.left)} ${op} ${testCode(unit, test.right)})`;
    }
    case "not":
      return `!${testCode(unit, test.test)}`;
    case "valid":
      if (test.header.kind === "header" && test.header.header.metadata) return "true";
      return `(valid[${headerCode(unit, test.header)}] === 1)`;
    case "equalHeaders":
      return `fields.equal(${headerCode(unit, test.left)}, ${headerCode(unit, test.right)})`;
  }
}

function literal(value: bigint, wide: boolean): string {
  const digits = `0x${(value < 0n ? -value : value).toString(16)}${wide ? "n" : ""}`;
  return value < 0n ? `(-${digits})` : digits;
}

function valueCode(unit: Unit, value: Value): Code {
  const wide = !isNarrow(value);
  switch (value.kind) {
    case "constant":
      return { text: literal(value.min, wide), wide };
    case "field":
      return { text: fieldCode(unit, value.field), wide: isWideField(value.field.type) };
    case "parameter":
      return { text: `args[${value.position}]`, wide };
    case "arithmetic":
      if (!wide && isNarrow(value.left) && isNarrow(value.right)) return narrowCode(narrowOperation(unit, value));
      return { text: `(${operands(unit, value, true).join(` ${value.op} `)})`, wide: true };
    case "clamp": {
      const needsBigint = wide || !isNarrow(value.value);
      const bounds = `${literal(value.min, needsBigint)}, ${literal(value.max, needsBigint)}`;
      const text = `${unit.bind(clampTo)}(${scalarCode(unit, value.value, needsBigint)}, ${bounds})`;
      return { text, wide: needsBigint };
    }
    case "choice": {
      const [ifTrue, ifFalse] = [scalarCode(unit, value.ifTrue, wide), scalarCode(unit, value.ifFalse, wide)];
      return { text: `(${testCode(unit, value.test)} ? ${ifTrue} : ${ifFalse})`, wide };
    }
    case "validBit":
      return narrowCode(`valid[${value.header.id}]`);
    case "stackSize":
      return narrowCode(`filled[${value.stack.id}]`);
    case "lookahead": {
      const { offset, width } = value;
      return { text: wide ? readWide(unit, "cursor", offset, width) : readNarrow("cursor", offset, width), wide };
    }
    case "hash": {
      const { calculation } = value;
      const name = unit.declare("hash", calculation, () => defineHash(unit, calculation));
      return { text: `${name}(packet)`, wide: calculation.algorithm === "identity" };
    }
    case "random": {
      const bounds = `${bigintCode(unit, value.low)}, ${bigintCode(unit, value.high)}`;
      return { text: `${unit.bind(randomBetween)}(${unit.bind(unit.surroundings.random)}, ${bounds})`, wide: true };
    }
    case "register": {
      const [cells, index] = [unit.bind(unit.state.register(value.register)), numberCode(unit, value.index)];
      return { text: wide ? `(${cells}.get(${index}) ?? 0n)` : `${cells}[${index}]`, wide };
    }
    case "meter": {
      const meter = `${unit.bind(unit.state.meters(value.meter))}.get(${numberCode(unit, value.index)})`;
      return narrowCode(colourCode(unit, value.meter, meter));
    }
    case "dropPort":
      return narrowCode(`${unit.surroundings.dropPort}`);
  }
}

function operands(unit: Unit, { op, left, right }: Operation, wide: boolean): [string, string] {
  const [a, b] = [scalarCode(unit, left, wide), scalarCode(unit, right, wide)];
  if (op !== "/" && op !== "%") return [a, b];
  return [left.min < 0n ? `${unit.bind(dividend)}(${a})` : a, right.min <= 0n ? `${unit.bind(divisor)}(${b})` : b];
}

function narrowOperation(unit: Unit, operation: Operation): string {
  const { op, left, right } = operation;
  const [a, b] = operands(unit, operation, false);
  // Past 64, a shift leaves nothing of a narrow value but its sign.
  const scale = right.kind === "constant" ? `${2 ** Math.min(Number(right.min), 64)}` : `2 ** Math.min(${b}, 64)`;
  switch (op) {
    case "&":
    case "|":
    case "^":
      // The operators see the low 32 bits of each operand, which is enough when the result has no more.
      if (fits(operation, INT32)) return `(${a} ${op} ${b})`;
      return fits(operation, UINT32) ? `((${a} ${op} ${b}) >>> 0)` : `${unit.bind(BITWISE[op])}(${a}, ${b})`;
    case "<<":
      return fits(operation, INT32) ? `(${a} << ${b})` : `(${a} * ${scale})`;
    case ">>":
      return fits(left, UINT32) && right.max < 32n ? `(${a} >>> ${b})` : `Math.floor(${a} / ${scale})`;
    case "/":
      return `Math.floor(${a} / ${b})`;
    default:
      return `(${a} ${op} ${b})`;
  }
}

function defineHash(unit: Unit, { algorithm, parts, withPayload }: Calculation): string {
  const add = (value: string, wide: boolean, width: number | string): string =>
    `hashInput.${wide ? "addWide" : "add"}(${value}, ${width});`;
  const steps = parts.map((part) => {
    if ("field" in part) {
      const { header, type } = part.field;
      const width = type.varbit ? `narrow[${slotCode(unit, part.field)}]` : type.width;
      const step = add(fieldCode(unit, part.field), isWideField(type), width);
      return `if (${testCode(unit, { kind: "valid", header })}) ${step}`;
    }
    const wide = !isNarrow(unsigned(part.width));
    const step = add(scalarCode(unit, part.value, wide), wide, part.width);
    return part.header && !part.header.metadata ? `if (valid[${part.header.id}] === 1) ${step}` : step;
  });
  return `(packet) {
    hashInput.start();
    ${steps.join("\n")}
    ${withPayload ? "hashInput.addPayload(packet);" : ""}
    return hashInput.finish(${unit.bind(HASHES[algorithm])});
  }`;
}
