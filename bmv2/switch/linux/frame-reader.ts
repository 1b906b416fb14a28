import type { Libc } from "./libc.ts";

const [PACKET_OUTGOING, MSG_TRUNC] = [4, 0x20];
const [VLAN_VALID, VLAN_TPID_VALID] = [1 << 4, 1 << 6];

const BATCH = 32;
const TAG_BYTES = 4;
const MAC_BYTES = 12;
const MAX_FRAME_BYTES = 65_600;

/** Offsets in `struct mmsghdr`. */
const MESSAGE = { name: 0, nameSize: 8, vector: 16, vectors: 24, control: 32, controlSize: 40, flags: 48, size: 56 };
const MESSAGE_BYTES = 64;

/** Offsets in a message's own area: its iovec, sockaddr_ll, cmsghdr and tpacket_auxdata, then room for a tag. */
const AREA = { vector: 0, name: 16, packetType: 26, control: 40, status: 56, tci: 72, tpid: 74, frame: 96 };
const [NAME_BYTES, CONTROL_BYTES] = [20, 40];
const AREA_BYTES = AREA.frame + MAX_FRAME_BYTES;

/** Reads frames in batches, from any packet socket, into memory that it reuses. */
export class FrameReader {
  private readonly messages = Buffer.alloc(BATCH * MESSAGE_BYTES);
  private readonly areas = Buffer.alloc(BATCH * AREA_BYTES);

  constructor(private readonly libc: Libc) {
    const { messages, areas } = this;
    for (let index = 0; index < BATCH; index++) {
      const [message, area] = [index * MESSAGE_BYTES, index * AREA_BYTES];
      const pointer = (offset: number): bigint => libc.addressOf(areas) + BigInt(area + offset);
      areas.writeBigUInt64LE(pointer(AREA.frame), area + AREA.vector);
      areas.writeUInt32LE(MAX_FRAME_BYTES, area + AREA.vector + 8);
      messages.writeBigUInt64LE(pointer(AREA.name), message + MESSAGE.name);
      messages.writeBigUInt64LE(pointer(AREA.vector), message + MESSAGE.vector);
      messages.writeUInt32LE(1, message + MESSAGE.vectors);
      messages.writeBigUInt64LE(pointer(AREA.control), message + MESSAGE.control);
      this.rearm(message);
    }
  }

  /** Hands over what is waiting, up to a batch. Each frame is good only until `take` returns. */
  read(socket: number, take: (frame: Uint8Array) => void): void {
    const { messages, areas } = this;
    const count = this.libc.recvmmsg(socket, messages, BATCH, 0, null);
    for (let index = 0; index < count; index++) {
      const [message, area] = [index * MESSAGE_BYTES, index * AREA_BYTES];
      this.rearm(message);
      const isWhole = (messages.readUInt32LE(message + MESSAGE.flags) & MSG_TRUNC) === 0;
      if (!isWhole || areas[area + AREA.packetType] === PACKET_OUTGOING) continue;
      const end = area + AREA.frame + messages.readUInt32LE(message + MESSAGE.size);
      const start = this.restoreTag(area);
      take(new Uint8Array(areas.buffer, areas.byteOffset + start, end - start));
    }
  }

  /** The kernel overwrites these sizes with how much it used. */
  private rearm(message: number): void {
    this.messages.writeUInt32LE(NAME_BYTES, message + MESSAGE.nameSize);
    this.messages.writeUInt32LE(CONTROL_BYTES, message + MESSAGE.controlSize);
  }

  /** Linux takes the outer VLAN tag off every frame. This puts it back, and returns where the frame then starts. */
  private restoreTag(area: number): number {
    const { areas } = this;
    const [status, start] = [areas.readUInt32LE(area + AREA.status), area + AREA.frame];
    if ((status & VLAN_VALID) === 0) return start;
    areas.copyWithin(start - TAG_BYTES, start, start + MAC_BYTES);
    const tag = start - TAG_BYTES + MAC_BYTES;
    areas.writeUInt16BE(status & VLAN_TPID_VALID ? areas.readUInt16LE(area + AREA.tpid) : 0x8100, tag);
    areas.writeUInt16BE(areas.readUInt16LE(area + AREA.tci), tag + 2);
    return start - TAG_BYTES;
  }
}
