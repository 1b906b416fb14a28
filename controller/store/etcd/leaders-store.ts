import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import { FleetError, messageOf } from "../../../base/fleet-error.ts";
import { KV, TxnRequestSchema } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import { decodeJson, encodeJson } from "../records.ts";
import { type Header, nextTerm, type Records, requireFormat, type Store, type Writes } from "../store.ts";
import type { CallOptions, EtcdClient } from "./client.ts";
import type { Compactor } from "./compactor.ts";
import type { Lease } from "./lease.ts";
import { endOf, get, holds, inTransactions, isAbsent, isLeasedTo, type Operation, put, remove } from "./operations.ts";
import { joinPieces, operationsFor, piecesIn } from "./pieces.ts";
import { EtcdRefusal } from "./refusal.ts";

export const keysUnder = (prefix: string): Record<"header" | "leader" | "members" | "journal" | "records", string> => ({
  header: `${prefix}header`,
  leader: `${prefix}leader`,
  members: `${prefix}members/`,
  journal: `${prefix}journal/`,
  records: `${prefix}records/`,
});

/** The stored header, if there is one. A format that this release does not read is refused. */
export async function readHeader(client: EtcdClient, options: CallOptions): Promise<Uint8Array | undefined> {
  const { prefix } = client.address;
  const [header] = await client.range(keysUnder(prefix).header, options);
  if (header) requireFormat(decodeJson<Header>(header.value).format, `the store in etcd under ${prefix}`);
  return header?.value;
}

interface EtcdHeader extends Header {
  /** Rises with every transaction, so that none can take effect twice or out of turn. */
  readonly step?: number;
  /** How many transactions in the journal are committed, and may not all have been carried out. */
  readonly journal?: number | undefined;
}

/**
 * The Store of a leader on etcd. Every transaction checks that this controller holds the leader's key, and that the
 * header is the one it last wrote. A commit that is too large for one transaction is written to a journal first, which
 * the next leader finishes or ignores, according to the header.
 */
export class LeadersStore implements Store {
  readonly lost: AbortSignal;
  readonly #keys: ReturnType<typeof keysUnder>;
  /** How many pieces each record has, for those that have more than one. */
  readonly #pieces = new Map<string, number>();
  readonly #mutex = pLimit(1);
  #header: EtcdHeader;
  #stored: Uint8Array | undefined;

  private constructor(
    private readonly client: EtcdClient,
    private readonly lease: Lease,
    private readonly compact: Compactor | undefined,
    stored: Uint8Array | undefined,
  ) {
    this.lost = lease.lost;
    this.#keys = keysUnder(client.address.prefix);
    this.#stored = stored;
    this.#header = nextTerm(stored && decodeJson<EtcdHeader>(stored));
  }

  static async open(client: EtcdClient, lease: Lease, compact?: Compactor): Promise<Store> {
    const options = { signal: lease.lost };
    const store = new LeadersStore(client, lease, compact, await readHeader(client, options));
    const journal = (await client.range(store.#keys.journal, options)).slice(0, store.#header.journal ?? 0);
    await store.#applyJournal(journal.map(({ value }) => fromBinary(TxnRequestSchema, value).success));
    return store;
  }

  get id(): string {
    return this.#header.id;
  }

  get epoch(): number {
    return this.#header.epoch;
  }

  load(): Promise<{ revision: number; records: Records }> {
    return this.#mutex(async () => {
      const records = joinPieces(
        this.#keys.records,
        await this.client.range(this.#keys.records, { signal: this.lost, timeoutMs: 30_000 }),
      );
      // Another leader may have written between two pages.
      this.lost.throwIfAborted();
      this.#countPieces(records);
      return { revision: this.#header.revision, records };
    });
  }

  /** A commit must follow a `load`, which finds out how many pieces each large record has. */
  commit(writes: Writes, change: Partial<Header> = {}): Promise<void> {
    return this.#mutex(async () => {
      const groups = inTransactions(operationsFor(this.#keys.records, writes, (key) => this.#pieces.get(key) ?? 1));
      if (groups.length === 1) {
        await this.#transact(groups.flat(), change);
      } else {
        const entries = groups.map((success, at) =>
          put(
            this.#keys.journal + String(at).padStart(8, "0"),
            toBinary(TxnRequestSchema, create(TxnRequestSchema, { success })),
          ),
        );
        const stages = inTransactions(entries);
        for (const stage of stages)
          await this.#transact(stage, stage === stages.at(-1) ? { ...change, journal: groups.length } : {});
        await this.#applyJournal(groups).catch((error: unknown) => this.#giveUp(error));
      }
      this.#countPieces(writes);
    });
  }

  async #applyJournal(groups: readonly Operation[][]): Promise<void> {
    for (const group of groups.slice(0, -1)) await this.#transact(group, {});
    const { journal } = this.#keys;
    await this.#transact([...(groups.at(-1) ?? []), remove(journal, endOf(journal))], { journal: undefined });
  }

  async #transact(operations: readonly Operation[], change: Partial<EtcdHeader>): Promise<void> {
    const { header: key, leader } = this.#keys;
    const header = { ...this.#header, ...change, step: (this.#header.step ?? 0) + 1 };
    const bytes = encodeJson(header);
    const request = {
      compare: [isLeasedTo(leader, this.lease.id), this.#stored ? holds(key, this.#stored) : isAbsent(key)],
      success: [...operations, put(key, bytes)],
      failure: [get(key)],
    };
    const answer = await this.client
      .call(KV.method.txn, request, { signal: this.lost, timeoutMs: 2000 })
      .catch((error: unknown) => {
        if (error instanceof EtcdRefusal) throw error;
        return this.#giveUp(error);
      });
    // A try whose answer was lost may have succeeded.
    const found = answer.responses[0]?.responseRange?.kvs[0]?.value;
    if (!answer.succeeded && !(found && Buffer.from(bytes).equals(found)))
      await this.#giveUp("another controller leads");
    [this.#header, this.#stored] = [header, bytes];
    this.compact?.(answer.header?.revision ?? 0n);
  }

  /** Only a new leader, reading the store afresh, can tell what became of the last write. */
  async #giveUp(cause: unknown): Promise<never> {
    const error = new FleetError("unavailable", `this controller has stopped leading: ${messageOf(cause)}`);
    void this.lease.end(error);
    throw error;
  }

  #countPieces(values: Writes): void {
    for (const [key, value] of values) {
      if (piecesIn(value) > 1) this.#pieces.set(key, piecesIn(value));
      else this.#pieces.delete(key);
    }
  }
}
