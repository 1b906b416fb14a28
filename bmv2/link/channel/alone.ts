import type { Program } from "../../../p4/program.ts";
import { parseBmv2Json } from "../../json/parse.ts";
import type { Bmv2Json, ParserOp } from "../../json/schema.ts";
import { validatePipeline } from "../../json/validate.ts";
import { addBranch } from "../control-flow.ts";
import { merge, nextId } from "../merge.ts";
import { assign, choice, constant, equal, field, named, operation, primitive, set } from "../syntax.ts";
import { addCommands, addHeader, openDraft } from "./commands.ts";
import {
  ARRIVAL_TIME,
  addEgressClock,
  addGate,
  markDirtyPages,
  type StateShape,
  stateShapeOf,
  timesIn,
} from "./gate.ts";
import {
  addState,
  type ChannelOptions,
  COMMAND,
  command,
  type Draft,
  extract,
  FROM_WIRE,
  header,
  MARK,
  Mark,
  nameOf,
  RECIRCULATED,
  RECORDS,
  RESUBMITTED,
  readGate,
  standard,
} from "./parts.ts";
import { GATE_BITS, SHIM_MAGIC } from "./protocol.ts";

const [SHIM, HELD] = [nameOf("shim"), nameOf("held")];
/** As fabric.p4's `shim_t`, with only the fields that matter here. */
const SHIM_FIELDS = [
  ["magic", 32],
  ["slot", 7],
  ["port", 9],
  ["unused", 96],
  ["path", 24],
  ["service_index", 8],
] as const;

/** As `stateShapeOf`, for a program that runs alone. A gate needs the time, which very old compilers leave out. */
export function aloneStateShapeOf(program: Bmv2Json): StateShape | undefined {
  const hasTime = program.field_aliases.some(
    ([alias, ref]) => alias === `intrinsic_metadata.${ARRIVAL_TIME}` && `${ref}` === `${standard(ARRIVAL_TIME)}`,
  );
  return hasTime ? stateShapeOf(program) : undefined;
}

/** Wraps a valid program that runs alone in the channel. One with no state to reach comes back as it is. */
export function withChannel(original: Program, slot: number, options: ChannelOptions): Program {
  const program = parseBmv2Json(original.deviceConfig);
  const shape = aloneStateShapeOf(program);
  if (!shape) return original;
  const nf = { slot, registers: shape.registers, prefix: "" };
  const times = timesIn(program);
  markDirtyPages(program, nf);

  const draft = openDraft(options, SHIM, Math.max(1, nextId(program.field_lists)), [standard("ingress_port")]);
  const { json } = draft;
  for (const name of [SHIM, HELD]) addHeader(json, name, SHIM_FIELDS);
  const channel = addCommands(draft, [nf], HELD);
  const parser = named(program.parsers, "parser");
  parser.init_state = addStart(draft, slot, parser.init_state, channel.parser);

  const isChannels = operation(field(MARK), ">", constant(Mark.REPLAYED));
  const [ingress, egress] = [named(program.pipelines, "ingress"), named(program.pipelines, "egress")];
  const own = named(json.pipelines, "ingress");
  // A copy has no time of arrival, or the one that its original had, which is on the NF's clock already.
  const isFresh = equal(standard("instance_type"), FROM_WIRE);
  const [arrival, offset] = [standard(ARRIVAL_TIME), field(command("clock"))];
  const shifted = operation(field(arrival), "+", shape.loops ? choice(isFresh, offset, constant(0)) : offset);
  const unshifted = operation(operation(field(arrival), "-", offset), "&", constant(2 ** GATE_BITS - 1));
  const isOwnCopy = operation(null, "not", isFresh);
  const gate = times.ingress
    ? addGate(
        draft,
        slot,
        ingress.init_table,
        isOwnCopy,
        [readGate(slot, "clock"), assign(arrival, shifted)],
        unshifted,
      )
    : addGate(draft, slot, ingress.init_table, isOwnCopy, []);
  ingress.init_table = addBranch(own, nameOf("ingress"), isChannels, channel.ingress, gate);
  const start = addEgressClock(draft, slot, times.egress, egress.init_table);
  egress.init_table = addBranch(named(json.pipelines, "egress"), nameOf("egress"), isChannels, channel.egress, start);

  named(program.deparsers, "deparser").order.unshift(SHIM, COMMAND, RECORDS, HELD);
  merge(program, json);
  // With a packet header in its P4Info, the switch would add that to each command and cut it off each reply.
  const p4info = { ...original.p4info, controllerPacketMetadata: [] };
  validatePipeline(program, p4info);
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(program)) };
}

/** Tells the channel's packets from the program's. It takes a command only from the CPU port, or from its own last lap. */
function addStart({ json, cpuPort }: Draft, slot: number, own: string, onCommand: string): string {
  const shim = addState(json, "shim", [extract(SHIM)], onCommand);
  // An ingress clone of a replayed frame is parsed again, as if it came from the CPU port.
  const magic = command("index");
  const lookahead = set(magic, { type: "lookahead", value: [0, 32] });
  const fromCpu = addState(json, "from the CPU port", [lookahead], own, [[magic, 4]], [[[SHIM_MAGIC], shim]]);
  const wrap: ParserOp[] = [
    { op: "primitive", parameters: [primitive("add_header", header(HELD))] },
    set([HELD, "magic"], constant(SHIM_MAGIC)),
    set([HELD, "slot"], constant(slot)),
    set([HELD, "port"], field(standard("ingress_port"))),
  ];
  const diverted = addState(json, "diverted", wrap, null);
  const replayed = addState(json, "as from the wire", [set(standard("instance_type"), constant(FROM_WIRE))], own);
  const key = [
    [standard("ingress_port"), 2],
    [standard("instance_type"), 4],
    [MARK, 1],
  ] as const;
  return addState(json, "start", [], own, key, [
    [[cpuPort, FROM_WIRE, null], fromCpu],
    [[null, RECIRCULATED, Mark.CHANNEL], shim],
    [[null, RECIRCULATED, Mark.REPLAYED], replayed],
    [[null, RESUBMITTED, Mark.DIVERTED], diverted],
  ]);
}
