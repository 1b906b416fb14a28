/** The version of all that a store holds. A release that changes it must migrate what earlier ones wrote. */
export const STORE_FORMAT = 1;

/** New values by key. Undefined deletes. */
export type Writes = ReadonlyMap<string, Uint8Array | undefined>;

/** Durable records, with one writer at a time. */
export interface Store {
  /** Tells this store from any other, an emptied one in the same place included. */
  readonly id: string;
  /** Higher for each writer that opens the store. */
  readonly epoch: number;
  load(): Promise<{ revision: number; records: Map<string, Uint8Array> }>;
  /** Makes all of the writes or none, and resolves once they are on disk. It fails if there is a later writer. */
  commit(writes: Writes, revision?: number): Promise<void>;
  close(): Promise<void>;
}
