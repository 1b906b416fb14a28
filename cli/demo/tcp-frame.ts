export interface TcpFlow {
  readonly src: string;
  readonly dst: string;
  readonly srcPort: number;
  readonly dstPort: number;
}

const ETHERNET_BYTES = 14;
const IP_BYTES = 20;
const TCP_BYTES = 20;
const TCP = 6;

/** A TCP SYN over IPv4, with valid checksums. Each MAC is made from its IP address. */
export function tcpFrame({ src, dst, srcPort, dstPort }: TcpFlow, payload: string): Buffer {
  const [from, to] = [src, dst].map((address) => Buffer.from(address.split(".").map(Number))) as [Buffer, Buffer];
  const tcp = Buffer.concat([words(srcPort, dstPort, 0, 0, 0, 0, 0x5002, 0xffff, 0, 0), Buffer.from(payload)]);
  tcp.writeUInt16BE(checksum(Buffer.concat([from, to, words(TCP, tcp.length), tcp])), 16);
  const ip = Buffer.concat([words(0x4500, IP_BYTES + tcp.length, 0, 0x4000, (64 << 8) | TCP, 0), from, to]);
  ip.writeUInt16BE(checksum(ip), 10);
  return Buffer.concat([words(0x0200), to, words(0x0200), from, words(0x0800), ip, tcp]);
}

/** The reverse of `tcpFrame`, for the payload alone. */
export function payloadOf(frame: Uint8Array): string {
  return Buffer.from(frame.subarray(ETHERNET_BYTES + IP_BYTES + TCP_BYTES)).toString();
}

function words(...values: number[]): Buffer {
  return Buffer.from(values.flatMap((value) => [value >> 8, value & 0xff]));
}

function checksum(bytes: Buffer): number {
  const sum = bytes.reduce((total, byte, at) => total + (at % 2 === 0 ? byte << 8 : byte), 0);
  return 0xffff - (sum % 0xffff || 0xffff);
}
