import { fromBytes } from "../../../p4/bytes.ts";
import type { HashAlgorithm } from "../../json/program.ts";
import { appendBits } from "./bits.ts";
import type { Packet, Scalar } from "./packet.ts";

type Hash = (bytes: Uint8Array, length: number) => Scalar;

/** A hash function. Only `identity` returns a bigint. */
export const HASHES: Record<HashAlgorithm, Hash> = {
  crc16: reflectedCrc(0xa001, 0),
  crc32: reflectedCrc(0xedb88320, 0xffffffff),
  crcCCITT,
  csum16,
  xor16: xorOfWords(2),
  xor32: xorOfWords(4),
  identity: (bytes, length) => fromBytes(bytes.subarray(0, Math.min(length, 8))),
};

/** Packs a calculation's fields, with no gaps, and hashes them. */
export class HashInput {
  private bytes = new Uint8Array(256);
  private bits = 0;

  start(): void {
    this.bits = 0;
  }

  add(value: number, width: number): void {
    if (width > 32) this.add(Math.floor(value / 2 ** 32), width - 32);
    let left = Math.min(width, 32);
    this.reserve(left);
    while (left > 0) {
      const [at, room] = [this.bits >> 3, 8 - (this.bits & 7)];
      const taken = Math.min(room, left);
      left -= taken;
      const piece = ((value >>> left) & ((1 << taken) - 1)) << (room - taken);
      this.bytes[at] = room === 8 ? piece : (this.bytes[at] ?? 0) | piece;
      this.bits += taken;
    }
  }

  addWide(value: bigint, width: number): void {
    this.reserve(width);
    appendBits(this.bytes, this.bits, width, value);
    this.bits += width;
  }

  addPayload({ bytes, payloadAt, truncateTo }: Packet): void {
    const payload = bytes.subarray(payloadAt, payloadAt + truncateTo);
    this.bits = (this.bits + 7) & ~7;
    this.reserve(8 * payload.length);
    this.bytes.set(payload, this.bits >> 3);
    this.bits += 8 * payload.length;
  }

  finish(hash: Hash): Scalar {
    return hash(this.bytes, (this.bits + 7) >> 3);
  }

  private reserve(width: number): void {
    const needed = (this.bits + width + 7) >> 3;
    if (needed <= this.bytes.length) return;
    const larger = new Uint8Array(2 * needed);
    larger.set(this.bytes);
    this.bytes = larger;
  }
}

/** A CRC that takes each byte's lowest bit first. `flip` is its first remainder and its final XOR. */
function reflectedCrc(polynomial: number, flip: number): Hash {
  const table = Int32Array.from({ length: 256 }, (_, byte) => {
    let remainder = byte;
    for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? polynomial : 0);
    return remainder;
  });
  return (bytes, length) => {
    let remainder = flip | 0;
    for (let at = 0; at < length; at++) {
      remainder = (remainder >>> 8) ^ (table[(remainder ^ (bytes[at] ?? 0)) & 0xff] ?? 0);
    }
    return (remainder ^ flip) >>> 0;
  };
}

function crcCCITT(bytes: Uint8Array, length: number): number {
  let remainder = 0xffff;
  for (let at = 0; at < length; at++) {
    remainder ^= (bytes[at] ?? 0) << 8;
    for (let bit = 0; bit < 8; bit++) remainder = ((remainder << 1) ^ (remainder & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return remainder;
}

/** The Internet checksum of RFC 1071. */
function csum16(bytes: Uint8Array, length: number): number {
  let sum = length & 1 ? (bytes[length - 1] ?? 0) << 8 : 0;
  for (let at = 1; at < length; at += 2) sum += ((bytes[at - 1] ?? 0) << 8) | (bytes[at] ?? 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + Math.floor(sum / 0x10000);
  return sum ^ 0xffff;
}

function xorOfWords(wordBytes: number): Hash {
  return (bytes, length) => {
    let result = 0;
    for (let at = 0; at < length; at++) result ^= (bytes[at] ?? 0) << (8 * (wordBytes - 1 - (at % wordBytes)));
    return result >>> 0;
  };
}
