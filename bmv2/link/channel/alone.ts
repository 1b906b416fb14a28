import type { Program } from "../../../p4/program.ts";
import { parseBmv2Json } from "../../json/parse.ts";
import type { Bmv2Json, FieldRef, ParserOp } from "../../json/schema.ts";
import { validatePipeline } from "../../json/validate.ts";
import { addBranch, addStep, type Successor } from "../control-flow.ts";
import { merge, nextId } from "../merge.ts";
import { assign, choice, constant, equal, field, named, operation, primitive, set } from "../syntax.ts";
import { addAlonePacketIn, type LoneNf } from "./alone-packet-in.ts";
import { addCommands, type Entrances } from "./commands.ts";
import {
  ARRIVAL_TIME,
  addEgressClock,
  addGate,
  markDirtyPages,
  type StateShape,
  stateShapeOf,
  timesIn,
} from "./gate.ts";
import { SPILL_PORTS } from "./packet-in.ts";
import {
  addHeader,
  addState,
  type ChannelOptions,
  COMMAND,
  command,
  type Draft,
  declareMark,
  extract,
  FROM_WIRE,
  header,
  MARK,
  MARK_BYTES,
  Mark,
  nameOf,
  openDraft,
  RECIRCULATED,
  RECORDS,
  RESUBMITTED,
  readGate,
  standard,
} from "./parts.ts";
import { GATE_BITS, SHIM_MAGIC } from "./protocol.ts";

const [SHIM, HELD] = [nameOf("shim"), nameOf("held")];
/** As fabric.p4's `shim_t`. */
const SHIM_FIELDS = [
  ["magic", 32],
  ["slot", 7],
  ["port", 9],
  ["source", 40],
  ["doublings", 8],
  ["type_and_base", 48],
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

/** Wraps a valid program that runs alone: in packet I/O, and in the channel to its registers if it has any. */
export function wrapAlone(original: Program, nf: LoneNf, options: ChannelOptions): Program {
  const program = parseBmv2Json(original.deviceConfig);
  const shape = aloneStateShapeOf(program);
  const carried = shape ? [standard(ARRIVAL_TIME), standard("ingress_port")] : [];
  const draft = openDraft(options, SHIM, Math.max(1, nextId(program.field_lists)), carried);
  const { json } = draft;
  addHeader(json, SHIM, SHIM_FIELDS);
  const channel = shape ? addWayToState(draft, program, nf.slot, shape) : addEcho(draft);
  const packetIn = addAlonePacketIn(draft, program, original.p4info, nf);

  const parser = named(program.parsers, "parser");
  parser.init_state = addStart(draft, nf, parser.init_state, channel.parser, packetIn.checkRoom, shape !== undefined);
  const isChannels = operation(field(MARK), ">", constant(Mark.REPLAYED));
  const dispatch = (stage: "ingress" | "egress", otherwise: Successor): Successor => {
    const own = named(json.pipelines, stage);
    const isPacketIn = operation(field(MARK), ">=", constant(Mark.PACKET_IN));
    const byMark = addBranch(own, nameOf(`${stage} by mark`), isPacketIn, packetIn[stage], channel[stage]);
    return addBranch(own, nameOf(stage), isChannels, byMark, otherwise);
  };
  const [ingress, egress] = [named(program.pipelines, "ingress"), named(program.pipelines, "egress")];
  ingress.init_table = dispatch("ingress", ingress.init_table);
  // Every port that matters here is at least this one, so most packets are told from all of them by one test.
  const lowest = Math.min(nf.cpuPort ?? SPILL_PORTS, options.cpuPort, SPILL_PORTS);
  const isOrdinary = operation(field(standard("egress_port")), "<", constant(lowest));
  const otherwise = dispatch("egress", packetIn.intercept(egress.init_table));
  egress.init_table = addBranch(
    named(json.pipelines, "egress"),
    nameOf("ordinary"),
    isOrdinary,
    egress.init_table,
    otherwise,
  );

  named(program.deparsers, "deparser").order.unshift(SHIM, ...(shape ? [COMMAND, RECORDS, HELD] : []));
  merge(program, json);
  declareMark(program);
  // With a packet header in its P4Info, the switch would add that to each command and cut it off each reply.
  const p4info = { ...packetIn.p4info, controllerPacketMetadata: [] };
  validatePipeline(program, p4info);
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(program)) };
}

