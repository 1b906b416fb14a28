import { FABRIC_SLOT, SHIM_BYTES, TAP_NUMBERS } from "../../../p4/fabric/constants.ts";
import { pageCount, type RegisterShape, recordBytes } from "../../../p4/registers/image.ts";

/*
 * BMv2's P4Runtime has no registers, so the agent reaches them with packets, through the CPU port. This file is what
 * the agent and the code that the linker adds agree on. Every such packet starts with the fabric's shim:
 *
 *   shim(slot 127) command            GATE, and its reply
 *   shim(slot 127) command records    READ and WRITE, and their replies
 *   shim(slot 127) command held       REPLAY, which has no reply
 *   shim(its slot, path = tag) frame  a packet that a shut gate has diverted to the agent
 *
 * An NF's packets for its own controller come the same way, and the controller's go back:
 *
 *   shim(slot 0, port = its slot, path = tag) frame   a packet-in
 *   shim(its slot and cpuPort, its own path) frame    a packet-out to a Shared target, which `arrivals` lets in
 *   frame                                             a packet-out to a Dedicated one, if it does not start like a shim
 *   shim(slot 0, port 0) command number               a marker, which the switch only sends back
 *   shim(slot 0, port 127, path = label) frame        a capture's copy
 */

/** No NF can have this slot, and no path leads to it. A shim that names it is believed only from the CPU port. */
export const CHANNEL_SLOT = 127;
export const SHIM_MAGIC = 0x02503446;

export const Op = {
  /** Sets the cells of a gate that `mask` names, and returns them all. `state` is set only if the guard holds. */
  GATE: 1,
  /** Returns the cells of `array` from `index` to `end` that are not zero, and in `index` where it had to stop. */
  READ: 2,
  /** Stores `count` records in `array`. */
  WRITE: 3,
  /** Gives a held packet back to its NF, past the gate. */
  REPLAY: 4,
} as const;

/** What an NF's gate does with a packet. */
export const GateState = {
  /** As the pipeline was built: open, or shut until the agent has written the NF's state. */
  INITIAL: 0,
  OPEN: 1,
  /** Shut, but it opens by itself at `deadline`, so that an agent that dies does not take the NF with it. */
  SHUT: 2,
  /** Shut until the agent opens it. The registers hold the NF's state. */
  SEALED: 3,
  /** Shut until the agent opens it. The registers hold only part of a copy. */
  FILLING: 4,
} as const;

/** The cells that each NF has in the register of gates. Times are in microseconds. */
export const GATE_CELLS = [
  "state",
  /** On the switch's own clock. */
  "deadline",
  /** How many packets the gate has stopped, and how many of those have since been sent to the agent or dropped. */
  "diverted",
  "delivered",
  /** How many of the delivered packets the agent is done with. */
  "released",
  /** What is added to the switch's clock to give the NF's. */
  "clock",
  /** The agent's notes: which transfer brought the state, and how many held packets were lost. */
  "origin",
  "lost",
] as const;
export type GateCell = (typeof GATE_CELLS)[number];
export type GateCells = Record<GateCell, number>;
export const GATE_BITS = 48;

/** The most packets of one NF that may be held. A gate drops the rest, so that they cannot flood the CPU port. */
export const MAX_HELD = 2048;

/** In order, with their widths in bits. */
export const COMMAND_FIELDS = [
  ["op", 8],
  /** How often to recirculate first, each time through the next egress thread, behind the packets that wait there. */
  ["laps", 8],
  ["id", 32],
  /** Names a pipeline. One with another tag does nothing but reply with its own. */
  ["tag", 24],
  ["slot", 8],
  /** A register's position in its program, from 1. Array 0 has the flags of them all. */
  ["array", 16],
  ["index", 32],
  ["end", 32],
  ["count", 16],
  ["mask", 8],
  /** The guard holds if this cell of the gate, by its position, has the value `expected`, or if there is no such cell. */
  ["guard", 8],
  ["expected", GATE_BITS],
  /** In a reply, the switch's clock. */
  ["now", GATE_BITS],
  ...GATE_CELLS.map((cell) => [cell, GATE_BITS] as const),
] as const;
export type Command = Record<(typeof COMMAND_FIELDS)[number][0], number>;

export const DIRTY_ARRAY = 0;
const COMMAND_END = SHIM_BYTES + COMMAND_FIELDS.reduce((bytes, [, bits]) => bytes + bits / 8, 0);
/** Each command costs the agent and the switch a gRPC message, but BMv2 copies the whole field for each record that it reads. */
const USUAL_RECORDS_BYTES = 4096;

/**
 * The arrays of one NF, by their numbers. The first has a dirty flag for each page, which the program's writes raise, and
 * then as many used flags, which the agent raises for good. A page with neither flag is all zeros.
 */
export function arraysOf(registers: readonly RegisterShape[]): RegisterShape[] {
  const pages = registers.reduce((sum, register) => sum + pageCount(register), 0);
  return [{ name: "dirty", width: 1, size: 2 * pages }, ...registers];
}

