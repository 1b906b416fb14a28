import type { FieldPlace, ResolvedAction, Statement, Value } from "../../json/program.ts";
import { clamp, fits, lowBits, rangeOf } from "../../json/values.ts";
import { wrapSigned } from "../datapath/arithmetic.ts";
import { isWideField } from "../datapath/fields.ts";
import type { Scalar } from "../datapath/packet.ts";
import { bigintCode, fieldCode, headerCode, numberCode, scalarCode, slotCode, testCode } from "./expression.ts";
import { faultCode, type Unit } from "./unit.ts";

/** Bounds a loop inside one action. */
const MAX_JUMPS = 1 << 20;

/** The name of an action's function, which takes the packet and the call's values. */
export function actionCode(unit: Unit, action: ResolvedAction): string {
  return unit.declare("action", action, () => {
    const primitives = action.body.map((statements) => blockCode(unit, statements));
    if (!action.body.some(jumps)) return `(packet, args) {\n${primitives.join("\n")}\n}`;
    return `(packet, args) {
      for (let primitive = 0, jumps = 0; jumps < ${MAX_JUMPS}; jumps++) switch (primitive) {
        ${primitives.map((code, position) => `case ${position}: ${code}`).join("\n")}
        default: return;
      }
      ${faultCode(unit, `action ${action.name} does not end`)};
    }`;
  });
}

/** Stores what the field's type keeps of `value`. */
export function assignCode(unit: Unit, target: FieldPlace, value: Value): string {
  const { type } = target;
  const [range, wide] = [rangeOf(type), isWideField(type)];
  if (type.signed && !type.saturating && !fits(value, range)) {
    const wrapped = `${unit.bind(wrapSigned)}(${bigintCode(unit, value)}, ${type.width})`;
    return `${fieldCode(unit, target)} = ${wide ? wrapped : `Number(${wrapped})`};`;
  }
  const kept = type.signed || type.saturating ? clamp(value, range) : lowBits(value, type.width);
  return `${fieldCode(unit, target)} = ${scalarCode(unit, kept, wide)};`;
}

export function statementCode(unit: Unit, statement: Statement): string {
  const number = (value: Value): string => numberCode(unit, value);
  switch (statement.kind) {
    case "assign":
      return assignCode(unit, statement.target, statement.value);
    case "when":
      return `if (${testCode(unit, statement.test)}) { ${blockCode(unit, statement.body)} }`;
    case "copyVarbit": {
      const [to, from] = [slotCode(unit, statement.target), slotCode(unit, statement.source)];
      return `wide[${to}] = wide[${from}]; narrow[${to}] = narrow[${from}];`;
    }
    case "addHeader":
      return `packet.length += fields.add(${headerCode(unit, statement.header)});`;
    case "markValid":
      return `fields.validate(${headerCode(unit, statement.header)});`;
    case "removeHeader":
      return `packet.length -= fields.remove(${headerCode(unit, statement.header)});`;
    case "copyHeader":
      return `fields.copy(${headerCode(unit, statement.target)}, ${headerCode(unit, statement.source)});`;
    case "copyStack":
      return `fields.copyStack(${unit.bind(statement.target)}, ${unit.bind(statement.source)});`;
    case "push":
    case "pop":
      return `fields.${statement.kind}(${unit.bind(statement.stack)}, ${number(statement.count)});`;
    case "count": {
      const { packets, bytes } = unit.state.counters(statement.counter);
      const count = `${unit.bind(packets)}[cell]++; ${unit.bind(bytes)}[cell] += packet.chargedBytes;`;
      const { trace } = unit.surroundings;
      const report = (index: number): void => trace?.({ kind: "count", counter: statement.counter, index });
      return `{ const cell = ${number(statement.index)}; ${count} ${trace ? `${unit.bind(report)}(cell);` : ""} }`;
    }
    case "writeRegister": {
      const [cells, index] = [unit.state.register(statement.register), number(statement.index)];
      if (cells instanceof Map) return `${unit.bind(cells)}.set(${index}, ${bigintCode(unit, statement.value)});`;
      return `${unit.bind(cells)}[${index}] = ${number(statement.value)};`;
    }
    case "traceRegister":
      return traceRegisterCode(unit, statement);
    case "clone":
      return `packet.session = ${number(statement.session)}; packet.cloneList = ${number(statement.list)};`;
    case "resubmit":
    case "recirculate":
    case "digest":
      return `packet.${statement.kind} = ${number(statement.list)} | 0;`;
    case "truncate":
      return `packet.truncateTo = Math.min(packet.truncateTo, ${number(statement.bytes)}) | 0;`;
    case "jump":
      return `primitive = ${number(statement.target)}; continue;`;
    case "log":
      return logCode(unit, statement.pieces, statement.values);
    case "fault":
      return `${faultCode(unit, statement.reason)};`;
    case "exit":
      return "packet.exited = true;";
  }
}

function blockCode(unit: Unit, statements: readonly Statement[]): string {
  return statements.map((statement) => statementCode(unit, statement)).join(" ");
}

function jumps(statements: readonly Statement[]): boolean {
  return statements.some(
    (statement) => statement.kind === "jump" || (statement.kind === "when" && jumps(statement.body)),
  );
}

function traceRegisterCode(
  unit: Unit,
  { access, register, index }: Extract<Statement, { kind: "traceRegister" }>,
): string {
  const { trace } = unit.surroundings;
  if (!trace) return "";
  const cells = unit.state.register(register);
  const report = (cell: number): void => {
    const held = cells instanceof Map ? cells.get(cell) : cells[cell];
    trace({
      kind: "register",
      access,
      register,
      index: cell,
      value: cell < register.size ? BigInt(held ?? 0) : undefined,
    });
  };
  return `${unit.bind(report)}(${numberCode(unit, index)});`;
}

function logCode(unit: Unit, pieces: readonly string[], values: readonly Value[]): string {
  const { log } = unit.surroundings;
  if (!log) return "";
  const write = (given: Scalar[]): void => log(pieces.map((piece, at) => `${piece}${given[at] ?? ""}`).join(""));
  return `${unit.bind(write)}([${values.map((value) => bigintCode(unit, value)).join(", ")}]);`;
}
