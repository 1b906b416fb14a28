import { messageOf } from "../../../base/fleet-error.ts";
import { KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { EtcdClient } from "./client.ts";

const COMPACT_EVERY_MS = 300_000;
/** An empty etcd has this revision, so compacting to it drops nothing, and only shows whether that is allowed. */
const FIRST_REVISION = 1n;

/** Is told etcd's revision after each of a leader's transactions. */
export type Compactor = (revision: bigint) => void;

/**
 * Drops the history that is over five minutes old. Without compaction, etcd keeps every old value until it is full.
 * Every failure is reported, and a lack of permission shows at the first transaction.
 */
export function createCompactor(client: EtcdClient, lost: AbortSignal, warn: (message: string) => void): Compactor {
  let due = { revision: FIRST_REVISION, atMs: 0 };
  return (revision) => {
    if (performance.now() < due.atMs) return;
    client.call(KV.method.compact, { revision: due.revision }).catch((error: unknown) => {
      // Another client may have compacted further, which does no harm.
      if (lost.aborted || messageOf(error).includes("has been compacted")) return;
      warn(`cannot compact etcd's history, so etcd fills up unless something else does: ${messageOf(error)}`);
    });
    due = { revision, atMs: performance.now() + COMPACT_EVERY_MS };
  };
}
