import { readFileSync } from "node:fs";
import { type Libc, loadLibc } from "./libc.ts";

const [AF_UNIX, SOCK_DGRAM, SOCK_CLOEXEC] = [1, 2, 0x80000];
const [SIOCGIFFLAGS, SIOCGIFINDEX] = [0x8913, 0x8933];
const [IFF_UP, IFF_RUNNING] = [0x1, 0x40];
const [NAME_BYTES, IFREQ_BYTES] = [16, 40];

export interface InterfaceState {
  /** An interface that is deleted and made again under its name gets another. */
  readonly index: number;
  /** False once it has been set down. */
  readonly isUp: boolean;
  readonly hasCarrier: boolean;
}

export interface InterfaceStates {
  /** Undefined if there is no such interface. */
  read(name: string): InterfaceState | undefined;
  close(): void;
}

/**
 * Reads Linux interfaces, with no need of root. It asks the kernel where it can, because `/sys` shows the network
 * namespace of whoever mounted it, which need not be this process's.
 */
export function openInterfaceStates(): Promise<InterfaceStates> {
  return loadLibc().then(throughIoctl, () => ({ read: readSysfs, close() {} }));
}

function throughIoctl(libc: Libc): InterfaceStates {
  const socket = libc.socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  function ask(name: string, question: number): number | undefined {
    const request = Buffer.alloc(IFREQ_BYTES);
    request.write(name, 0, NAME_BYTES - 1);
    return libc.ioctl(socket, question, request) === 0 ? request.readInt32LE(NAME_BYTES) : undefined;
  }
  return {
    read(name) {
      const [index, flags] = [ask(name, SIOCGIFINDEX), ask(name, SIOCGIFFLAGS)];
      if (index === undefined || flags === undefined) return undefined;
      return { index, isUp: (flags & IFF_UP) !== 0, hasCarrier: (flags & IFF_RUNNING) !== 0 };
    },
    close: () => void libc.close(socket),
  };
}

function readSysfs(name: string): InterfaceState | undefined {
  const read = (file: string): string => readFileSync(`/sys/class/net/${name}/${file}`, "utf8").trim();
  try {
    const hasCarrier = ["up", "unknown"].includes(read("operstate"));
    return { index: Number(read("ifindex")), isUp: (Number(read("flags")) & IFF_UP) !== 0, hasCarrier };
  } catch {
    return undefined;
  }
}
