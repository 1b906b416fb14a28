import { expect, test } from "vitest";
import { EtcdRefusal } from "../../../controller/store/etcd/client.ts";
import { LeadersStore } from "../../../controller/store/etcd/leaders-store.ts";

test("a refused transaction whose first try went through is not mistaken for the next one", async () => {
  const etcd = { header: undefined, refusesRetry: false };
  const client = {
    address: { prefix: "/test/" },
    range: async () => [],
    async call(_method, { compare, success }) {
      if (etcd.header && !etcd.header.equals(compare[1].targetUnion.value)) {
        return { succeeded: false, responses: [{ responseRange: { kvs: [{ value: etcd.header }] } }] };
      }
      etcd.header = success.at(-1).request.value.value;
      if (etcd.refusesRetry) throw new EtcdRefusal("unavailable", "etcd refused: too many requests");
      return { succeeded: true, responses: [] };
    },
  };
  const store = await LeadersStore.open(client, { id: 1n, lost: new AbortController().signal, async end() {} });

  etcd.refusesRetry = true;
  await expect(store.commit(new Map([["credential/a", undefined]]))).rejects.toThrow(/too many requests/);
  etcd.refusesRetry = false;
  await expect(store.commit(new Map([["credential/b", undefined]]))).rejects.toThrow(/stopped leading/);
});
