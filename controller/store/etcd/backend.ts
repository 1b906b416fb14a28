import { FleetError } from "../../../base/fleet-error.ts";
import { KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { StoreBackend } from "../store.ts";
import type { EtcdAddress } from "./address.ts";
import { EtcdClient } from "./client.ts";
import { createCompactor } from "./compactor.ts";
import { keysUnder, LeadersStore, readHeader } from "./leaders-store.ts";
import { type Lease, takeLease } from "./lease.ts";
import { get, isAbsent, put } from "./operations.ts";
import { joinPieces } from "./pieces.ts";

/** The timeout for polling. The calls are small and frequent, so a member that hangs can be left quickly. */
const QUICK = { timeoutMs: 1000 };

/** Opens a store in etcd. A standby polls and does not watch, so no watch can go silent or be compacted away. */
export async function openEtcd(address: EtcdAddress, warn: (message: string) => void): Promise<StoreBackend> {
  const client = new EtcdClient(address);
  const keys = keysUnder(address.prefix);
  try {
    await readHeader(client, QUICK);
  } catch (error) {
    client.close();
    throw error;
  }

  let lease: Lease | undefined;
  const liveLease = async (): Promise<Lease> => {
    if (lease?.lost.aborted) await lease.end(lease.lost.reason);
    if (!lease || lease.lost.aborted) lease = await takeLease(client);
    return lease;
  };
  const create = async (
    key: string,
    value: Uint8Array,
    leaseId?: bigint,
  ): Promise<{ value: Uint8Array; lease: bigint }> => {
    const request = { compare: [isAbsent(key)], success: [put(key, value, leaseId)], failure: [get(key)] };
    const { responses } = await client.call(KV.method.txn, request, QUICK);
    return responses[0]?.responseRange?.kvs[0] ?? { value, lease: leaseId ?? 0n };
  };

  return {
    read: async (prefix) => joinPieces(keys.records, await client.range(keys.records + prefix)),
    putIfAbsent: async (key, value) => (await create(keys.records + key, value)).value,

    async announce(own) {
      const { id } = await liveLease();
      const members = await client.range(keys.members, QUICK);
      if (!members.some((member) => member.lease === id)) await create(keys.members + id, Buffer.from(own), id);
      return [...new Set([own, ...members.map(({ value }) => Buffer.from(value).toString())])];
    },

    async lead() {
      const held = await liveLease();
      const [leader] = await client.range(keys.leader, QUICK);
      const winner = leader ?? (await create(keys.leader, Buffer.of(), held.id));
      if (winner.lease !== held.id) return undefined;
      const compact = address.compacts === false ? undefined : createCompactor(client, held.lost, warn);
      return LeadersStore.open(client, held, compact).catch(async (error: unknown) => {
        // Holding on to the leader's key would keep out a controller that can open the store.
        await held.end(new FleetError("unavailable", "this controller cannot open the store"));
        throw error;
      });
    },

    async close() {
      await lease?.end(new FleetError("unavailable", "the controller is stopping"));
      client.close();
    },
  };
}
