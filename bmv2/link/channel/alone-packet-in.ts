import { create } from "@bufbuild/protobuf";
import { type Loss, lossCell, SHIM_BYTES, SPARE_CELL } from "../../../p4/fabric/constants.ts";
import {
  CounterSchema,
  CounterSpec_Unit,
  type P4Info,
  P4Ids_Prefix as Prefix,
} from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Bmv2Json, FieldRef, Operand, ParserOp, Primitive } from "../../json/schema.ts";
import { addBranch, addStep, replaceEverywhere, type Successor, startWith } from "../control-flow.ts";
import { DROP_PORT } from "../fabric-fields.ts";
import { canGrow, maxEmittedBytes } from "../growth.ts";
import { allPrimitives, assign, choice, constant, equal, field, named, operation, primitive, set } from "../syntax.ts";
import { clearInReplica, LENGTH_LIMIT, LENGTH_LIMIT_BITS, noteTruncations, truncates } from "../truncate.ts";
import { addPacketIn } from "./packet-in.ts";
import { addHeader, type Draft, MARK, Mark, nameOf, plus, standard } from "./parts.ts";
import { addedId, meterDigests, withShares } from "./shares.ts";

/* What a program that runs alone sends to its own controller. With no fabric, it has a counter of losses to itself. */

const LOSS_COUNTER = nameOf("losses");
/** The field list with which the program has asked to recirculate, or 0. */
const OWN_LIST: FieldRef = [nameOf("recirculation"), "list"];
const ARRIVAL_BYTES: FieldRef = [nameOf("arrival"), "bytes"];
/** BMv2 aborts if it must deparse a packet that has grown by over 512 bytes, and a packet-in's shim counts. */
const MAX_GROWTH = 512 - SHIM_BYTES;

/** An NF that runs alone. It has no `cpuPort` if it knows the CPU port by no number. */
export interface LoneNf {
  readonly slot: number;
  readonly cpuPort?: number | undefined;
}

export interface AlonePacketIn {
  /** For the parser of the pass after `intercept`. Marks a packet that has no room for a shim. */
  readonly checkRoom: ParserOp[];
  /** For the pass after `intercept`, in which the packet has a mark and a shim. */
  readonly ingress: Successor;
  readonly egress: Successor;
  /** Makes a packet recirculate after the program's egress, which starts at `start`, if it is bound for a CPU port. */
  intercept(start: Successor): Successor;
  /** The program's P4Info, with the meter and the counter that were added. */
  readonly p4info: P4Info;
}

export function addAlonePacketIn(draft: Draft, program: Bmv2Json, p4info: P4Info, nf: LoneNf): AlonePacketIn {
  const { json } = draft;
  const [ingress, egress] = [named(json.pipelines, "ingress"), named(json.pipelines, "egress")];
  const cellOf = (loss: Loss): Operand => constant(lossCell(0, loss));
  const count = (cell: Operand): Primitive => primitive("count", { type: "counter_array", value: LOSS_COUNTER }, cell);
  meterDigests(program, nf.slot, (passes) => count(choice(passes, constant(SPARE_CELL), cellOf("digests"))));

  const truncation = keepTruncation(draft, program);
  const recirculation = recirculateAfter(draft, program);
  const pass = addPacketIn(json, draft, {
    shim: draft.shim,
    slot: constant(nf.slot),
    countDrop: count(cellOf("throttled")),
    beforeEgress: truncation.apply,
  });
  const loss = choice(equal(MARK, Mark.STRAY), cellOf("toController"), cellOf("tooLong"));
  const drop = [count(loss), assign(standard("egress_spec"), constant(DROP_PORT))];
  const lose = addStep(json, ingress, nameOf("lose"), drop, null);

  return {
    checkRoom: measureGrowth(draft, program),
    ingress: addBranch(ingress, nameOf("is a packet-in"), equal(MARK, Mark.PACKET_IN), pass.ingress, lose),
    egress: pass.egress,
    intercept(start) {
      const port = standard("egress_port");
      const catching = (number: number, mark: number, otherwise: Successor): Successor => {
        const primitives = [assign(MARK, constant(mark)), ...truncation.prepare, ...recirculation];
        const step = addStep(json, egress, nameOf(`catch ${mark}`), primitives, start);
        return addBranch(egress, nameOf(`catches ${mark}`), equal(port, number), step, otherwise);
      };
      const otherwise = catching(draft.cpuPort, Mark.STRAY, start);
      return nf.cpuPort === undefined ? otherwise : catching(nf.cpuPort, Mark.PACKET_IN, otherwise);
    },
    p4info: withLossCounter(json, withShares(json, p4info)),
  };
}

