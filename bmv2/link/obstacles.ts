import type { Bmv2Json, ParserOp, ParseState } from "../json/schema.ts";
import { canGrow, extractedType, fixedBytes, varbitBytes } from "./growth.ts";
import { STANDARD_METADATA } from "./sockets.ts";
import { allPrimitives, named, nodesOf, parserOperands, parserPrimitives, parseStates } from "./syntax.ts";

/** BMv2 spends about 100 bytes on a cell of any width, and makes them all at every relink. */
const MOST_CELLS = 1 << 22;
const MOST_VARBIT_BYTES = 256;

const CORE_ERRORS = [
  "NoError",
  "PacketTooShort",
  "NoMatch",
  "StackOutOfBounds",
  "HeaderTooShort",
  "ParserTimeout",
  "ParserInvalidArgument",
];

const FATAL_PRIMITIVES: Record<string, string> = {
  truncate: "it calls truncate, which recirculation would undo",
  assert: "it calls assert, which stops the whole switch when it fails",
  assume: "it calls assume, which stops the whole switch when it fails",
};

const STATEFUL = new Set(["register_write", "count", "execute_meter"]);
const TAKES_FIELD_LIST = /^(clone_|resubmit|recirculate)/;

type Check = (program: Bmv2Json) => string[];
const when = (holds: boolean, reason: string): string[] => (holds ? [reason] : []);

const CHECKS: Check[] = [
  (program) => allPrimitives(program).flatMap(({ op }) => FATAL_PRIMITIVES[op] ?? []),
  (program) => program.extern_instances.map(({ type }) => `it uses the extern ${type}`),
  (program) =>
    program.meter_arrays.flatMap(({ name, type }) =>
      when(type === "bytes", `its meter ${name} counts bytes, and would count the fabric's header too`),
    ),
  (program) =>
    when(
      program.errors.some(([name, value]) => CORE_ERRORS.includes(name) && CORE_ERRORS[value] !== name),
      "an old p4c numbered its parser errors differently (compile it again)",
    ),
  (program) =>
    when(
      program.field_aliases.some(
        ([alias, [header]]) => /^(intrinsic|queueing)_metadata\./.test(alias) && header !== STANDARD_METADATA,
      ) || program.headers.some(({ name }) => /^(intrinsic|queueing)_metadata$/.test(name)),
      "it keeps intrinsic metadata outside standard_metadata (compile it again with p4c)",
    ),
  (program) =>
    when(
      program.parsers.length + program.deparsers.length + program.pipelines.length > 4,
      "it has more than v1model's one parser, two pipelines and one deparser",
    ),
  (program) =>
    when(
      program.deparsers.some(({ primitives }) => primitives.length > 0),
      "its deparser does more than emit",
    ),
  // A resident's parser runs before the fabric has checked where the packet came from.
  (program) =>
    when(
      parserPrimitives(program).some(({ op }) => STATEFUL.has(op)),
      "its parser changes state",
    ),
  (program) =>
    when(
      allPrimitives(program).some(
        ({ op, parameters }) => TAKES_FIELD_LIST.test(op) && parameters.at(-1)?.type !== "hexstr",
      ),
      "it chooses a field list at run time",
    ),
  (program) =>
    program.actions.flatMap(({ name, primitives }) =>
      when(
        primitives.some(({ op, parameters }, at) => op.startsWith("_jump") && !(Number(parameters.at(-1)?.value) > at)),
        `its action ${name} can loop`,
      ),
    ),
  (program) => {
    const arrays = [...program.register_arrays, ...program.counter_arrays, ...program.meter_arrays];
    const cells = arrays.reduce((sum, { size = 0 }) => sum + size, 0);
    return when(
      cells > MOST_CELLS,
      `its registers, counters and meters have ${cells} cells, and the most is ${MOST_CELLS}`,
    );
  },
  (program) =>
    when(
      canGrow(program) && varbitBytes(program) > MOST_VARBIT_BYTES,
      `it adds headers and has over ${MOST_VARBIT_BYTES} bytes of varbits, so its growth cannot be bounded`,
    ),
  idleParserLoops,
  emptyStackReads,
];

/** Why a valid program cannot share a switch safely and exactly. Empty when it can. */
export function linkObstacles(program: Bmv2Json): string[] {
  return [...new Set(CHECKS.flatMap((check) => check(program)))];
}

function successors(program: Bmv2Json, state: ParseState): ParseState[] {
  return state.transitions.flatMap(({ next_state }) => (next_state ? [named(parseStates(program), next_state)] : []));
}

/** A loop that takes no bytes from the packet may never end, and BMv2 has one ingress thread. */
function idleParserLoops(program: Bmv2Json): string[] {
  const advances = (op: ParserOp): boolean => {
    if (op.op === "advance") return Number(op.parameters[0]?.type === "hexstr" && op.parameters[0].value) > 0;
    const type = extractedType(program, op);
    return type !== undefined && fixedBytes(program, type) > 0;
  };
  // Peel off the states that lead to no other idle state. What is left is on a loop, or leads to one.
  const idle = new Set(parseStates(program).filter((state) => !state.parser_ops.some(advances)));
  for (let before = -1; before !== idle.size; ) {
    before = idle.size;
    for (const state of idle) if (!successors(program, state).some((next) => idle.has(next))) idle.delete(state);
  }
  return [...idle].slice(-1).map(({ name }) => `its parser can loop at state ${name} without taking a byte`);
}

/** BMv2 aborts when a parser reads the last element of a stack that is empty. */
function emptyStackReads(program: Bmv2Json): string[] {
  const start = named(parseStates(program), named(program.parsers, "parser").init_state);
  const stackOf = (value: unknown): unknown => (Array.isArray(value) ? value[0] : value);
  return [...program.header_stacks, ...program.header_union_stacks].flatMap(({ name: stack }) => {
    const readsLast = (operands: Parameters<typeof nodesOf>[0]): boolean =>
      [...nodesOf(operands)].some(
        (node) => "type" in node && node.type.endsWith("stack_field") && stackOf(node.value) === stack,
      );
    const popped = parserPrimitives(program).some(
      ({ op, parameters }) => op === "pop" && parameters[0]?.value === stack,
    );
    // The states that can be entered while the stack is still empty.
    const reached = new Set([start]);
    for (const state of reached) {
      const filledAt = state.parser_ops.findIndex(
        (op) => !popped && op.op.startsWith("extract") && stackOf(parserOperands(op)[0]?.value) === stack,
      );
      const whileEmpty = filledAt < 0 ? state.parser_ops : state.parser_ops.slice(0, filledAt + 1);
      if (readsLast([...whileEmpty.flatMap(parserOperands), ...(filledAt < 0 ? state.transition_key : [])])) {
        return [`its parser can read ${stack}.last at state ${state.name} while that stack is empty`];
      }
      if (filledAt < 0) for (const next of successors(program, state)) reached.add(next);
    }
    return [];
  });
}
