import type { InterfaceState, InterfaceStates } from "../../bmv2/switch/linux/interface-state.ts";
import { encodeProbe } from "./frame.ts";

/*
 * BMv2 reads all its ports in one thread. When an interface is set down, however briefly, that thread blocks on it until
 * it is up again and a frame has passed it, in either direction.
 */

/** An echo with no token, which a fabric drops on any port. */
const WAKING_FRAME = encodeProbe({ kind: "pong", port: 0, token: "", number: 0 });

/** The kernel reports carrier a moment before it sends frames. */
const SETTLING_MS = 50;

export interface StallWatch {
  /** Takes the interface's state at each poll, and says whether BMv2 is blocked on it. It ends that if it can. */
  check(state: InterfaceState): boolean;
  close(): void;
}

/** With no right to open raw sockets, it can neither see a brief bounce nor end a stall, and waits for a frame to arrive. */
export function watchStall(name: string, states: InterfaceStates): StallWatch {
  const tap = states.tap(name);
  /** While BMv2 is blocked: how many frames the interface had received when that began. */
  let blockedAt: number | undefined;
  let carrierSinceMs: number | undefined;
  return {
    check({ isUp, hasCarrier }) {
      carrierSinceMs = hasCarrier ? (carrierSinceMs ?? performance.now()) : undefined;
      const canSend = carrierSinceMs !== undefined && performance.now() - carrierSinceMs >= SETTLING_MS;
      if (tap?.wasSetDown() || !isUp) blockedAt = states.received(name);
      else if (blockedAt !== undefined && (states.received(name) > blockedAt || (canSend && tap?.send(WAKING_FRAME))))
        blockedAt = undefined;
      return blockedAt !== undefined;
    },
    close: () => tap?.close(),
  };
}