/** Takes the program's `truncate` over the recirculation: `prepare` is for the pass before, and `apply` for the one after. */
function keepTruncation({ json }: Draft, program: Bmv2Json): Record<"prepare" | "apply", Primitive[]> {
  if (!truncates(program)) return { prepare: [], apply: [] };
  noteTruncations(program);
  addHeader(json, LENGTH_LIMIT[0], [[LENGTH_LIMIT[1], LENGTH_LIMIT_BITS]], true);
  for (const { elements } of json.field_lists) elements.push(field(LENGTH_LIMIT));
  const whole = plus(standard("packet_length"), SHIM_BYTES);
  const limit = choice(equal(LENGTH_LIMIT, 0), whole, plus(LENGTH_LIMIT, SHIM_BYTES - 1));
  return { prepare: [clearInReplica(LENGTH_LIMIT)], apply: [primitive("truncate", limit)] };
}

/** Notes each packet's length on arrival, and returns the check. A program that cannot grow a packet so far pays for neither. */
function measureGrowth({ json }: Draft, program: Bmv2Json): ParserOp[] {
  if (!canGrow(program) || (maxEmittedBytes(program) <= MAX_GROWTH && !recirculates(program))) return [];
  addHeader(json, ARRIVAL_BYTES[0], [[ARRIVAL_BYTES[1], 32]], true);
  for (const { elements } of [...json.field_lists, ...program.field_lists]) elements.push(field(ARRIVAL_BYTES));
  const length = field(standard("packet_length"));
  const note = set(ARRIVAL_BYTES, choice(equal(ARRIVAL_BYTES, 0), length, field(ARRIVAL_BYTES)));
  startWith(program, nameOf("measure"), [note]);
  const isTooLong = operation(length, ">", plus(ARRIVAL_BYTES, MAX_GROWTH));
  return [set(MARK, choice(isTooLong, constant(Mark.TOO_LONG), field(MARK)))];
}

const recirculates = (program: Bmv2Json): boolean => allPrimitives(program).some(({ op }) => op === "recirculate");

/** Returns what asks for the channel's recirculation. The program's own comes first, and it cannot withdraw the channel's. */
function recirculateAfter({ json, list }: Draft, program: Bmv2Json): Primitive[] {
  if (!recirculates(program)) return [primitive("recirculate", list)];
  addHeader(json, OWN_LIST[0], [[OWN_LIST[1], 16]], true);
  const isChannels = operation(equal(OWN_LIST, 0), "and", operation(field(MARK), ">=", constant(Mark.PACKET_IN)));
  const ask = (): Primitive => primitive("recirculate", choice(isChannels, list, field(OWN_LIST)));
  replaceEverywhere(program, (call) => {
    const [own] = call.op === "recirculate" ? call.parameters : [];
    return own ? [assign(OWN_LIST, own), ask()] : [call];
  });
  return [clearInReplica(OWN_LIST), ask()];
}

function withLossCounter(json: Bmv2Json, p4info: P4Info): P4Info {
  const size = SPARE_CELL + 1;
  json.counter_arrays.push({ name: LOSS_COUNTER, id: 0, is_direct: false, size });
  const preamble = { id: addedId(Prefix.COUNTER, p4info), name: LOSS_COUNTER, alias: LOSS_COUNTER };
  const counter = create(CounterSchema, { preamble, spec: { unit: CounterSpec_Unit.PACKETS }, size: BigInt(size) });
  return { ...p4info, counters: [...p4info.counters, counter] };
}
