import { allOnes } from "../../../p4/bytes.ts";
import { INDEX_BYTES, type RegisterShape, recordBytes } from "../../../p4/registers/image.ts";
import type { FieldRef, Operand, Primitive } from "../../json/schema.ts";
import { addBranch, addStep, type Successor } from "../control-flow.ts";
import { DROP_PORT } from "../fabric-fields.ts";
import { nextId } from "../merge.ts";
import { assign, choice, constant, equal, field, named, operation, primitive, set } from "../syntax.ts";
import {
  addHeader,
  addState,
  COMMAND,
  command,
  type Draft,
  dirtyArray,
  extract,
  GATES,
  gateIndex,
  header,
  isValid,
  MARK,
  Mark,
  nameOf,
  plus,
  RECORDS,
  readGate,
  registerArray,
  type Stateful,
  standard,
  unless,
  writeGate,
} from "./parts.ts";
import {
  arraysOf,
  CHANNEL_SLOT,
  COMMAND_FIELDS,
  GATE_BITS,
  GATE_CELLS,
  MAX_HELD,
  Op,
  recordsBytes,
} from "./protocol.ts";

/* The part of a pipeline that carries out the agent's commands, and sends it the packets that gates divert. */

/** Nothing is sent on the four ports from this one. BMv2 serves each with another of its egress threads. */
const LAP_PORTS = 504;
const DATA: FieldRef = [RECORDS, "data"];
/** The header that holds the cell of a register while it is being read. It need not be valid. */
export const CELL_HEADER = nameOf("scratch");
const EGRESS_SPEC = standard("egress_spec");

/** Where the pipeline must lead a packet that is the channel's. */
export interface Entrances {
  /** For a command, once its shim has been extracted. */
  readonly parser: string;
  readonly ingress: Successor;
  readonly egress: Successor;
}

/**
 * Adds the commands for these NFs. `held` is the header with a diverted packet's shim. Where that is not the command's
 * own shim header, the pipeline has no fabric: a replay then loses that header too, and takes its port from it.
 */
export function addCommands(draft: Draft, nfs: readonly Stateful[], held: string): Entrances {
  const { json, shim, list } = draft;
  const registers = nfs.flatMap((nf) => nf.registers);
  addHeader(json, COMMAND, COMMAND_FIELDS);
  const size = (CHANNEL_SLOT + 1) * GATE_CELLS.length;
  json.register_arrays.push({ name: GATES, id: nextId(json.register_arrays), size, bitwidth: GATE_BITS });
  addHeader(json, RECORDS, [[DATA[1], 8 * recordsBytes(registers)]]);
  const [ingress, egress] = [named(json.pipelines, "ingress"), named(json.pipelines, "egress")];
  const step = (name: string, primitives: Primitive[], next: Successor = null): Successor =>
    addStep(json, ingress, nameOf(name), primitives, next);
  const branch = (name: string, test: Operand, then: Successor, otherwise: Successor): Successor =>
    addBranch(ingress, nameOf(name), test, then, otherwise);
  const isBare = held !== shim;

  const records = addState(json, "records", [extract(RECORDS)], null);
  const replayed = addState(json, "replayed", isBare ? [extract(held)] : [], null);
  const parser = addState(
    json,
    "command",
    [extract(COMMAND), set(MARK, constant(Mark.CHANNEL))],
    null,
    [[command("op"), 1]],
    [
      [[Op.READ], records],
      [[Op.WRITE], records],
      [[Op.REPLAY], replayed],
    ],
  );

  const reply = step("reply", [
    assign(command("tag"), constant(draft.tag)),
    assign(command("now"), field(standard("ingress_global_timestamp"))),
    assign(EGRESS_SPEC, constant(draft.cpuPort)),
  ]);
  // A replay takes the queue of the last lap, so a command with one lap stays behind the replays before it.
  const replay = step("replay", [
    ...(isBare ? [assign(standard("ingress_port"), field([held, "port"]))] : []),
    assign(EGRESS_SPEC, constant(LAP_PORTS + 1)),
  ]);
  const lap = step("lap", [
    assign(EGRESS_SPEC, operation(constant(LAP_PORTS), "+", operation(field(command("laps")), "&", constant(3)))),
  ]);
  const byOp = branch(
    "is for a gate",
    equal(command("op"), Op.GATE),
    step("gate", gatePrimitives(), reply),
    branch("is a replay", equal(command("op"), Op.REPLAY), replay, addArrays(draft, nfs, reply)),
  );
  const onCommand = branch(
    "is for this pipeline",
    equal(command("tag"), draft.tag),
    branch("has no laps left", equal(command("laps"), 0), byOp, lap),
    step("wrong pipeline", [assign(command("op"), constant(0)), assign(command("laps"), constant(0))], reply),
  );
  const toAgent = step("to the agent", deliveryPrimitives(draft, held));

  const again = primitive("recirculate", list);
  const stripped = [shim, COMMAND, ...(isBare ? [held] : [])].map((name) => primitive("remove_header", header(name)));
  const afterLap = addStep(
    json,
    egress,
    nameOf("next lap"),
    [assign(command("laps"), plus(command("laps"), -1)), again],
    null,
  );
  const afterReplay = addStep(
    json,
    egress,
    nameOf("strip"),
    [...stripped, assign(MARK, constant(Mark.REPLAYED)), again],
    null,
  );
  const recirculation = addBranch(egress, nameOf("strips"), equal(command("op"), Op.REPLAY), afterReplay, afterLap);
  return {
    parser,
    ingress: branch("is a command", isValid(COMMAND), onCommand, toAgent),
    egress: addBranch(egress, nameOf("leaves"), equal(standard("egress_port"), draft.cpuPort), null, recirculation),
  };
}

