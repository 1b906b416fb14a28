import type { Detour } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

/*
 * A probe on the wire. The fabric reads the destination MAC: fabric.p4's PROBE_MAGIC, seven bits of
 * kind and nine of port. The rest is between agents, under the EtherType for local experiments.
 * One that goes through a detour has that detour's shim before it.
 */

const MAGIC = 0x02503450;
const DETOUR_MAGIC = 0x02503444;
const SOURCE_AND_TYPE = Buffer.from("02503453000088b5", "hex");
const KINDS = ["hello", "ping", "pong", "select", "restore"] as const;
/** In the order of fabric.p4's `Oam`. */
const OAM = ["check", "reply", "take"] as const;
const DETOUR_SHIM = Buffer.from("025034440000024400000000894f0fc202030000003f", "hex");
const [SOURCE_AT, DETOUR_ID_AT] = [6, 8];
export const TOKEN_BYTES = 16;
const [TOKEN_AT, HEARD_AT, NUMBER_AT, FRAME_BYTES] = [14, 30, 46, 60];

export interface Probe {
  readonly kind: (typeof KINDS)[number];
  /** The port to send on, or the one it came in on. */
  readonly port: number;
  /** The sender's token for its port, in hex. */
  readonly token: string;
  /** In a HELLO, the token that the sender last heard on that port, if any. */
  readonly heard?: string;
  /** In a HELLO, for how many ms the sender's switch may stall. Otherwise a sequence number. */
  readonly number: number;
}

export function encodeProbe({ kind, port, token, heard = "", number }: Probe): Buffer {
  const frame = Buffer.allocUnsafe(FRAME_BYTES).fill(0);
  frame.writeUInt32BE(MAGIC);
  frame.writeUInt16BE((KINDS.indexOf(kind) << 9) | port, 4);
  SOURCE_AND_TYPE.copy(frame, 6);
  frame.write(token, TOKEN_AT, "hex");
  frame.write(heard, HEARD_AT, "hex");
  frame.writeUInt32BE(number >>> 0, NUMBER_AT);
  return frame;
}

/** Undefined for a packet that is no probe. */
export function decodeProbe(bytes: Uint8Array): Probe | undefined {
  const frame = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (frame.length < FRAME_BYTES || frame.readUInt32BE() !== MAGIC) return undefined;
  const kind = KINDS[frame.readUInt16BE(4) >> 9];
  if (!kind) return undefined;
  const tokenAt = (at: number): string => frame.toString("hex", at, at + TOKEN_BYTES);
  const port = frame.readUInt16BE(4) & 0x1ff;
  const heard = kind === "hello" ? tokenAt(HEARD_AT) : undefined;
  return { kind, port, token: tokenAt(TOKEN_AT), heard, number: frame.readUInt32BE(NUMBER_AT) };
}

/** Has the agent's own fabric send the packets for `probe.port` by `detour`, or with none by the link. It comes back. */
export function encodeSelect(probe: Omit<Probe, "kind">, detour: Pick<Detour, "id" | "port"> | undefined): Uint8Array {
  const frame = encodeProbe({ ...probe, kind: "select" });
  frame.writeUIntBE(detour ? detour.id * 2 ** 9 + (detour.port ^ probe.port) : 0, SOURCE_AT, 6);
  return frame;
}

export interface DetourProbe extends Pick<Probe, "token" | "number"> {
  readonly kind: (typeof OAM)[number];
  readonly id: number;
}

export function encodeDetourProbe({ kind, id, token, number }: DetourProbe): Uint8Array {
  const frame = Buffer.concat([DETOUR_SHIM, encodeProbe({ kind: "ping", port: 0, token, number })]);
  frame.writeUInt16BE(OAM.indexOf(kind), 4);
  frame.writeUIntBE(id, DETOUR_ID_AT, 3);
  return frame;
}

/** Undefined for a packet that is no probe through a detour. */
export function decodeDetourProbe(bytes: Uint8Array): DetourProbe | undefined {
  const frame = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (frame.length < DETOUR_SHIM.length || frame.readUInt32BE() !== DETOUR_MAGIC) return undefined;
  const [kind, probe] = [OAM[frame.readUInt16BE(4)], decodeProbe(frame.subarray(DETOUR_SHIM.length))];
  return kind && probe && { kind, id: frame.readUIntBE(DETOUR_ID_AT, 3), token: probe.token, number: probe.number };
}
