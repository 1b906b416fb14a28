import type { Program } from "../json/program.ts";
import { compileProgram } from "./compile/compile.ts";
import { type FieldList, Fields, type Snapshot } from "./datapath/fields.ts";
import { createPacket, Fault, fault, NO_SESSION, type Packet, type Scalar } from "./datapath/packet.ts";
import { createState, type State } from "./datapath/state.ts";
import type { Replica, Surroundings, Waiter } from "./datapath/surroundings.ts";

/** The values of v1model's instance_type. */
const [NORMAL, INGRESS_CLONE, EGRESS_CLONE, RECIRCULATED, REPLICA, RESUBMITTED] = [0, 1, 2, 4, 5, 6];

/** The most that BMv2 lets a packet grow. */
const HEADROOM_BYTES = 512;
/** The most passes through ingress or egress that one packet and its copies may make. */
const MAX_PASSES = 1 << 15;

/** A v1model switch for one program, with no server and no ports. */
export interface Engine {
  state: State;
  /** Runs a frame and all its copies to their ends. The frame is not changed. */
  process(port: number, frame: Uint8Array): void;
  /** The valid headers and the metadata of the packet in hand, for a `trace` callback to read. */
  describe(): Map<string, Map<string, bigint>>;
  /** For a `trace` callback at the start of a stage: gives the packet in hand another time for that stage. */
  restamp(stage: "ingress" | "egress", timeUs: number): void;
  /** A function that sets cells of the register with this name, if the program has one. */
  cellWriter(name: string): ((index: number, value: bigint) => void) | undefined;
}

/** The metadata that a copy takes with it. */
interface Carried {
  list: FieldList;
  values: Scalar[];
}

type Pass =
  | { kind: "ingress"; packet: Packet; instanceType: number; carried: Carried }
  | { kind: "egress"; packet: Packet; snapshot: Snapshot; port: number; instance: number | undefined };