/** Gives a program its gate and its clock, and the channel the commands that reach its registers. */
function addWayToState(draft: Draft, program: Bmv2Json, slot: number, shape: StateShape): Entrances {
  const nf = { slot, registers: shape.registers, prefix: "" };
  const times = timesIn(program);
  markDirtyPages(program, nf);
  addHeader(draft.json, HELD, SHIM_FIELDS);
  const channel = addCommands(draft, [nf], HELD);

  const [ingress, egress] = [named(program.pipelines, "ingress"), named(program.pipelines, "egress")];
  // A copy has no time of arrival, or the one that its original had, which is on the NF's clock already.
  const isFresh = equal(standard("instance_type"), FROM_WIRE);
  const [arrival, offset] = [standard(ARRIVAL_TIME), field(command("clock"))];
  const shifted = operation(field(arrival), "+", shape.loops ? choice(isFresh, offset, constant(0)) : offset);
  const unshifted = operation(operation(field(arrival), "-", offset), "&", constant(2 ** GATE_BITS - 1));
  const isOwnCopy = operation(null, "not", isFresh);
  const onClock = [readGate(slot, "clock"), assign(arrival, shifted)];
  ingress.init_table = times.ingress
    ? addGate(draft, slot, ingress.init_table, isOwnCopy, onClock, unshifted)
    : addGate(draft, slot, ingress.init_table, isOwnCopy, []);
  egress.init_table = addEgressClock(draft, slot, times.egress, egress.init_table);
  return channel;
}

/** With no registers to reach, a command is only sent back, which shows the agent that the CPU port works. */
function addEcho({ json, cpuPort }: Draft): Entrances {
  const back = [assign(standard("egress_spec"), constant(cpuPort))];
  return {
    parser: addState(json, "command", [set(MARK, constant(Mark.CHANNEL))], null),
    ingress: addStep(json, named(json.pipelines, "ingress"), nameOf("echo"), back, null),
    egress: null,
  };
}

/** Tells the channel's packets from the program's. It takes a command only from the CPU port, or from its own last lap. */
function addStart(
  { json, cpuPort }: Draft,
  nf: LoneNf,
  own: string,
  onCommand: string,
  checkRoom: ParserOp[],
  hasGate: boolean,
): string {
  const [port, type] = [standard("ingress_port"), standard("instance_type")];
  const add = (name: string): ParserOp => ({ op: "primitive", parameters: [primitive("add_header", header(name))] });
  const asFromWire = set(type, constant(FROM_WIRE));
  const shim = addState(json, "shim", [extract(SHIM)], onCommand);
  const packetOut = addState(json, "packet-out", [set(port, constant(nf.cpuPort ?? cpuPort))], own);
  // An ingress clone of a packet from the CPU port is parsed again with that port, and another packet's metadata.
  const magic: FieldRef = [SHIM, "magic"];
  const lookahead = set(magic, { type: "lookahead", value: [0, 32] });
  const peek = addState(json, "peek", [lookahead], packetOut, [[magic, 4]], [[[SHIM_MAGIC], shim]]);
  // So no packet may end its life with a type and a mark that are looked for here.
  const toController = addState(json, "to the controller", [...checkRoom, add(SHIM), asFromWire], null);
  const cases: [values: [type: number, mark: number], next: string][] = [
    [[RECIRCULATED, Mark.PACKET_IN], toController],
    [[RECIRCULATED, Mark.STRAY], toController],
  ];
  if (hasGate) {
    const fields = { magic: constant(SHIM_MAGIC), slot: constant(nf.slot), port: field(port) };
    const wrap = [add(HELD), ...Object.entries(fields).map(([name, value]) => set([HELD, name], value))];
    cases.push(
      [[RECIRCULATED, Mark.CHANNEL], shim],
      [[RECIRCULATED, Mark.REPLAYED], addState(json, "as from the wire", [asFromWire], own)],
      [[RESUBMITTED, Mark.DIVERTED], addState(json, "diverted", wrap, null)],
    );
  }
  const byPort = addState(json, "by port", [], own, [[port, 2]], [[[cpuPort], packetOut]]);
  const byMark = addState(
    json,
    "by mark",
    [],
    byPort,
    [
      [type, 4],
      [MARK, MARK_BYTES],
    ],
    cases,
  );
  // Most packets are from the wire, and meet only this state.
  return addState(
    json,
    "start",
    [],
    byMark,
    [
      [port, 2],
      [type, 4],
    ],
    [
      [[cpuPort, FROM_WIRE], peek],
      [[null, FROM_WIRE], own],
    ],
  );
}
