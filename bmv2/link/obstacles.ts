import { CORE_ERRORS } from "../json/resolve.ts";
import type { Bmv2Json, Operand, ParserOp, ParseState } from "../json/schema.ts";
import { crashRisks } from "../json/validate.ts";
import { excesses } from "./excesses.ts";
import { STANDARD_METADATA } from "./fabric-fields.ts";
import { canGrow, extractedType, fixedBytes, varbitBytes } from "./growth.ts";
import { harden } from "./harden.ts";
import { allNodes, allPrimitives, named, parserPrimitives, parseStates } from "./syntax.ts";

const MAX_VARBIT_BYTES = 256;

const FATAL_PRIMITIVES: Record<string, string> = {
  assert: "it calls assert, which stops the whole switch when it fails",
  assume: "it calls assume, which stops the whole switch when it fails",
};

const TAKES_FIELD_LIST = /^(clone_|resubmit|recirculate)/;

const isListId = (id: Operand | undefined): boolean =>
  id?.type === "hexstr" && Number(id.value) >= 0 && Number(id.value) <= 0xffff;

type Check = (program: Bmv2Json) => string[];
const when = (holds: boolean, reason: string): string[] => (holds ? [reason] : []);

const CHECKS: Check[] = [
  (program) => allPrimitives(program).flatMap(({ op }) => FATAL_PRIMITIVES[op] ?? []),
  (program) =>
    when(
      parserPrimitives(program).some(({ op }) => op === "truncate"),
      "its parser truncates, which would count the fabric's header too",
    ),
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
  // Alone, its multicast group, priority and times would mean nothing to the switch.
  (program) =>
    when(
      !program.field_aliases.some(([alias]) => alias === "intrinsic_metadata.egress_rid"),
      "an old p4c left out the aliases of its intrinsic metadata (compile it again)",
    ),
  // Metadata is always valid, so it would be emitted into the neighbours' packets too.
  (program) =>
    when(
      named(program.deparsers, "deparser").order.some((name) => named(program.headers, name).metadata),
      "its deparser emits metadata",
    ),
  // BMv2 checks the packet's length for neither kind, and what lies past it may be a neighbour's. p4c writes neither.
  (program) =>
    when(
      allNodes(program).some((node) => "type" in node && node.type === "lookahead" && node.value[0] > 0) ||
        parseStates(program).some((state) => state.transition_key.some(({ type }) => type === "lookahead")),
      "its parser can look past the end of a packet (compile it again with p4c)",
    ),
  (program) =>
    when(
      allPrimitives(program).some(({ op, parameters }) => TAKES_FIELD_LIST.test(op) && !isListId(parameters.at(-1))),
      "it chooses a field list at run time",
    ),
  (program) =>
    program.actions.flatMap(({ name, primitives }) =>
      when(
        primitives.some(({ op, parameters }, at) => op.startsWith("_jump") && !(Number(parameters.at(-1)?.value) > at)),
        `its action ${name} can loop`,
      ),
    ),
  (program) =>
    when(
      canGrow(program) && varbitBytes(program) > MAX_VARBIT_BYTES,
      `it adds headers and has over ${MAX_VARBIT_BYTES} bytes of varbits, so its growth cannot be bounded`,
    ),
  idleParserLoops,
  excesses,
  unguardedRisks,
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

function unguardedRisks(program: Bmv2Json): string[] {
  const hardened = structuredClone(program);
  harden(hardened);
  return crashRisks(hardened).map((risk) => `its ${risk}, which would stop the whole switch`);
}