export function createEngine(program: Program, surroundings: Surroundings): Engine {
  const { dropPort, trace } = surroundings;
  const fields = new Fields(program);
  const state = createState();
  const code = compileProgram(program, fields, state, surroundings);
  const { get, set } = intrinsics(program, fields);
  const fieldLists = new Map([...program.fieldLists].map(([id, list]) => [id, fields.list(list)]));

  // These belong to the frame that `process` was given.
  let passes: Pass[] = [];
  let passesBegun = 0;
  let arrivalPort = 0;
  let maxBytes = 0;
  let nowUs = 0;

  function carry(listId: number): Carried {
    const list = fieldLists.get(listId) ?? fault(`there is no field list ${listId}`);
    return { list, values: list.capture() };
  }

  function become(instanceType: number, { list, values }: Carried): void {
    list.restore(values);
    set.instanceType(instanceType);
  }

  function schedule(as: Waiter, pass: Pass): void {
    if (passes.length >= MAX_PASSES) fault(`it and its copies make more than ${MAX_PASSES} passes`);
    trace?.({ kind: "wait", pass: passes.length, as });
    passes.push(pass);
  }

  function replicate(
    as: Waiter,
    replicas: readonly Replica[],
    { bytes, payloadAt, length, chargedBytes }: Packet,
  ): void {
    const snapshot = fields.save();
    for (const { port, instance } of replicas) {
      const packet = createPacket(bytes, payloadAt, length, chargedBytes);
      schedule(as, { kind: "egress", packet, snapshot, port, instance });
    }
  }

  /** An ingress clone is parsed again from `unparsed`. An egress clone keeps the headers as they are. */
  function clone(original: Packet, unparsed?: Packet): void {
    const replicas = surroundings.cloneSession(original.session);
    original.session = NO_SESSION;
    if (replicas.length === 0) return;
    const carried = carry(original.cloneList);
    const before = fields.save();
    if (unparsed) {
      fields.clear();
      set.ingressPort(arrivalPort);
      code.parse(unparsed);
    }
    fields.clearMetadata();
    become(unparsed ? INGRESS_CLONE : EGRESS_CLONE, carried);
    replicate("clone", replicas, unparsed ?? original);
    fields.restore(before);
  }

  function drop(reason: string): void {
    trace?.({ kind: "drop", reason });
  }

  function ingress(packet: Packet): void {
    const { bytes, length, chargedBytes } = packet;
    set.packetLength(length);
    code.parse(packet);
    set.parserError(packet.parserError);
    set.checksumError(packet.checksumError);
    trace?.({ kind: "ingress", port: get.ingressPort(), instanceType: get.instanceType() });
    code.ingress(packet);
    packet.exited = false;

    if (packet.session !== NO_SESSION) clone(packet, createPacket(bytes, 0, length, chargedBytes));
    if (packet.digest !== 0) code.digest(packet);
    const [group, port] = [get.multicastGroup(), get.egressSpec()];
    if (packet.resubmit !== 0) {
      const copy = createPacket(bytes, 0, length, chargedBytes);
      schedule("resubmitted", {
        kind: "ingress",
        packet: copy,
        instanceType: RESUBMITTED,
        carried: carry(packet.resubmit),
      });
    } else if (group !== 0) {
      const replicas = surroundings.multicastGroup(group);
      if (replicas.length === 0) drop(`multicast group ${group} has no replicas`);
      set.instanceType(REPLICA);
      replicate("replica", replicas, packet);
    } else if (port === dropPort) {
      drop("ingress dropped it");
    } else {
      set.instanceType(NORMAL);
      // With no copy ahead of it, the packet keeps the fields, and they need not be saved.
      if (passesBegun === passes.length) egress(packet, port);
      else schedule("original", { kind: "egress", packet, snapshot: fields.save(), port, instance: undefined });
    }
  }

  function egress(packet: Packet, port: number): void {
    const queue = get.priority();
    if (queue >= surroundings.priorityQueues) {
      drop(`there is no queue for priority ${queue}`);
      return;
    }
    set.queue(queue);
    set.enqueuedUs(nowUs);
    set.egressUs(nowUs);
    set.egressPort(port);
    set.egressSpec(dropPort + 1);
    set.packetLength(packet.length);
    trace?.({ kind: "egress", port, instanceType: get.instanceType() });
    code.egress(packet);

    if (packet.session !== NO_SESSION) clone(packet);
    if (get.egressSpec() === dropPort) {
      drop("egress dropped it");
      return;
    }
    const frame = code.deparse(packet);
    if (frame.length > maxBytes) fault(`it grew by more than ${HEADROOM_BYTES} bytes`);
    trace?.({ kind: "deparse" });
    if (packet.recirculate !== 0) {
      const copy = createPacket(frame, 0, frame.length, frame.length);
      schedule("recirculated", {
        kind: "ingress",
        packet: copy,
        instanceType: RECIRCULATED,
        carried: carry(packet.recirculate),
      });
    } else {
      surroundings.transmit(port, frame.length > packet.truncateTo ? frame.subarray(0, packet.truncateTo) : frame);
    }
  }

  function resume(pass: Pass): void {
    if (pass.kind === "ingress") {
      fields.clear();
      become(pass.instanceType, pass.carried);
      ingress(pass.packet);
    } else {
      fields.restore(pass.snapshot);
      if (pass.instance !== undefined) set.instance(pass.instance);
      egress(pass.packet, pass.port);
    }
  }

  function process(port: number, frame: Uint8Array): void {
    arrivalPort = port;
    maxBytes = frame.length + HEADROOM_BYTES;
    nowUs = Math.floor(surroundings.nowUs());
    try {
      fields.clear();
      set.ingressPort(port);
      set.ingressUs(nowUs);
      ingress(createPacket(frame, 0, frame.length, frame.length));
      for (let pass = passes[0]; pass; pass = passes[passesBegun]) {
        trace?.({ kind: "resume", pass: passesBegun });
        passesBegun++;
        resume(pass);
      }
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      surroundings.fault?.(error.reason);
      drop(error.reason);
    } finally {
      passes = [];
      passesBegun = 0;
    }
  }

  function restamp(stage: "ingress" | "egress", timeUs: number): void {
    for (const write of stage === "ingress" ? [set.ingressUs] : [set.enqueuedUs, set.egressUs]) write(timeUs);
  }

  function cellWriter(name: string): ReturnType<Engine["cellWriter"]> {
    const register = program.registers.find((each) => each.name === name);
    if (!register) return undefined;
    const cells = state.register(register);
    return (index, value) => {
      if (cells instanceof Map) cells.set(index, value);
      else cells[index] = Number(value);
    };
  }

  return { state, process, describe: () => fields.describe(), restamp, cellWriter };
}

/** The fields that the switch itself reads and writes. A packet never waits in a queue, so depths and delays stay 0. */
function intrinsics(program: Program, fields: Fields) {
  const reader = (name: string) => fields.reader(program.intrinsics.get(name));
  const writer = (name: string) => fields.writer(program.intrinsics.get(name));
  return {
    get: {
      ingressPort: reader("standard_metadata.ingress_port"),
      instanceType: reader("standard_metadata.instance_type"),
      egressSpec: reader("standard_metadata.egress_spec"),
      multicastGroup: reader("intrinsic_metadata.mcast_grp"),
      priority: reader("intrinsic_metadata.priority"),
    },
    set: {
      ingressPort: writer("standard_metadata.ingress_port"),
      instanceType: writer("standard_metadata.instance_type"),
      packetLength: writer("standard_metadata.packet_length"),
      parserError: writer("standard_metadata.parser_error"),
      checksumError: writer("standard_metadata.checksum_error"),
      egressSpec: writer("standard_metadata.egress_spec"),
      egressPort: writer("standard_metadata.egress_port"),
      instance: writer("intrinsic_metadata.egress_rid"),
      ingressUs: writer("intrinsic_metadata.ingress_global_timestamp"),
      egressUs: writer("intrinsic_metadata.egress_global_timestamp"),
      enqueuedUs: writer("queueing_metadata.enq_timestamp"),
      queue: writer("queueing_metadata.qid"),
    },
  };
}
