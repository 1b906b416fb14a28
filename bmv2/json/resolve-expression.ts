import { invalid } from "../../base/fleet-error.ts";
import { must } from "./names.ts";
import type { Arithmetic, Comparison, HeaderPlace, Stack, Test, Union, Value } from "./program.ts";
import { elementOf, fieldOf, placeOf } from "./resolve-headers.ts";
import type { Operand, Operation } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";
import * as values from "./values.ts";

interface Types {
  number: Value;
  boolean: Test;
  header: HeaderPlace;
  union: Union;
  stack: Stack;
}

/** BMv2 evaluates each type on a stack of its own, so a mistyped operand pops an empty one. */
export type Term = { [T in keyof Types]: { type: T; is: Types[T] } }[keyof Types];

const ARITHMETIC: readonly Arithmetic[] = ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"];
const ORDERINGS: readonly Comparison[] = ["<", "<=", ">", ">="];
const ZERO = values.constant(0);
const ONE = values.constant(1);

const number = (is: Value): Term => ({ type: "number", is });
const boolean = (is: Test): Term => ({ type: "boolean", is });

export function expect<T extends keyof Types>(type: T, term: Term): Types[T] {
  must(term.type === type, `a ${term.type} is used where a ${type} is needed`);
  return term.is as Types[T];
}

/** Resolves an operand that stands inside an expression, or is a whole condition. */
export function resolveExpression(scope: Scope, operand: Operand | Operation | number | null | undefined): Term {
  must(typeof operand === "object" && operand !== null, "an operator lacks an operand");
  must("type" in operand, "an operation is not wrapped as an expression");
  switch (operand.type) {
    case "expression":
      must("op" in operand.value, "an expression is wrapped once too often");
      return resolveOperation(scope, operand.value);
    case "hexstr":
      return number(values.constant(values.parseHex(operand.value)));
    case "bool":
      return boolean({ kind: "literal", value: operand.value });
    case "field":
      return number(scope.value(operand.value));
    case "local":
      return number(parameter(scope, operand.value));
    case "stack_field": {
      const [stack, field] = operand.value;
      return number(values.read(fieldOf(lastOf(scope, scope.stacks.get(stack), 0), field)));
    }
    case "header":
      return { type: "header", is: placeOf(scope.headers.get(operand.value)) };
    case "header_union":
      return { type: "union", is: scope.unions.get(operand.value) };
    case "header_stack":
      return { type: "stack", is: scope.stacks.get(operand.value) };
    case "header_union_stack":
      return { type: "stack", is: scope.unionStacks.get(operand.value) };
    default:
      throw invalid(`an operand of type ${operand.type} cannot stand here`);
  }
}

export function parameter(scope: Scope, position: number): Value {
  const range = scope.parameters[position];
  must(range, `there is no action parameter ${position}`);
  return { kind: "parameter", position, min: range.min, max: range.max };
}

export function lastOf(scope: Scope, stack: Stack, member: number): HeaderPlace {
  if (!scope.filledStacks.has(stack.name)) noteRisk(scope, `reads the last element of ${stack.name}, maybe empty`);
  return elementOf(stack, member, "last");
}

