import { invalid } from "../../base/fleet-error.ts";
import { inside, lookUp, must } from "./names.ts";
import type { Arithmetic, FieldPlace, HeaderPlace, Stack, Statement, Union, Value } from "./program.ts";
import { expect, parameter, resolveExpression, type Term } from "./resolve-expression.ts";
import { fieldOf, placeOf } from "./resolve-headers.ts";
import type { Operand, Operation, Primitive } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";
import { arithmetic, clamp, compare, constant, lowBits, read, unsigned } from "./values.ts";

/** A primitive's arity is the number of arguments that it takes after the scope. */
type Resolver = (scope: Scope, ...args: Operand[]) => Statement[];

const ZERO = constant(0);

const assign: Resolver = (scope, target, value) => [store(writable(scope, target), number(scope, value))];
const assignHeader: Resolver = (scope, target, source) => [copyHeader(header(scope, target), header(scope, source))];
const clone: Resolver = (scope, session, list) => [
  { kind: "clone", session: natural(scope, session, 15), list: listId(scope, list, "clone") },
];

const PRIMITIVES = new Map<string, Resolver>(
  Object.entries({
    assign,
    modify_field: assign,
    add: binary("+"),
    subtract: binary("-"),
    bit_and: binary("&"),
    bit_or: binary("|"),
    bit_xor: binary("^"),
    shift_left: binary("<<"),
    shift_right: binary(">>"),
    add_to_field: inPlace("+"),
    subtract_from_field: inPlace("-"),
    assign_VL: (scope, target, source) => [copyVarbit(plainField(scope, target), plainField(scope, source))],
    assign_header: assignHeader,
    copy_header: assignHeader,
    assign_union: (scope, target, source) =>
      copyUnion(expect("union", argument(scope, target)), expect("union", argument(scope, source))),
    assign_header_stack: (scope, target, source) => [copyStack(stack(scope, target), stack(scope, source), false)],
    assign_union_stack: (scope, target, source) => [copyStack(stack(scope, target), stack(scope, source), true)],
    add_header: (scope, target) => [{ kind: "addHeader", header: header(scope, target) }],
    add_header_fast: (scope, target) => [{ kind: "markValid", header: header(scope, target) }],
    remove_header: (scope, target) => [{ kind: "removeHeader", header: header(scope, target) }],
    push: shift("push"),
    pop: shift("pop"),

    drop: (scope) => drop(scope.intrinsics.get("standard_metadata.egress_spec"), multicastGroup(scope)),
    mark_to_drop(scope, target) {
      const place = header(scope, target);
      // BMv2 remembers the positions of the fields from the first header that it is given.
      must(place.shape === scope.headers.get("standard_metadata").shape, "it takes only standard_metadata");
      const hasGroup = place.shape.fields.some(({ name }) => name === "mcast_grp");
      return drop(fieldOf(place, "egress_spec"), hasGroup ? fieldOf(place, "mcast_grp") : undefined);
    },
    clone_ingress_pkt_to_egress: clone,
    clone_egress_pkt_to_egress: clone,
    resubmit: (scope, list) => [{ kind: "resubmit", list: listId(scope, list, "resubmit") }],
    recirculate: (scope, list) => [{ kind: "recirculate", list: listId(scope, list, "recirculate") }],
    generate_digest(scope, receiver, list) {
      number(scope, receiver);
      return [{ kind: "digest", list: listId(scope, list, "digest") }];
    },
    truncate: (scope, bytes) => [{ kind: "truncate", bytes: clamp(natural(scope, bytes, 64), unsigned(32)) }],

    modify_field_with_hash_based_offset(scope, target, base, calculation, size) {
      const modulus = clamp(natural(scope, size, 64), { min: 1n, max: unsigned(64).max });
      const offset = arithmetic("%", scope.calculations.get(nameOf("calculation", calculation)), modulus);
      return [store(writable(scope, target), lowBits(arithmetic("+", offset, natural(scope, base, 64)), 64))];
    },
    modify_field_rng_uniform(scope, target, from, to) {
      const [low, high] = [natural(scope, from, 64), natural(scope, to, 64)];
      const value: Value = { kind: "random", low, high, min: 0n, max: high.max };
      return [{ kind: "when", test: compare("<=", low, high), body: [store(writable(scope, target), value)] }];
    },
    count(scope, array, at) {
      const counter = scope.counters.get(nameOf("counter_array", array));
      must(counter, "a direct counter is counted by its table");
      const position = index(scope, at);
      return [ifBelow(position, counter.size, { kind: "count", counter, index: position })];
    },
    execute_meter(scope, array, at, target) {
      const meter = scope.meters.get(nameOf("meter_array", array));
      must(!meter.target, "a direct meter is run by its table");
      const colour: Value = { kind: "meter", meter, index: index(scope, at), min: 0n, max: 2n };
      return [ifBelow(colour.index, meter.size, store(plainField(scope, target), colour))];
    },
    register_read(scope, target, array, at) {
      const register = scope.registers.get(nameOf("register_array", array));
      const cell: Value = { kind: "register", register, index: index(scope, at), ...unsigned(register.width) };
      return [
        { kind: "traceRegister", access: "read", register, index: cell.index },
        ifBelow(cell.index, register.size, store(plainField(scope, target), cell)),
      ];
    },
    register_write(scope, array, at, source) {
      const register = scope.registers.get(nameOf("register_array", array));
      const [position, value] = [index(scope, at), lowBits(number(scope, source), register.width)];
      return [
        ifBelow(position, register.size, { kind: "writeRegister", register, index: position, value }),
        { kind: "traceRegister", access: "write", register, index: position },
      ];
    },

    no_op: (_scope) => [],
    exit: (_scope) => [{ kind: "exit" }],
    _jump: (scope, target) => [{ kind: "jump", target: jumpTarget(scope, target) }],
    _jump_if_zero: (scope, value, target) => [
      ifZero(number(scope, value), { kind: "jump", target: jumpTarget(scope, target) }),
    ],
    assert: (scope, value) => [ifZero(number(scope, value), { kind: "fault", reason: "an assert failed" })],
    assume: (scope, value) => [ifZero(number(scope, value), { kind: "fault", reason: "an assume failed" })],
    log_msg(scope, format, list) {
      must(format.type === "string" && list.type === "parameters_vector", "it takes a string and a list of values");
      const values = list.value.map((operand) => number(scope, operand));
      return [{ kind: "log", pieces: splitFormat(format.value, values.length), values }];
    },
  } satisfies Record<string, Resolver>),
);

