import { setImmediate as nextTurn } from "node:timers/promises";
import { FrameReader } from "./frame-reader.ts";
import { loadLibc } from "./libc.ts";
import { openPacketSocket } from "./packet-socket.ts";

const POLLIN = 1;
const POLLFD_BYTES = 8;
/** A wait cannot be interrupted, so this is how long stopping may take. */
const WAIT_MS = 100;
/** How many batches each port may get before P4Runtime has a turn. */
const ROUNDS_PER_TURN = 8;

/** A switch's ports, on Linux interfaces. */
export interface Interfaces {
  /** A frame for a port with no interface is dropped. */
  transmit(port: number, frame: Uint8Array): void;
  /** Hands over frames until `signal` aborts. Each is good only until `receive` returns. */
  run(receive: (port: number, frame: Uint8Array) => void, signal: AbortSignal): Promise<void>;
  /** Call this only after `run` has ended. */
  close(): void;
}

/** Opens the interface that `names` gives for each port. `onLoss` is told why the kernel refused a frame. */
export async function openInterfaces(
  names: ReadonlyMap<number, string>,
  onLoss: (port: number, cause: string) => void,
): Promise<Interfaces> {
  const libc = await loadLibc();
  const sockets = new Map<number, number>();
  const close = (): void => {
    for (const socket of sockets.values()) libc.close(socket);
    sockets.clear();
  };
  try {
    for (const [port, name] of names) sockets.set(port, openPacketSocket(libc, name));
  } catch (error) {
    close();
    throw error;
  }

  async function run(receive: (port: number, frame: Uint8Array) => void, signal: AbortSignal): Promise<void> {
    const reader = new FrameReader(libc);
    const watched = Buffer.alloc(POLLFD_BYTES * sockets.size);
    const ports = [...sockets].map(([port, socket], index) => {
      watched.writeInt32LE(socket, index * POLLFD_BYTES);
      watched.writeInt16LE(POLLIN, index * POLLFD_BYTES + 4);
      return { socket, eventsAt: index * POLLFD_BYTES + 6, take: (frame: Uint8Array) => receive(port, frame) };
    });
    while (!signal.aborted) {
      let rounds = 0;
      for (; rounds < ROUNDS_PER_TURN && libc.poll(watched, ports.length, 0) > 0; rounds++) {
        // A link that goes down shows as an error, which reading clears.
        for (const { socket, eventsAt, take } of ports) if (watched.readInt16LE(eventsAt)) reader.read(socket, take);
      }
      await (rounds === ROUNDS_PER_TURN ? nextTurn() : libc.pollInBackground(watched, ports.length, WAIT_MS));
    }
  }

  return {
    transmit(port, frame) {
      const socket = sockets.get(port);
      if (socket !== undefined && libc.send(socket, frame, frame.length, 0) < 0) onLoss(port, libc.lastError());
    },
    run,
    close,
  };
}
