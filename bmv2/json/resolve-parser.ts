import { invalid } from "../../base/fleet-error.ts";
import { allOnes } from "../../p4/bytes.ts";
import { define, inside, must, type Names } from "./names.ts";
import { onEveryPath } from "./on-every-path.ts";
import type { HeaderPlace, ParserState, ParserStep, Program, Test, Value } from "./program.ts";
import { expect, lastOf, resolveExpression } from "./resolve-expression.ts";
import { elementOf, fieldOf, placeOf } from "./resolve-headers.ts";
import { copyVarbit, resolvePrimitive, store } from "./resolve-primitive.ts";
import type { Bmv2Json, Operand, ParserOp, ParseState } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";
import * as values from "./values.ts";

/** BMv2 does not check that a lookahead stays inside the packet, so a long one leaves its heap. */
const MAX_LOOKAHEAD_BITS = 1 << 15;
const LOADED_AFTER_PARSERS = new Set(["register_array", "counter_array", "meter_array", "calculation"]);
const ARITY = { extract: 1, extract_VL: 2, set: 2, verify: 2, advance: 1, primitive: 1 };

interface ParserScope extends Scope {
  errorCodes: ReadonlySet<number>;
  valueSets: Names<number>;
}

interface Key {
  value: Value;
  bytes: number;
}

export function resolveParser(outer: Scope, json: Bmv2Json, errors: Map<string, number>): Program["parser"] {
  const [parser] = json.parsers;
  must(json.parsers.length === 1 && parser?.name === "parser", 'simple_switch needs one parser, named "parser"');
  const sources = define("parser state", parser.parse_states, (state) => state);
  const valueSets = define("value set", json.parse_vsets, (set) => set.compressed_bitwidth);
  const errorCodes = new Set(errors.values());
  const filled = onEveryPath(sources.all, sources.get(parser.init_state), (stacks, state) => {
    for (const op of state.parser_ops) trackStacks(stacks, op);
  });
  const states = sources.all.map((state) => {
    const place = `parser state ${state.name}`;
    const filledStacks = new Set(filled.get(state) ?? []);
    // Nothing in a state that is never reached can do harm.
    const crashRisks = filled.has(state) ? outer.crashRisks : new Set<string>();
    const scope = { ...outer, place, filledStacks, crashRisks, errorCodes, valueSets };
    return inside(place, () => {
      const steps = state.parser_ops.flatMap((op) => {
        const resolved = resolveOp(scope, op);
        trackStacks(filledStacks, op);
        return resolved;
      });
      for (const { next_state } of state.transitions) if (next_state !== null) sources.get(next_state);
      return { name: state.name, steps, ...resolveTransitions(scope, state) };
    });
  });
  return { first: parser.init_state, states };
}

/** Keeps `filled` to the stacks that are sure to have an element after this operation. */
function trackStacks(filled: Set<string>, { op, parameters: [first] }: ParserOp): void {
  if (op === "primitive" && first && "op" in first && /^pop$|_stack$/.test(first.op)) filled.clear();
  if (!op.startsWith("extract") || !first || "op" in first) return;
  if (first.type === "stack") filled.add(first.value);
  if (first.type === "union_stack") filled.add(first.value[0]);
}

function resolveOp(scope: ParserScope, op: ParserOp): ParserStep[] {
  if (op.op === "primitive") {
    must(!op.parameters[0].op.startsWith("_jump"), "a parser cannot jump");
    must(
      !op.parameters[0].parameters.some(({ type }) => LOADED_AFTER_PARSERS.has(type)),
      "BMv2 cannot load a parser that uses a register, counter, meter or hash; move that into a control",
    );
    return resolvePrimitive(scope, op.parameters[0]);
  }
  const [first, second] = op.parameters;
  must(first && op.parameters.length === ARITY[op.op], `${op.op} takes ${ARITY[op.op]} arguments`);
  switch (op.op) {
    case "extract":
    case "extract_VL": {
      const header = extractTarget(scope, first);
      const hasVarbit = header.shape.maxBytes !== undefined;
      must(hasVarbit === (op.op === "extract_VL"), "a header takes extract_VL if it has a varbit, and only then");
      if (!second) return [{ kind: "extract", header }];
      must(second.type === "expression", "extract_VL needs its length as an expression");
      return [{ kind: "extract", header, varbitBits: values.clamp(length(scope, second), values.signed(32)) }];
    }
    case "advance":
      return [{ kind: "advance", bits: values.lowBits(length(scope, first), 64) }];
    case "verify": {
      const error = expect("number", resolveExpression(scope, second));
      if (error.kind !== "constant") noteRisk(scope, "computes an error, which may have no name");
      else must(scope.errorCodes.has(Number(error.min)), `it raises error ${error.min}, which has no name`);
      const test = expect("boolean", resolveExpression(scope, first));
      return [{ kind: "verify", test, error: values.lowBits(error, 31) }];
    }
    case "set":
      must(second, "set takes 2 arguments");
      return resolveSet(scope, first, second);
  }
}