export function resolvePrimitive(scope: Scope, { op, parameters }: Primitive): Statement[] {
  const resolve = lookUp("v1model primitive", PRIMITIVES, op);
  must(
    parameters.length === resolve.length - 1,
    `${op} takes ${resolve.length - 1} arguments, not ${parameters.length}`,
  );
  return inside(op, () => resolve(scope, ...parameters));
}

export function store(target: FieldPlace, value: Value): Statement {
  must(!target.type.varbit, `varbit ${target.type.name} can only be given another varbit`);
  return { kind: "assign", target, value };
}

export function copyVarbit(target: FieldPlace, source: FieldPlace): Statement {
  must(target.type.varbit && source.type.varbit, `${target.type.name} and ${source.type.name} must both be varbits`);
  return { kind: "copyVarbit", target, source };
}

function argument(scope: Scope, operand: Operand): Term {
  if (operand.type === "runtime_data") return { type: "number", is: parameter(scope, operand.value) };
  must(operand.type !== "local", "an action parameter outside an expression must have the type runtime_data");
  return resolveExpression(scope, operand.type === "expression" ? operand.value : operand);
}

function number(scope: Scope, operand: Operand): Value {
  return expect("number", argument(scope, operand));
}

/** An argument that BMv2 takes as an unsigned C integer. It keeps the low bits, and aborts on a negative value. */
function natural(scope: Scope, operand: Operand, width: number): Value {
  const value = number(scope, operand);
  must(value.max >= 0n, "an argument is negative");
  if (value.min < 0n) noteRisk(scope, "uses an index, an id or a bound that may be negative");
  return lowBits(value, width);
}

function index(scope: Scope, operand: Operand): Value {
  return natural(scope, operand, 32);
}

function header(scope: Scope, operand: Operand): HeaderPlace {
  return expect("header", argument(scope, operand));
}

function stack(scope: Scope, operand: Operand): Stack {
  return expect("stack", argument(scope, operand));
}

function writable(scope: Scope, operand: Operand): FieldPlace {
  const value = number(scope, operand);
  must(value.kind === "field" && !computes(operand), "its destination is not a field");
  return value.field;
}

/** An operation that changes nothing resolves to its operand, but BMv2 would write to a temporary. */
function computes(operand: Operand | Operation): boolean {
  if ("op" in operand) return operand.op !== "access_field";
  return operand.type === "expression" && computes(operand.value);
}

