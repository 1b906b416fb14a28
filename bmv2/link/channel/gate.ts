import { PAGE_BITS, pageCount, type RegisterShape, recordBytes } from "../../../p4/registers/image.ts";
import type { Bmv2Json, Operand, Primitive } from "../../json/schema.ts";
import { MAX_WIDTH } from "../../json/values.ts";
import { addBranch, addStep, replacePrimitives, type Successor } from "../control-flow.ts";
import {
  allFieldRefs,
  allPrimitives,
  assign,
  constant,
  equal,
  field,
  inline,
  named,
  operation,
  primitive,
} from "../syntax.ts";
import {
  command,
  type Draft,
  dirtyArray,
  MARK,
  Mark,
  nameOf,
  plus,
  readGate,
  registerArray,
  type Stateful,
  standard,
  writeGate,
} from "./parts.ts";
import { GateState } from "./protocol.ts";

/* What is added around one NF that has registers: a gate, dirty flags, and a clock of its own. */

/** The fields of standard metadata that tell the time in egress. */
const EGRESS_TIMES = ["egress_global_timestamp", "enq_timestamp"];
export const ARRIVAL_TIME = "ingress_global_timestamp";

/** What the agent needs to know of a program to reach its state. */
export interface StateShape {
  readonly registers: readonly RegisterShape[];
  /** Whether a packet can go round again, so that it takes longer for all of them to be done. */
  readonly loops: boolean;
}

/** Undefined for a program that has no registers, or one too wide to fit a header beside its index. */
export function stateShapeOf(program: Bmv2Json): StateShape | undefined {
  const registers = program.register_arrays
    .filter(({ size, bitwidth }) => size * bitwidth > 0)
    .map(({ name, size, bitwidth }) => ({ name, size, width: bitwidth }));
  if (registers.length === 0 || registers.some((each) => 8 * recordBytes(each) > MAX_WIDTH)) return undefined;
  return { registers, loops: allPrimitives(program).some(({ op }) => /^(clone_|resubmit|recirculate)/.test(op)) };
}

/** Makes each write to a register raise the flag of its page. One action does both, under the locks of both. */
export function markDirtyPages(program: Bmv2Json, { slot, registers, prefix }: Stateful): void {
  const firstPages = new Map<unknown, number>();
  let pages = 0;
  for (const register of registers) {
    firstPages.set(prefix + register.name, pages);
    pages += pageCount(register);
  }
  for (const action of program.actions) {
    replacePrimitives(action, (write) => {
      const [array, index] = write.op === "register_write" ? write.parameters : [];
      const first = firstPages.get(array?.value);
      if (first === undefined || !index) return [write];
      const page = operation(operation(inline(index), ">>", constant(PAGE_BITS)), "+", constant(first));
      return [write, primitive("register_write", registerArray(dirtyArray(slot)), page, constant(1))];
    });
  }
}

/**
 * Puts a gate before `start`, the NF's first node in ingress, and returns the new first node. `isOwnCopy` tells a packet
 * that the NF has resubmitted or recirculated, which has begun its work and must finish it. `before` runs for every packet.
 * After that, `arrival` gives the time at which it came, on the switch's clock.
 */
export function addGate(
  { json, shut, list }: Draft,
  slot: number,
  start: Successor,
  isOwnCopy: Operand | undefined,
  before: Primitive[],
  arrival: Operand = field(standard(ARRIVAL_TIME)),
): Successor {
  const ingress = named(json.pipelines, "ingress");
  const step = (name: string, primitives: Primitive[], next: Successor): Successor =>
    addStep(json, ingress, nameOf(`${name} ${slot}`), primitives, next);
  const branch = (name: string, test: Operand, then: Successor, otherwise: Successor): Successor =>
    addBranch(ingress, nameOf(`${name} ${slot}`), test, then, otherwise);
  const state = command("state");

  // The NF's parser has run, and its deparser might not give the same bytes back. A resubmit does.
  const divert = step(
    "divert",
    [
      readGate(slot, "diverted"),
      writeGate(slot, "diverted", plus(command("diverted"), 1)),
      assign(MARK, constant(Mark.DIVERTED)),
      primitive("resubmit", list),
    ],
    null,
  );
  const isOverdue = operation(arrival, ">=", field(command("deadline")));
  const reopen = step("reopen", [writeGate(slot, "state", constant(GateState.OPEN))], start);
  const expires = branch("is overdue", operation(equal(state, GateState.SHUT), "and", isOverdue), reopen, divert);
  const isReplay = equal(MARK, Mark.REPLAYED);
  const passes = isOwnCopy ? operation(isReplay, "or", isOwnCopy) : isReplay;
  const whenShut = branch("passes", passes, start, step("deadline", [readGate(slot, "deadline")], expires));
  const isOpen = operation(field(state), shut.has(slot) ? "==" : "<=", constant(GateState.OPEN));
  return step("gate", [readGate(slot, "state"), ...before], branch("is open", isOpen, start, whenShut));
}

/** The fields with which a program tells the time, whatever it calls its standard metadata. */
export function timesIn(program: Bmv2Json): { ingress: boolean; egress: string[] } {
  const mentioned = new Set(allFieldRefs(program).map(([, name]) => name));
  return { ingress: mentioned.has(ARRIVAL_TIME), egress: EGRESS_TIMES.filter((name) => mentioned.has(name)) };
}

/** Puts a step before `start`, the NF's first node in egress, that moves these times to its own clock. */
export function addEgressClock({ json }: Draft, slot: number, times: readonly string[], start: Successor): Successor {
  if (times.length === 0) return start;
  const shifted = times.map((name) =>
    assign(standard(name), operation(field(standard(name)), "+", field(command("clock")))),
  );
  return addStep(
    json,
    named(json.pipelines, "egress"),
    nameOf(`clock ${slot}`),
    [readGate(slot, "clock"), ...shifted],
    start,
  );
}