function gatePrimitives(): Primitive[] {
  const slot = command("slot");
  const guarded = command("now");
  const primitives = [
    primitive("register_read", field(guarded), registerArray(GATES), gateIndex(slot, command("guard"))),
  ];
  for (const [bit, cell] of GATE_CELLS.entries()) {
    const isNamed = operation(operation(field(command("mask")), "&", constant(1 << bit)), "!=", constant(0));
    const isUnguarded = equal(command("guard"), GATE_CELLS.length);
    const holds = operation(isUnguarded, "or", operation(field(guarded), "==", field(command("expected"))));
    primitives.push(
      unless(cell === "state" ? operation(isNamed, "and", holds) : isNamed, primitives.length + 2),
      writeGate(slot, cell, field(command(cell))),
      readGate(slot, cell),
    );
  }
  return primitives;
}

/** Counts a diverted packet, and sends it to the agent unless that has too many already. */
function deliveryPrimitives({ cpuPort, tag }: Draft, held: string): Primitive[] {
  const slot: FieldRef = [held, "slot"];
  const hasRoom = operation(field(command("delivered")), "<", plus(command("released"), MAX_HELD));
  return [
    readGate(slot, "delivered"),
    readGate(slot, "released"),
    writeGate(slot, "delivered", plus(command("delivered"), 1)),
    assign([held, "path"], constant(tag)),
    assign(MARK, constant(Mark.CHANNEL)),
    assign(EGRESS_SPEC, choice(hasRoom, constant(cpuPort), constant(DROP_PORT))),
  ];
}

/** Adds the table that picks the loop for a READ or WRITE of one array, and each NF's dirty flags. */
function addArrays({ json }: Draft, nfs: readonly Stateful[], next: Successor): string {
  const registers = nfs.flatMap((nf) => nf.registers);
  // The linker may move this field, which changes the reference in place. So each pipeline has its own.
  const cell: FieldRef = [CELL_HEADER, "cell"];
  const widest = registers.reduce((most, { width }) => Math.max(most, width), 1);
  addHeader(json, cell[0], [[cell[1], 8 * Math.ceil(widest / 8)]]);

  const hex = (value: number, bytes: number): string => `0x${value.toString(16).padStart(2 * bytes, "0")}`;
  const loops = nfs.flatMap(({ slot, prefix, registers: own }) =>
    arraysOf(own).flatMap((shape, array) => {
      const name = array === 0 ? dirtyArray(slot) : prefix + shape.name;
      if (array === 0)
        json.register_arrays.push({ name, id: nextId(json.register_arrays), size: shape.size, bitwidth: shape.width });
      const capacity = Math.floor(recordsBytes(registers) / recordBytes(shape));
      return [
        { op: Op.READ, primitives: readLoop(name, shape, cell, capacity) },
        { op: Op.WRITE, primitives: writeLoop(name, shape) },
      ].map(({ op, primitives }) => {
        const action = {
          name: nameOf(`${op} ${slot} ${array}`),
          id: json.actions.length,
          runtime_data: [],
          primitives,
        };
        json.actions.push(action);
        return { action, key: [hex(op, 1), hex(slot, 1), hex(array, 2)] };
      });
    }),
  );
  const { tables } = named(json.pipelines, "ingress");
  tables.push({
    name: nameOf("arrays"),
    id: nextId(tables),
    key: (["op", "slot", "array"] as const).map((name) => ({ match_type: "exact", target: command(name) })),
    match_type: "exact",
    type: "simple",
    max_size: loops.length,
    with_counters: false,
    support_timeout: false,
    action_ids: loops.map(({ action }) => action.id),
    actions: loops.map(({ action }) => action.name),
    base_default_next: next,
    next_tables: Object.fromEntries(loops.map(({ action }) => [action.name, next])),
    entries: loops.map(({ action, key }) => ({
      match_key: key.map((each) => ({ match_type: "exact", key: each })),
      action_entry: { action_id: action.id, action_data: [] },
    })),
  });
  return nameOf("arrays");
}

const valueBits = (shape: RegisterShape): number => 8 * (recordBytes(shape) - INDEX_BYTES);

/** Each cell that is not zero is shifted into the records from the right, so they end up in order at the field's end. */
function readLoop(array: string, shape: RegisterShape, cell: FieldRef, capacity: number): Primitive[] {
  const [index, count] = [command("index"), command("count")];
  const [START, END] = [0, 7];
  const position = operation(plus(index, -1), "&", constant(0xffffffff));
  const record = operation(operation(position, "<<", constant(valueBits(shape))), "|", field(cell));
  return [
    unless(operation(field(index), "<", field(command("end"))), END),
    primitive("register_read", field(cell), registerArray(array), field(index)),
    assign(index, plus(index, 1)),
    primitive("_jump_if_zero", field(cell), constant(START)),
    assign(DATA, operation(operation(field(DATA), "<<", constant(8 * recordBytes(shape))), "|", record)),
    assign(count, plus(count, 1)),
    unless(equal(count, capacity), START),
  ];
}

/** The records are at the field's end, as a READ leaves them. */
function writeLoop(array: string, shape: RegisterShape): Primitive[] {
  const count = command("count");
  const [START, END] = [0, 5];
  // `index` is free here, and holds how many bits follow the record in hand.
  const after = command("index");
  const record = operation(field(DATA), ">>", field(after));
  const position = operation(operation(record, ">>", constant(valueBits(shape))), "&", constant(0xffffffff));
  return [
    primitive("_jump_if_zero", field(count), constant(END)),
    assign(count, plus(count, -1)),
    assign(after, operation(field(count), "*", constant(8 * recordBytes(shape)))),
    primitive("register_write", registerArray(array), position, operation(record, "&", constant(allOnes(shape.width)))),
    primitive("_jump", constant(START)),
  ];
}