function plainField(scope: Scope, operand: Operand): FieldPlace {
  must(operand.type === "field", `it needs a named field, not an operand of type ${operand.type}`);
  return scope.field(operand.value);
}

function nameOf(type: Operand["type"], operand: Operand): string {
  must(operand.type === type && typeof operand.value === "string", `it needs a ${type}, not a ${operand.type}`);
  return operand.value;
}

function binary(op: Arithmetic): Resolver {
  return (scope, target, left, right) => [
    store(writable(scope, target), arithmetic(op, number(scope, left), number(scope, right))),
  ];
}

function shift(kind: "push" | "pop"): Resolver {
  return (scope, target, count) => {
    const shifted = stack(scope, target);
    must(shifted.elements.length > 0, `${shifted.name} has no elements`);
    return [{ kind, stack: shifted, count: clamp(natural(scope, count, 64), unsigned(31)) }];
  };
}

function inPlace(op: Arithmetic): Resolver {
  return (scope, target, value) => {
    const field = plainField(scope, target);
    return [store(field, arithmetic(op, read(field), number(scope, value)))];
  };
}

function ifBelow(position: Value, size: number, statement: Statement): Statement {
  return { kind: "when", test: compare("<", position, constant(size)), body: [statement] };
}

function ifZero(value: Value, statement: Statement): Statement {
  return { kind: "when", test: compare("==", value, ZERO), body: [statement] };
}

function multicastGroup(scope: Scope): FieldPlace | undefined {
  return scope.intrinsics.get("intrinsic_metadata.mcast_grp");
}

function drop(port: FieldPlace | undefined, group: FieldPlace | undefined): Statement[] {
  const dropPort: Value = { kind: "dropPort", ...unsigned(32) };
  return [...(port ? [store(port, dropPort)] : []), ...(group ? [store(group, ZERO)] : [])];
}

function copyHeader(target: HeaderPlace, source: HeaderPlace): Statement {
  must(target.shape === source.shape, `it copies a ${source.shape.name} into a ${target.shape.name}`);
  return { kind: "copyHeader", target, source };
}

function copyUnion(target: Union, source: Union): Statement[] {
  must(target.length === source.length, "it copies between unions of different types");
  return target.map((member, position) => copyHeader(placeOf(member), placeOf(source[position] ?? member)));
}

function copyStack(target: Stack, source: Stack, ofUnions: boolean): Statement {
  must(target.ofUnions === ofUnions && source.ofUnions === ofUnions, "it is given the other kind of stack");
  must(target.elements.length === source.elements.length, `${target.name} and ${source.name} differ in size`);
  copyUnion(target.elements[0] ?? [], source.elements[0] ?? []);
  return { kind: "copyStack", target, source };
}

function jumpTarget(scope: Scope, operand: Operand): Value {
  const target = number(scope, operand);
  must(target.min >= 0n, "its target may be negative");
  return clamp(target, unsigned(31));
}

function listId(scope: Scope, operand: Operand, use: "clone" | "resubmit" | "recirculate" | "digest"): Value {
  const id = natural(scope, operand, 16);
  const [kind, known] = use === "digest" ? ["learn list", scope.learnListIds] : ["field list", scope.fieldListIds];
  // Except for a clone, 0 stands for no request at all.
  if (id.kind !== "constant") noteRisk(scope, `computes the ${kind} for a ${use}, which may not exist`);
  else must(known.has(Number(id.min)) || (id.min === 0n && use !== "clone"), `there is no ${kind} ${id.min}`);
  return id;
}

/**
 * The text around each `{}`. BMv2 exits when it finds more or fewer than there are values, and it
 * overlooks one that starts the text or directly follows another.
 */
function splitFormat(format: string, valueCount: number): string[] {
  const pieces: string[] = [];
  let start = 0;
  for (let open = format.indexOf("{", 1); open >= 0; open = format.indexOf("{", open + 1)) {
    if (format[open - 1] === "\\") continue;
    const length = format.slice(open).search(/(?<!\\)\}/) + 1;
    if (length === 0) throw invalid('its text has a "{" that is never closed');
    pieces.push(format.slice(start, open));
    start = open + length;
    open = start;
  }
  must(
    pieces.length === valueCount,
    `BMv2 finds ${pieces.length} places in its text for ${valueCount} values (each "{}" needs some text before it)`,
  );
  return [...pieces, format.slice(start)].map((piece) => piece.replace(/\\([{}])/g, "$1"));
}
