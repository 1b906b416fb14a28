import type { ParserState, ParserStep } from "../../json/program.ts";
import { compare, read } from "../../json/values.ts";
import { headerCode, numberCode, testCode } from "./expression.ts";
import { extractorCode } from "./header-format.ts";
import { statementCode } from "./statement.ts";
import { faultCode, type Unit } from "./unit.ts";

/** Bounds a parser loop that takes no bytes. */
const MAX_STATES = 1 << 18;

/** A function that parses a packet and verifies its checksums. Each state's function returns the next one. */
export function parserCode(unit: Unit): string {
  const { parser, checksums, errors } = unit.program;
  const states = new Map(parser.states.map((state) => [state.name, state]));
  const stateCode = (name: string | null): string => {
    const state = name === null ? undefined : states.get(name);
    return state ? unit.declare("state", state, () => defineState(state)) : "null";
  };
  const defineState = ({ steps, cases, otherwise }: ParserState): string => `(packet) {
    ${steps.map((step) => stepCode(unit, step)).join("\n")}
    ${cases.map(({ test, next }) => `if (${testCode(unit, test)}) return ${stateCode(next)};`).join("\n")}
    return ${stateCode(otherwise)};
  }`;
  const verifications = checksums
    .filter(({ verify }) => verify)
    .map(({ target, test, value }) => {
      const tests = [{ kind: "valid" as const, header: target.header }, test, compare("!=", value, read(target))];
      return `if (${tests.map((each) => testCode(unit, each)).join(" && ")}) packet.checksumError = 1;`;
    });
  return `(packet) => {
    bytes = packet.bytes;
    cursor = 0;
    packet.parserError = ${errors.get("NoError")};
    for (let state = ${stateCode(parser.first)}, visited = 0; state !== null; state = state(packet)) {
      if (++visited > ${MAX_STATES}) ${faultCode(unit, "the parser does not end")};
    }
    packet.payloadAt = cursor;
    ${verifications.join("\n")}
  }`;
}

function stepCode(unit: Unit, step: ParserStep): string {
  switch (step.kind) {
    case "extract":
      return `{ ${extractCode(unit, step)} }`;
    case "need":
      return needCode(unit, `${step.bytes}`);
    case "advance":
      return `{
        const bits = ${numberCode(unit, step.bits)};
        ${rejectIf(unit, "bits % 8 !== 0", "ParserInvalidArgument")}
        ${needCode(unit, "bits / 8")}
        cursor += bits >> 3;
      }`;
    case "verify":
      return `if (!${testCode(unit, step.test)}) { packet.parserError = ${numberCode(unit, step.error)}; return null; }`;
    default:
      return statementCode(unit, step);
  }
}

function extractCode(unit: Unit, { header, varbitBits }: Extract<ParserStep, { kind: "extract" }>): string {
  const { shape } = header;
  const stack = header.kind === "element" ? header.stack : undefined;
  // Like BMv2, this counts what the varbit holds from an earlier extract.
  const checks = varbitBits
    ? `const bits = ${numberCode(unit, varbitBits)};
      ${rejectIf(unit, "bits % 8 !== 0", "ParserInvalidArgument")}
      if (bits < 0) ${faultCode(unit, "a varbit's length is negative")};
      const size = fields.byteLength(id) + bits / 8;
      ${needCode(unit, "size")}
      ${rejectIf(unit, `size > ${shape.maxBytes}`, "HeaderTooShort")}`
    : `const bits = 0; ${needCode(unit, `${shape.fixedBytes}`)}`;
  return `${stack ? rejectIf(unit, `filled[${stack.id}] >= ${stack.elements.length}`, "StackOutOfBounds") : ""}
    const id = ${headerCode(unit, header)};
    ${checks}
    ${extractorCode(unit, shape)}(bytes, cursor, starts[id], bits);
    cursor += ${shape.fixedBytes} + (bits >> 3);
    fields.validate(id);
    ${stack ? `filled[${stack.id}]++;` : ""}`;
}

function needCode(unit: Unit, bytes: string): string {
  return rejectIf(unit, `bytes.length - cursor < ${bytes}`, "PacketTooShort");
}

function rejectIf(unit: Unit, condition: string, error: string): string {
  return `if (${condition}) { packet.parserError = ${unit.program.errors.get(error)}; return null; }`;
}