function resolveSet(scope: Scope, destination: Operand, source: Operand): ParserStep[] {
  must(destination.type === "field", `set needs a named field, not an operand of type ${destination.type}`);
  const target = scope.field(destination.value);
  if (target.type.varbit && source.type === "field") return [copyVarbit(target, scope.field(source.value))];
  if (source.type !== "lookahead") return [store(target, number(scope, source))];
  const { value, bytes } = lookahead(source.value);
  const keepsSign = target.type.signed && target.type.width === source.value[1];
  return [{ kind: "need", bytes }, store(target, keepsSign ? values.signExtend(value, target.type.width) : value)];
}

function number(scope: Scope, operand: Operand): Value {
  const { type } = operand;
  must(type === "field" || type === "hexstr" || type === "expression", `an operand of type ${type} cannot stand here`);
  return expect("number", resolveExpression(scope, operand.type === "expression" ? operand.value : operand));
}

function length(scope: Scope, operand: Operand): Value {
  const bits = number(scope, operand);
  must(bits.max >= 0n, "a length is negative");
  if (bits.min < 0n) noteRisk(scope, "uses a length that may be negative");
  return bits;
}

function lookahead([offset, width]: [number, number]): Key {
  must(width > 0 && offset + width <= MAX_LOOKAHEAD_BITS, `a lookahead must be of 1 to ${MAX_LOOKAHEAD_BITS} bits`);
  return { value: { kind: "lookahead", offset, width, ...values.unsigned(width) }, bytes: Math.ceil(width / 8) };
}

function extractTarget(scope: Scope, operand: Operand): HeaderPlace {
  if (operand.type === "regular") return placeOf(scope.headers.get(operand.value));
  if (operand.type === "stack") return elementOf(scope.stacks.get(operand.value), 0, "next");
  must(operand.type === "union_stack", `cannot extract into an operand of type ${operand.type}`);
  const stack = scope.unionStacks.get(operand.value[0]);
  return elementOf(stack, stack.memberNames.indexOf(operand.value[1]), "next");
}

function resolveKey(scope: Scope, operand: Operand): Key {
  const bitsOf = (value: Value): Key => {
    const { width, varbit } = value.kind === "field" ? value.field.type : { width: 1, varbit: false };
    must(!varbit, "it selects on a varbit");
    return { value: values.lowBits(value, width), bytes: Math.ceil(width / 8) };
  };
  switch (operand.type) {
    case "lookahead":
      return lookahead(operand.value);
    case "field":
    case "stack_field":
      return bitsOf(expect("number", resolveExpression(scope, operand)));
    case "union_stack_field": {
      const [name, member, field] = operand.value;
      const stack = scope.unionStacks.get(name);
      return bitsOf(values.read(fieldOf(lastOf(scope, stack, stack.memberNames.indexOf(member)), field)));
    }
    default:
      throw invalid(`it selects on an operand of type ${operand.type}`);
  }
}

function resolveTransitions(scope: ParserScope, state: ParseState): Pick<ParserState, "cases" | "otherwise"> {
  must(state.transition_key.length <= 256, "it selects on more than 256 fields");
  const keys = state.transition_key.map((operand) => resolveKey(scope, operand));
  const bytes = keys.reduce((sum, key) => sum + key.bytes, 0);
  const cases: ParserState["cases"] = [];
  let otherwise: string | null = null;
  for (const { type = "hexstr", value, mask, next_state: next } of state.transitions) {
    if (type === "default" || (type === "hexstr" && value === "default")) {
      otherwise = next;
    } else if (type === "parse_vset") {
      // P4Runtime cannot fill a value set on BMv2, so its case never matches.
      const width = scope.valueSets.get(value ?? "");
      must(keys.length > 0, "it uses a value set without a key");
      if (mask) values.parseBytes(mask, Math.ceil(width / 8));
    } else {
      const maskBits = mask ? values.parseBytes(mask, bytes) : allOnes(8 * bytes);
      cases.push({ test: matches(keys, values.parseBytes(value ?? "", bytes), maskBits), next });
    }
  }
  return { cases, otherwise };
}

/** A case's value and mask hold those of all the keys, each padded to whole bytes. */
function matches(keys: Key[], value: bigint, mask: bigint): Test {
  let test: Test = { kind: "literal", value: true };
  let shift = 0n;
  for (const key of keys.toReversed()) {
    const ownMask = (mask >> shift) & allOnes(8 * key.bytes);
    const masked = values.arithmetic("&", key.value, values.constant(ownMask));
    const own = values.compare("==", masked, values.constant((value >> shift) & ownMask));
    test = shift === 0n ? own : { kind: "logic", op: "and", left: own, right: test };
    shift += BigInt(8 * key.bytes);
  }
  return test;
}
