import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../../base/fleet-error.ts";
import { Lease as Leases } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { EtcdClient } from "./client.ts";

/** A dead leader is replaced this long after its last keepalive. */
const TTL_SECONDS = 3n;
const KEEPALIVE_MS = 400;
const ANSWER_MS = 700;
/** The lease is given up this much early, in case this machine's clock runs slower than etcd's. */
const MARGIN_MS = 200;

/** An etcd lease that is kept alive until it is lost or ended. */
export interface Lease {
  readonly id: bigint;
  /** Aborts before etcd can have let it expire. */
  readonly lost: AbortSignal;
  end(reason: FleetError): Promise<void>;
}

export async function takeLease(client: EtcdClient): Promise<Lease> {
  const losing = new AbortController();
  const { signal } = losing;
  const expired = new FleetError("unavailable", "this controller has lost touch with etcd");
  let timer: NodeJS.Timeout | undefined;
  /** Counts the TTL from when the request was sent, which is the earliest that etcd can have started counting. */
  const trustFor = (ttl: bigint, sinceMs: number): void => {
    clearTimeout(timer);
    if (!signal.aborted)
      timer = setTimeout(() => losing.abort(expired), sinceMs + 1000 * Number(ttl) - MARGIN_MS - performance.now());
  };

  const askedMs = performance.now();
  const { id, ttl } = await client.call(Leases.method.leaseGrant, { ttl: TTL_SECONDS }, { timeoutMs: 2 * ANSWER_MS });
  trustFor(ttl, askedMs);

  async function keepAlive(): Promise<never> {
    for (;;) {
      await sleep(KEEPALIVE_MS, undefined, { signal });
      const sentMs = performance.now();
      trustFor((await client.call(Leases.method.leaseKeepAlive, { id }, { timeoutMs: ANSWER_MS, signal })).ttl, sentMs);
    }
  }
  keepAlive().catch(() => losing.abort(expired));

  return {
    id,
    lost: signal,
    async end(reason) {
      losing.abort(reason);
      clearTimeout(timer);
      // A failure is ignored, since revoking the lease only lets the next leader in sooner.
      await client
        .call(Leases.method.leaseRevoke, { id }, { timeoutMs: ANSWER_MS, signal: AbortSignal.timeout(ANSWER_MS) })
        .catch(() => {});
    },
  };
}
