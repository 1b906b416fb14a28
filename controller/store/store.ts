import { randomUUID } from "node:crypto";
import { FleetError } from "../../base/fleet-error.ts";

/** The version of all that a store holds. A release that changes it must migrate what earlier ones wrote. */
export const STORE_FORMAT = 1;
/** A store takes this format with its first page, so that a release which knows nothing of pages refuses it. */
export const PAGED_FORMAT = 2;

export interface Header {
  readonly format: number;
  /** Tells this store from any other, an emptied one in the same place included. */
  readonly id: string;
  /** The epoch rises with each new leader. */
  readonly epoch: number;
  readonly revision: number;
}

export type Records = Map<string, Uint8Array>;

/** New values by key. Undefined deletes. */
export type Writes = ReadonlyMap<string, Uint8Array | undefined>;

/** Where a store lives. Any number of controllers may have it open, and one at a time may lead. */
export interface StoreBackend {
  /** The records whose keys start with `prefix`. */
  read(prefix: string): Promise<Records>;
  /** Adds a small record unless its key is taken, and returns what the key then holds. A standby may call this. */
  putIfAbsent(key: string, value: Uint8Array): Promise<Uint8Array>;
  /** Says that a controller is at `address`, and returns the addresses of all that are alive. */
  announce(address: string): Promise<string[]>;
  /** Tries to become the leader. It returns undefined while another controller leads. */
  lead(): Promise<Store | undefined>;
  close(): Promise<void>;
}

/** The leader's exclusive access to the records. It lasts for one term. */
export interface Store {
  readonly id: string;
  readonly epoch: number;
  /** Aborts, before anyone else can lead, when this controller is no longer sure to be the leader. */
  readonly lost: AbortSignal;
  /** Reads every record, as of one commit. */
  load(): Promise<{ revision: number; records: Records }>;
  /**
   * Makes all of the writes or none, and resolves once they are on disk. If it rejects and the store is
   * not `lost`, none was made.
   */
  commit(writes: Writes, header?: Partial<Header>): Promise<void>;
}

export function requireFormat(format: unknown, what: string): void {
  if (format === STORE_FORMAT || format === PAGED_FORMAT) return;
  throw new FleetError(
    "failed_precondition",
    `${what} has format ${format}, and this p4fleet reads up to ${PAGED_FORMAT}; upgrade p4fleet`,
  );
}

/** The header with which the next leader starts. */
export function nextTerm(header: Header | undefined): Header {
  return header
    ? { ...header, epoch: header.epoch + 1 }
    : { format: STORE_FORMAT, id: randomUUID(), epoch: 1, revision: 1 };
}
