import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { grpcMethod } from "../../../base/grpc-method.ts";
import { EtcdClient } from "../../../controller/store/etcd/client.ts";
import { LeadersStore } from "../../../controller/store/etcd/leaders-store.ts";
import { KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";

const BUSY = { code: status.RESOURCE_EXHAUSTED, details: "etcdserver: too many requests" };
const FULL = { code: status.RESOURCE_EXHAUSTED, details: "etcdserver: mvcc: database space exceeded" };
const TIMED_OUT = { code: status.UNAVAILABLE, details: "etcdserver: request timed out" };

/** A leader on an empty mock of etcd, which fails the next transactions with what is put in `failures`. */
async function leadOnMock() {
  const etcd = { failures: [], onRange: () => {} };
  const server = new Server();
  server.addService(
    { range: grpcMethod(KV.method.range), txn: grpcMethod(KV.method.txn) },
    {
      range: (_call, answer) => answer(etcd.onRange(), {}),
      txn: (_call, answer) => answer(etcd.failures.shift(), { succeeded: true }),
    },
  );
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure());
  const client = new EtcdClient({ members: [`127.0.0.1:${port}`], prefix: "/test/" });
  onTestFinished(() => {
    client.close();
    server.forceShutdown();
  });
  const losing = new AbortController();
  const lease = { id: 1n, lost: losing.signal, end: async (reason) => losing.abort(reason) };
  return { etcd, lease, store: await LeadersStore.open(client, lease) };
}

test.each([
  ["goes on leading after a plain refusal", [BUSY], false],
  ["stops when a refusal follows a try that may have gone through", [TIMED_OUT, BUSY], true],
  ["stops when etcd is full, since etcd may keep the write that filled it", [FULL], true],
])("a leader %s", async (_, failures, isLost) => {
  const { etcd, store } = await leadOnMock();
  etcd.failures.push(...failures);
  await expect(store.commit(new Map([["credential/a", undefined]]))).rejects.toThrow(failures.at(-1).details);
  expect(store.lost.aborted).toBe(isLost);
});

test("a load during which the lease is lost fails, since another leader may have written between its pages", async () => {
  const { etcd, lease, store } = await leadOnMock();
  etcd.onRange = () => void lease.end(new Error("the lease is lost"));
  await expect(store.load()).rejects.toThrow("the lease is lost");
});