/** The room for records in a pipeline with these registers. A READ brings it empty, as packets may grow only little. */
export function recordsBytes(registers: readonly RegisterShape[]): number {
  return registers.reduce((most, register) => Math.max(most, recordBytes(register)), USUAL_RECORDS_BYTES);
}

export function encodeCommand(command: Partial<Command>, tail: Uint8Array = new Uint8Array()): Buffer {
  const packet = Buffer.alloc(COMMAND_END + tail.length);
  packet.writeUInt32BE(SHIM_MAGIC);
  packet.writeUInt16BE(CHANNEL_SLOT << 9, 4);
  let at = SHIM_BYTES;
  for (const [name, bits] of COMMAND_FIELDS) at = packet.writeUIntBE(command[name] ?? 0, at, bits / 8);
  packet.set(tail, at);
  return packet;
}

/** Whether a packet starts as the fabric's shim does. */
export const startsLikeShim = (frame: Uint8Array): boolean =>
  frame.length >= 4 && Buffer.from(frame.buffer, frame.byteOffset, 4).readUInt32BE() === SHIM_MAGIC;

/** As fabric.p4 fills in the shim of a frame from an Endpoint, from `source` to `service_index`. */
const SHIM_REST = Buffer.from("025034530000894f0fc202030000003f", "hex");
const PATH_AT = SHIM_BYTES - 4;

export function encodePacketOut(
  { slot, port, path }: Record<"slot" | "port" | "path", number>,
  frame: Uint8Array,
): Buffer {
  const packet = Buffer.allocUnsafe(SHIM_BYTES + frame.length);
  packet.writeUInt32BE(SHIM_MAGIC);
  packet.set(SHIM_REST, packet.writeUInt16BE((slot << 9) | port, 4));
  packet.writeUIntBE(path, PATH_AT, 3);
  packet.set(frame, SHIM_BYTES);
  return packet;
}

/** Undefined for a packet that is no packet-in. */
export function decodePacketIn(bytes: Uint8Array): { tag: number; slot: number; frame: Buffer } | undefined {
  const packet = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (packet.length < SHIM_BYTES || !startsLikeShim(packet) || packet.readUInt16BE(4) >> 9 !== FABRIC_SLOT)
    return undefined;
  return { tag: packet.readUIntBE(PATH_AT, 3), slot: packet.readUInt16BE(4), frame: packet.subarray(SHIM_BYTES) };
}

/** Undefined for a packet that is no copy. Its label has a bit for each of the taps that want it, and then `inbound`. */
export function decodeCopy(bytes: Uint8Array): { taps: number[]; inbound: boolean; frame: Buffer } | undefined {
  const { slot, tag: label = 0, frame } = decodePacketIn(bytes) ?? {};
  if (slot !== CHANNEL_SLOT || !frame) return undefined;
  const isSet = (bit: number): boolean => (label & (1 << bit)) !== 0;
  return { taps: [...Array(TAP_NUMBERS).keys()].filter(isSet), inbound: isSet(TAP_NUMBERS), frame };
}

const MARKER_NUMBER_BYTES = 6;

/** A Shared target has an entry in `arrivals` that returns it. A Dedicated one takes it for a command to another pipeline. */
export function encodeMarker(number: number): Buffer {
  const tail = Buffer.alloc(MARKER_NUMBER_BYTES);
  tail.writeUIntBE(number, 0, MARKER_NUMBER_BYTES);
  return encodeCommand({}, tail).fill(0, 4, 6);
}

/** Undefined for a packet that is no marker. */
export function decodeMarker(bytes: Uint8Array): number | undefined {
  const packet = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const isMarker =
    packet.length === COMMAND_END + MARKER_NUMBER_BYTES && startsLikeShim(packet) && packet.readUInt16BE(4) === 0;
  return isMarker ? packet.readUIntBE(COMMAND_END, MARKER_NUMBER_BYTES) : undefined;
}

export type ChannelPacket =
  | { readonly kind: "reply"; readonly reply: Command; readonly records: Buffer }
  | { readonly kind: "held"; readonly tag: number; readonly slot: number; readonly packet: Buffer };

/** Undefined for a packet that is not the state channel's. */
export function decodePacket(bytes: Uint8Array): ChannelPacket | undefined {
  const packet = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (packet.length < SHIM_BYTES || packet.readUInt32BE() !== SHIM_MAGIC) return undefined;
  const slot = packet.readUInt16BE(4) >> 9;
  if (slot === FABRIC_SLOT) return undefined;
  if (slot !== CHANNEL_SLOT) return { kind: "held", tag: packet.readUIntBE(PATH_AT, 3), slot, packet };
  if (packet.length < COMMAND_END) return undefined;
  const reply = {} as Command;
  let at = SHIM_BYTES;
  for (const [name, bits] of COMMAND_FIELDS) {
    reply[name] = packet.readUIntBE(at, bits / 8);
    at += bits / 8;
  }
  return { kind: "reply", reply, records: packet.subarray(at) };
}
