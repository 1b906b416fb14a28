import { FleetError, invalid } from "../../../base/fleet-error.ts";
import type { Libc } from "./libc.ts";

const [AF_PACKET, SOCK_RAW, SOCK_NONBLOCK, SOCK_CLOEXEC] = [17, 3, 0x800, 0x80000];
const [SOL_SOCKET, SO_SNDBUF, SO_RCVBUF, SO_SNDBUFFORCE, SO_RCVBUFFORCE] = [1, 7, 8, 32, 33];
const [SOL_PACKET, PACKET_ADD_MEMBERSHIP, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING] = [263, 1, 8, 23];
const [ETH_P_ALL, PACKET_MR_PROMISC] = [3, 1];

/** Holds what arrives while a pipeline is being compiled. */
const SOCKET_BUFFER_BYTES = 4 << 20;

/** Opens a raw socket that gets every frame arriving on an interface, and returns its descriptor. */
export function openPacketSocket(libc: Libc, name: string): number {
  const index = libc.interfaceIndex(name);
  if (index === 0) throw invalid(`there is no interface ${name}; "ip link" lists them`);
  // With protocol 0 it gets nothing until it is bound, and so nothing from other interfaces.
  const socket = libc.socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket < 0) throw failure(name, libc.lastError());
  const set = (level: number, option: number, ...words: number[]): boolean =>
    libc.setsockopt(socket, level, option, Buffer.from(Int32Array.from(words).buffer), 4 * words.length) === 0;
  // Going over the system's limit takes CAP_NET_ADMIN.
  if (!set(SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES)) set(SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
  if (!set(SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_BYTES)) set(SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
  // Only saves work: kernels before 4.20 lack it, and FrameReader skips such frames too.
  set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);

  const address = Buffer.alloc(20);
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(ETH_P_ALL, 2);
  address.writeInt32LE(index, 4);
  const ready =
    set(SOL_PACKET, PACKET_AUXDATA, 1) &&
    set(SOL_PACKET, PACKET_ADD_MEMBERSHIP, index, PACKET_MR_PROMISC, 0, 0) &&
    libc.bind(socket, address, address.length) === 0;
  if (ready) return socket;
  const error = failure(name, libc.lastError());
  libc.close(socket);
  throw error;
}

function failure(name: string, cause: string): FleetError {
  return cause === "EPERM" || cause === "EACCES"
    ? new FleetError("permission_denied", `opening ${name} needs root, or CAP_NET_RAW; run the switch with sudo`)
    : new FleetError("unavailable", `cannot open a raw socket on ${name} (${cause})`);
}
