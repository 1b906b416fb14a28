import type { WebSocket } from "ws";

/** An end is not read while this much of its messages waits to be sent to the other. */
const HIGH_WATER_BYTES = 256 << 10;

/**
 * Passes binary messages from one WebSocket to another, with back-pressure. Several may lead to one. `charge` is told how
 * long each took, and answers with the ms to wait before reading more.
 */
export function pipe(from: WebSocket, to: WebSocket, charge: (spentMs: number) => number): void {
  let debt: NodeJS.Timeout | undefined;
  let unsentBytes = 0;
  function adjust(): void {
    const mustWait = debt !== undefined || unsentBytes > HIGH_WATER_BYTES;
    if (mustWait) from.pause();
    else if (from.isPaused) from.resume();
  }
  from.on("message", (message: Buffer, isBinary) => {
    const startMs = performance.now();
    if (isBinary && to.readyState === to.OPEN) {
      unsentBytes += message.length;
      to.send(message, () => {
        unsentBytes -= message.length;
        adjust();
      });
    }
    const waitMs = charge(performance.now() - startMs);
    if (waitMs > 0) {
      debt ??= setTimeout(() => {
        debt = undefined;
        adjust();
      }, waitMs).unref();
    }
    adjust();
  });
  adjust();
}

/** What was relayed still arrives. A paused socket would not see its peer's answer to the close. */
export function hangUp(socket: WebSocket): void {
  socket.close();
  socket.resume();
}
