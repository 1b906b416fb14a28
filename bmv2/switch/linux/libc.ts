import { getSystemErrorName } from "node:util";
import { FleetError, failedPrecondition, messageOf } from "../../../base/fleet-error.ts";

/** The C calls that raw sockets need and Node lacks. Structures go as bytes, laid out for 64-bit Linux. */
export interface Libc {
  socket(domain: number, type: number, protocol: number): number;
  bind(socket: number, address: Buffer, length: number): number;
  setsockopt(socket: number, level: number, name: number, value: Buffer, length: number): number;
  send(socket: number, bytes: Uint8Array, length: number, flags: number): number;
  recv(socket: number, bytes: Buffer, length: number, flags: number): number;
  recvmmsg(socket: number, messages: Buffer, count: number, flags: number, timeout: null): number;
  poll(descriptors: Buffer, count: number, timeoutMs: number): number;
  /** As `poll`, on one of libuv's threads. */
  pollInBackground(descriptors: Buffer, count: number, timeoutMs: number): Promise<void>;
  ioctl(descriptor: number, request: number, argument: Buffer): number;
  close(descriptor: number): number;
  interfaceIndex(name: string): number;
  addressOf(bytes: Buffer): bigint;
  /** Why the last call failed, such as "EPERM". */
  lastError(): string;
}

const ARCHITECTURES = ["x64", "arm64", "riscv64", "loong64"];

export async function loadLibc(): Promise<Libc> {
  if (process.platform !== "linux" || !ARCHITECTURES.includes(process.arch)) {
    const here = `${process.platform} on ${process.arch}`;
    throw new FleetError("unimplemented", `interfaces need 64-bit Linux, and this is ${here}; leave out -i`);
  }
  const { default: koffi } = await import("koffi").catch((error: unknown) => {
    throw failedPrecondition(
      `interfaces need the optional package koffi (${messageOf(error)}); install p4fleet without --omit=optional`,
    );
  });
  // The process's own symbols, so that it does not matter which C library it has.
  const library = koffi.load(null);
  const poll = library.func("int poll(void *, unsigned long, int)");
  return {
    socket: library.func("int socket(int, int, int)"),
    bind: library.func("int bind(int, void *, unsigned int)"),
    setsockopt: library.func("int setsockopt(int, int, int, void *, unsigned int)"),
    send: library.func("long send(int, void *, size_t, int)"),
    recv: library.func("long recv(int, void *, size_t, int)"),
    recvmmsg: library.func("int recvmmsg(int, void *, unsigned int, int, void *)"),
    poll,
    pollInBackground: (...args) => new Promise((resolve) => poll.async(...args, () => resolve())),
    ioctl: library.func("int ioctl(int, unsigned long, void *)"),
    close: library.func("int close(int)"),
    interfaceIndex: library.func("unsigned int if_nametoindex(const char *)"),
    addressOf: (bytes) => koffi.address(bytes),
    lastError: () => getSystemErrorName(-koffi.errno()),
  };
}
