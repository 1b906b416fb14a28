import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Libc, loadLibc } from "./libc.ts";

const [AF_UNIX, SOCK_DGRAM, SOCK_CLOEXEC] = [1, 2, 0x80000];
const [AF_PACKET, SOCK_RAW, SOCK_NONBLOCK] = [17, 3, 0x800];
const [AF_NETLINK, NETLINK_ROUTE, RTMGRP_LINK, POLLIN] = [16, 0, 1, 1];
/** An EtherType for local experiments that nothing here sends, so that a tap receives no frames. */
const UNUSED_ETHER_TYPE = 0x88b6;
const [SIOCGIFFLAGS, SIOCGIFMTU, SIOCGIFINDEX] = [0x8913, 0x8921, 0x8933];
const [IFF_UP, IFF_RUNNING] = [0x1, 0x40];
const [NAME_BYTES, IFREQ_BYTES] = [16, 40];

export interface InterfaceState {
  /** An interface that is deleted and made again under its name gets another. */
  readonly index: number;
  /** False once it has been set down. */
  readonly isUp: boolean;
  readonly hasCarrier: boolean;
  readonly mtu: number;
}

/** A raw socket on an interface. */
export interface Tap {
  /** Whether the interface has been set down since the last call, even if it is up again. */
  wasSetDown(): boolean;
  /** Whether the kernel took the frame. */
  send(frame: Uint8Array): boolean;
  close(): void;
}

export interface InterfaceStates {
  /** Undefined if there is no such interface. */
  read(name: string): InterfaceState | undefined;
  /** Resolves as soon as the kernel says that some interface has changed, or else after `timeoutMs`. */
  nextChange(timeoutMs: number): Promise<void>;
  /** How many frames the interface has received. */
  received(name: string): number;
  /** Undefined without CAP_NET_RAW. */
  tap(name: string): Tap | undefined;
  close(): void;
}

/**
 * Reads Linux interfaces, with no need of root. It asks the kernel where it can, because `/sys` shows the network
 * namespace of whoever mounted it, which need not be this process's.
 */
export function openInterfaceStates(): Promise<InterfaceStates> {
  const throughSysfs = { read: readSysfs, nextChange: sleep, received, tap: () => undefined, close() {} };
  return loadLibc().then(throughIoctl, () => throughSysfs);
}

function throughIoctl(libc: Libc): InterfaceStates {
  const socket = libc.socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const netlink = openNetlink(libc);
  function ask(name: string, question: number): number | undefined {
    const request = Buffer.alloc(IFREQ_BYTES);
    request.write(name, 0, NAME_BYTES - 1);
    return libc.ioctl(socket, question, request) === 0 ? request.readInt32LE(NAME_BYTES) : undefined;
  }
  return {
    read(name) {
      const [index, flags, mtu] = [SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFMTU].map((question) => ask(name, question));
      if (index === undefined || flags === undefined || mtu === undefined) return undefined;
      return { index, isUp: (flags & IFF_UP) !== 0, hasCarrier: (flags & IFF_RUNNING) !== 0, mtu };
    },
    async nextChange(timeoutMs) {
      const request = Buffer.alloc(8);
      request.writeInt32LE(netlink, 0);
      request.writeInt16LE(POLLIN, 4);
      await libc.pollInBackground(request, 1, timeoutMs);
      // The caller reads the interfaces anew, so the messages themselves are thrown away.
      while (libc.recv(netlink, request, request.length, 0) > 0);
    },
    received,
    tap: (name) => openTap(libc, name),
    close() {
      for (const each of [socket, netlink]) libc.close(each);
    },
  };
}

/** A socket that hears of changes to interfaces. If it cannot be opened it is -1, for which `poll` only waits. */
function openNetlink(libc: Libc): number {
  const socket = libc.socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
  const address = Buffer.alloc(12);
  address.writeUInt16LE(AF_NETLINK, 0);
  address.writeUInt32LE(RTMGRP_LINK, 8);
  libc.bind(socket, address, address.length);
  return socket;
}

function openTap(libc: Libc, name: string): Tap | undefined {
  const socket = libc.socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket < 0) return undefined;
  const address = Buffer.alloc(20);
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(UNUSED_ETHER_TYPE, 2);
  address.writeInt32LE(libc.interfaceIndex(name), 4);
  // If this fails the interface has just gone, and every send fails too.
  libc.bind(socket, address, address.length);
  return {
    // The kernel leaves an error on the socket, which reading returns once.
    wasSetDown: () => libc.recv(socket, address, 0, 0) < 0 && libc.lastError() === "ENETDOWN",
    send: (frame) => libc.send(socket, frame, frame.length, 0) >= 0,
    close: () => void libc.close(socket),
  };
}

function received(name: string): number {
  const rows = readFileSync("/proc/self/net/dev", "utf8").split("\n");
  const [, , packets] = rows.map((row) => row.trim().split(/[:\s]+/)).find(([first]) => first === name) ?? [];
  return Number(packets ?? 0);
}

function readSysfs(name: string): InterfaceState | undefined {
  const read = (file: string): string => readFileSync(`/sys/class/net/${name}/${file}`, "utf8").trim();
  try {
    const hasCarrier = ["up", "unknown"].includes(read("operstate"));
    return {
      index: Number(read("ifindex")),
      isUp: (Number(read("flags")) & IFF_UP) !== 0,
      hasCarrier,
      mtu: Number(read("mtu")),
    };
  } catch {
    return undefined;
  }
}