function resolveOperation(scope: Scope, { op, left, right, cond }: Operation): Term {
  const as = <T extends keyof Types>(type: T, operand: Operand | number | null | undefined): Types[T] =>
    expect(type, resolveExpression(scope, operand));
  const only = <T extends keyof Types>(type: T): Types[T] => {
    must(!left, `operator ${op} takes one operand`);
    return as(type, right);
  };
  const arithmetic = ARITHMETIC.find((known) => known === op);
  if (arithmetic) {
    const first = !left && (op === "+" || op === "-") ? ZERO : as("number", left);
    return number(calculate(scope, arithmetic, first, as("number", right)));
  }
  const ordering = ORDERINGS.find((known) => known === op);
  if (ordering) return boolean(values.compare(ordering, as("number", left), as("number", right)));

  switch (op) {
    case "==":
    case "!=": {
      const test = equality(resolveExpression(scope, left), resolveExpression(scope, right));
      return boolean(op === "==" ? test : { kind: "not", test });
    }
    case "and":
    case "or":
      return boolean({ kind: "logic", op, left: as("boolean", left), right: as("boolean", right) });
    case "not":
      return boolean({ kind: "not", test: only("boolean") });
    case "~":
      return number(values.arithmetic("-", values.constant(-1), only("number")));
    case "d2b":
      return boolean(values.compare("!=", only("number"), ZERO));
    case "b2d":
      return number(values.choice(only("boolean"), ONE, ZERO));
    case "valid":
      return boolean({ kind: "valid", header: only("header") });
    case "valid_union":
      return boolean(anyOf(only("union").map((member) => ({ kind: "valid", header: placeOf(member) }))));
    case "?":
      return select(as("boolean", cond), resolveExpression(scope, left), resolveExpression(scope, right));
    case "two_comp_mod":
      return number(values.signExtend(as("number", left), widthOf(as("number", right))));
    case "sat_cast":
      return number(values.clamp(as("number", left), values.signed(widthOf(as("number", right)))));
    case "usat_cast":
      return number(values.clamp(as("number", left), values.unsigned(widthOf(as("number", right)))));
    case "size_stack":
      return number(sizeOf(only("stack")));
    case "last_stack_index":
      return number(values.lowBits(values.arithmetic("-", sizeOf(only("stack")), ONE), 64));
    case "dereference_stack":
    case "dereference_header_stack":
      return { type: "header", is: element(scope, as("stack", left), as("number", right)) };
    case "access_field": {
      must(typeof right === "number", "access_field needs the position of a field");
      const header = as("header", left);
      // The validity bit is a hidden field after the last real one.
      if (right === header.shape.fields.length) return number(values.choice({ kind: "valid", header }, ONE, ZERO));
      return number(values.read(fieldOf(header, right)));
    }
    default:
      throw invalid(`operator ${op} is not supported`);
  }
}

function calculate(scope: Scope, op: Arithmetic, left: Value, right: Value): Value {
  if (op === "/" || op === "%") {
    must(left.max >= 0n && right.max > 0n, "it divides by zero, or with a negative number");
    if (left.min < 0n || right.min <= 0n) noteRisk(scope, "divides by a value that may be zero");
  }
  return values.arithmetic(op, left, right);
}

function equality(left: Term, right: Term): Test {
  switch (left.type) {
    case "number":
      return values.compare("==", left.is, expect("number", right));
    case "boolean":
      return { kind: "logic", op: "same", left: left.is, right: expect("boolean", right) };
    case "header":
      return { kind: "equalHeaders", left: left.is, right: expect("header", right) };
    case "union": {
      const others = expect("union", right);
      return anyOf(
        left.is.flatMap((member, position): Test[] => {
          const other = others[position];
          return other ? [{ kind: "equalHeaders", left: placeOf(member), right: placeOf(other) }] : [];
        }),
      );
    }
    case "stack":
      throw invalid("stacks cannot be compared");
  }
}

function anyOf(tests: Test[]): Test {
  if (tests.length <= 1) return tests[0] ?? { kind: "literal", value: false };
  const half = tests.length >> 1;
  return { kind: "logic", op: "or", left: anyOf(tests.slice(0, half)), right: anyOf(tests.slice(half)) };
}

function select(test: Test, ifTrue: Term, ifFalse: Term): Term {
  if (ifTrue.type !== "boolean")
    return number(values.choice(test, expect("number", ifTrue), expect("number", ifFalse)));
  const bit = (term: Term): Value => values.choice(expect("boolean", term), ONE, ZERO);
  return boolean(values.compare("!=", values.choice(test, bit(ifTrue), bit(ifFalse)), ZERO));
}

function widthOf(width: Value): number {
  const inRange = values.fits(width, { min: 1n, max: BigInt(values.MAX_WIDTH) });
  must(width.kind === "constant" && inRange, `a cast needs a constant width of 1 to ${values.MAX_WIDTH} bits`);
  return Number(width.min);
}

function sizeOf(stack: Stack): Value {
  return { kind: "stackSize", stack, min: 0n, max: BigInt(stack.elements.length) };
}

function element(scope: Scope, stack: Stack, index: Value): HeaderPlace {
  const last = BigInt(stack.elements.length - 1);
  must(!stack.ofUnions, `${stack.name} holds unions, not headers`);
  must(index.min <= last && index.max >= 0n, `an index is past the end of ${stack.name}`);
  if (!values.fits(index, { min: 0n, max: last })) noteRisk(scope, `indexes ${stack.name}, maybe past its end`);
  return elementOf(stack, 0, index);
}
