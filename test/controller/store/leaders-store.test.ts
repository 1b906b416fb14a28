import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { expect, onTestFinished, test, vi } from "vitest";
import { grpcMethod } from "../../../base/grpc-method.ts";
import { EtcdClient } from "../../../controller/store/etcd/client.ts";
import { createCompactor } from "../../../controller/store/etcd/compactor.ts";
import { LeadersStore } from "../../../controller/store/etcd/leaders-store.ts";
import { Auth, KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";

const BUSY = { code: status.RESOURCE_EXHAUSTED, details: "etcdserver: too many requests" };
const FULL = { code: status.RESOURCE_EXHAUSTED, details: "etcdserver: mvcc: database space exceeded" };
const TIMED_OUT = { code: status.UNAVAILABLE, details: "etcdserver: request timed out" };
const EXPIRED = { code: status.UNAUTHENTICATED, details: "etcdserver: invalid auth token" };
const OUTDATED = { code: status.UNKNOWN, details: "auth: revision in header is old" };
const NOT_ROOT = { code: status.PERMISSION_DENIED, details: "etcdserver: permission denied" };
const COMPACTED = { code: status.OUT_OF_RANGE, details: "etcdserver: mvcc: required revision has been compacted" };

/** A leader on an empty mock of etcd, which fails the next transactions with what is put in `failures`. */
async function leadOnMock() {
  const etcd = { failures: [], onRange: () => {}, onCompact: () => {} };
  const server = new Server();
  server.addService(
    {
      range: grpcMethod(KV.method.range),
      txn: grpcMethod(KV.method.txn),
      compact: grpcMethod(KV.method.compact),
      authenticate: grpcMethod(Auth.method.authenticate),
    },
    {
      range: (_call, answer) => answer(etcd.onRange(), {}),
      compact: ({ request }, answer) => answer(etcd.onCompact(request.revision), {}),
      authenticate: (_call, answer) => answer(null, { token: "t" }),
      txn: (_call, answer) => answer(etcd.failures.shift(), { succeeded: true }),
    },
  );
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure());
  const user = { name: "u", readPassword: async () => "p" };
  const client = new EtcdClient({ members: [`127.0.0.1:${port}`], prefix: "/test/", user });
  onTestFinished(() => {
    client.close();
    server.forceShutdown();
  });
  const losing = new AbortController();
  const lease = { id: 1n, lost: losing.signal, end: async (reason) => losing.abort(reason) };
  return { etcd, client, lease, store: await LeadersStore.open(client, lease) };
}

test.each([
  ["goes on leading after a plain refusal", [BUSY], false],
  ["goes on leading after a refusal that follows a new login", [EXPIRED, OUTDATED, BUSY], false],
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

test("history is compacted five minutes late, and a refusal is reported unless another client has been quicker", async () => {
  const { etcd, client, lease } = await leadOnMock();
  const [revisions, warnings, answers] = [[], [], [COMPACTED, null, NOT_ROOT]];
  etcd.onCompact = (revision) => answers[revisions.push(revision) - 1];
  const compact = createCompactor(client, lease.lost, (message) => warnings.push(message));
  for (const [minute, revision] of [
    [0, 10n],
    [4, 20n],
    [5, 30n],
    [10, 40n],
  ]) {
    const clock = vi.spyOn(performance, "now").mockReturnValue(minute * 60_000);
    compact(revision);
    clock.mockRestore();
  }
  await expect.poll(() => warnings).toEqual([expect.stringMatching(/permission denied.*--no-store-compaction$/)]);
  expect(revisions).toEqual([1n, 10n, 30n]);
});
