import { status } from "@grpc/grpc-js";
import { refuse, type StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import type { Entity, Update } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** One life of an NF's state. It outlasts relinks, moves, updates and restarts of the agent. */
export interface Life {
  /** Changes only when what clients wrote, or the registers, are lost. `clear` keeps it. */
  readonly id: string;
  /** What a client last pushed the program with. */
  readonly cookie: bigint | undefined;
}

/**
 * Residents' entities as their own controllers see them, under their programs' own ids and ports. A call that fails as
 * a whole rejects with a StatusError. UNAVAILABLE means that nothing was done, and that the call may be sent again, here
 * or wherever the NF has gone.
 */
export interface NfEntities {
  life(uid: string): Promise<Life>;
  /** One verdict for each update, undefined for success. What succeeded is on the switch and on disk. */
  write(uid: string, updates: readonly Update[]): Promise<(StatusError | undefined)[]>;
  read(uid: string, queries: readonly Entity[]): Promise<Entity[]>;
  /** What a push of the NF's own program does: it forgets its state, and keeps its config's entries. */
  clear(uid: string, cookie: bigint | undefined): Promise<void>;
  setCookie(uid: string, cookie: bigint | undefined): Promise<void>;
  /** Calls `listener` when the resident's life may have changed, until the result is called. */
  watch(uid: string, listener: () => void): () => void;
}

export function createNfEntities(_parts: object): NfEntities {
  const missing = (): never => refuse(status.UNIMPLEMENTED, "not built yet");
  return { life: missing, write: missing, read: missing, clear: missing, setCookie: missing, watch: () => () => {} };
}
