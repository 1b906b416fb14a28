import { randomBytes, randomUUID } from "node:crypto";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { backUp, readBackup, restore } from "../../../controller/store/backup.ts";
import { EtcdClient } from "../../../controller/store/etcd/client.ts";
import { put } from "../../../controller/store/etcd/operations.ts";
import { openBackend } from "../../../controller/store/open.ts";
import { digestOf } from "../../../p4/program.ts";
import { KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import { ETCD_NOTE, hasEtcd, startEtcdWithAuth } from "../../support/etcd.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startTcpRelay } from "../../support/tcp-relay.ts";

let etcd = { members: [] };
beforeAll(async () => {
  if (hasEtcd) etcd = await startEtcdWithAuth();
  return etcd.stop;
});

const addressOf = (prefix, more) => ({ members: etcd.members, prefix, user: etcd.user, compacts: false, ...more });

/** A place for a store, with a way to become its leader. */
function placeIn(sort) {
  const [folder, prefix] = [scratchFolder(), `/${randomUUID()}/`];
  const open = async (members = etcd.members) => {
    const backend = await openBackend(folder, sort === "etcd" ? addressOf(prefix, { members }) : undefined);
    onTestFinished(() => backend.close());
    return backend;
  };
  const lead = async (members) => {
    const backend = await open(members);
    let store = await backend.lead();
    while (!store) store = await backend.lead();
    return { backend, store, ...(await store.load()) };
  };
  return { open, lead, prefix };
}

const json = (value) => Buffer.from(JSON.stringify({ value }));
const many = (count, value) =>
  new Map(Array.from({ length: count }, (_, at) => [`resource/r${at}`, value && json(value)]));
const digests = (records) => Object.fromEntries([...records].map(([key, value]) => [key, digestOf(value)]));

for (const sort of ["LMDB", "etcd"]) {
  describe.skipIf(sort === "etcd" && !hasEtcd)(`a store in ${sort}${sort === "etcd" ? ETCD_NOTE : ""}`, () => {
    test("keeps its id, revision and records for the next leader, whose epoch is higher", async () => {
      const place = placeIn(sort);
      const first = await place.lead();
      await first.store.commit(
        new Map([
          ["a", json(1)],
          ["b", json(2)],
        ]),
        { revision: 7 },
      );
      await first.store.commit(new Map([["a", undefined]]));
      await first.backend.close();

      const second = await place.lead();
      expect(second).toMatchObject({ revision: 7, store: { id: first.store.id, epoch: first.store.epoch + 1 } });
      expect(digests(second.records)).toEqual(digests(new Map([["b", json(2)]])));
      expect((await placeIn(sort).lead()).store.id).not.toBe(first.store.id);
    });

    test("takes thousands of writes and a 20 MB value in one commit, and lets that value shrink and go", async () => {
      const { store } = await placeIn(sort).lead();
      const writes = many(2500, "x")
        .set("program/big", randomBytes(20 << 20))
        .set("program/big2", randomBytes(1 << 20));
      await store.commit(writes);
      expect(digests((await store.load()).records)).toEqual(digests(writes));

      const smaller = new Map([["program/big", randomBytes(600_000)]]);
      await store.commit(new Map([...many(2500, undefined), ...smaller, ["program/big2", undefined]]));
      expect(digests((await store.load()).records)).toEqual(digests(smaller));
    });

    test("gives a key that two callers add at once to the first", async () => {
      const backend = await placeIn(sort).open();
      const answers = await Promise.all([1, 2].map((value) => backend.putIfAbsent("certificate", json(value))));
      expect(digestOf(answers[0])).toBe(digestOf(answers[1]));
      expect(digests(await backend.read("cert"))).toEqual({ certificate: digestOf(answers[0]) });
    });

    test("is restored whole from a backup of LMDB, and backs up to the same", async () => {
      const source = await placeIn("LMDB").lead();
      const writes = many(300, "é").set("program/p", randomBytes(2 << 20));
      await source.store.commit(writes, { revision: 42 });
      const backup = await readBackup(await backUp(source.store), "b");

      const place = placeIn(sort);
      const { store, backend } = await place.lead();
      await store.commit(new Map([["resource/old", json(0)]]));
      await expect(restore(store, backup, false, 5000_000)).rejects.toThrow(/--overwrite/);
      await restore(store, backup, true, 5000_000);
      await backend.close();

      const again = await readBackup(await backUp((await place.lead()).store), "b");
      expect(again).toMatchObject({ id: source.store.id, revision: 42, epoch: 5001 });
      expect(digests(again.records)).toEqual(digests(writes));
    });
  });
}

test("LMDB refuses a leader that another has followed, and all of a commit with a key that it cannot hold", async () => {
  const { backend, store: first } = await placeIn("LMDB").lead();
  const second = await backend.lead();
  await expect(first.commit(many(1, "x"), { revision: 9 })).rejects.toThrow(/another controller has taken over/);
  expect(first.lost.aborted).toBe(true);
  await expect(second.commit(many(1, "x").set("k".repeat(3000), json(1)))).rejects.toThrow(/too long/);
  await second.commit(new Map());
  expect(await second.load()).toEqual({ revision: 1, records: new Map() });
});

test("a backup that is cut short or is something else is refused", async () => {
  const { store } = await placeIn("LMDB").lead();
  await store.commit(many(10, "x"));
  const bytes = await backUp(store);
  for (const bad of [bytes.subarray(0, -5), Buffer.from("kind: List"), Buffer.of()]) {
    await expect(readBackup(bad, "b.gz")).rejects.toThrow(/^b.gz is not a whole backup/);
  }
});

describe.skipIf(!hasEtcd)(`a leader in etcd${ETCD_NOTE}`, () => {
  test.concurrent.for([
    ["before its journal is whole", "journal/", "old"],
    ["while it carries out its journal", "records/resource/r200", "new"],
  ])(
    "that is cut off %s stops before another leads, who finds all of the commit or none",
    async ([, mark, outcome], { onTestFinished }) => {
      const relay = await startTcpRelay(etcd.members[0]);
      const address = addressOf(`/${randomUUID()}/`);
      const backends = [
        await openBackend("", { ...address, members: [relay.address] }),
        await openBackend("", address),
      ];
      onTestFinished(() => Promise.all(backends.map((backend) => backend.close())).then(relay.stop));
      const first = await backends[0].lead();
      await first.commit(many(400, "old"));
      expect(await backends[1].lead()).toBeUndefined();

      // The journal names every key once, so the second time is when it is carried out.
      let sightings = mark === "journal/" ? 1 : 0;
      relay.onRequest = (bytes) => {
        if (bytes.includes(mark) && ++sightings === 2) relay.isCut = true;
      };
      const failed = first.commit(many(400, "new")).then(
        () => "",
        (error) => error.message,
      );
      let second = await backends[1].lead();
      while (!second) second = await backends[1].lead();
      expect(first.lost.aborted).toBe(true);
      expect(await failed).toMatch(/stopped leading/);
      expect(digests((await second.load()).records)).toEqual(digests(many(400, outcome)));

      relay.mend();
      await expect(first.commit(many(1, "late"))).rejects.toThrow(/stopped leading/);
    },
  );

  test("does not take over a store that a newer release has migrated, and leaves the lead to one that can", async () => {
    const place = placeIn("etcd");
    const standby = await place.open();
    const client = new EtcdClient(addressOf("/"));
    onTestFinished(() => client.close());
    const header = Buffer.from(JSON.stringify({ format: 99, id: "newer", epoch: 5, revision: 9 }));
    await client.call(KV.method.txn, { success: [put(`${place.prefix}header`, header)] });

    await expect(standby.lead()).rejects.toThrow(/has format 99.*upgrade p4fleet/);
    expect((await client.range(place.prefix)).map(({ value }) => `${Buffer.from(value)}`)).toEqual([`${header}`]);
  });

  test("is fenced by etcd itself when its key has gone, and is not troubled by compaction", async () => {
    const place = placeIn("etcd");
    const { store } = await place.lead();
    const client = new EtcdClient(addressOf("/"));
    onTestFinished(() => client.close());
    await store.commit(many(3, "a"));
    const { header } = await client.call(KV.method.txn, {});
    await etcd.asRoot("kv/compaction", { revision: `${header.revision}` });
    expect((await store.load()).records.size).toBe(3);

    const key = Buffer.from(`${place.prefix}leader`);
    await client.call(KV.method.txn, { success: [{ request: { case: "requestDeleteRange", value: { key } } }] });
    await expect(store.commit(many(3, "b"))).rejects.toThrow(/another controller leads/);
    expect(digests((await place.lead()).records)).toEqual(digests(many(3, "a")));
  });
});

describe.skipIf(!hasEtcd)(`etcd's authentication${ETCD_NOTE}`, () => {
  const userWith = (password) => ({ name: etcd.user.name, readPassword: async () => password });

  test("refuses no user, a wrong password and another's prefix, each with what to do", async () => {
    const open = (prefix, more) => openBackend("", addressOf(prefix, more));
    await expect(open("/a/", { user: undefined })).rejects.toThrow(/authentication on, so give --store-user/);
    await expect(open("/a/", { user: userWith("wrong") })).rejects.toThrow(/check the password of etcd's user fleet$/);
    await expect(open("other/")).rejects.toThrow(/user fleet a role with readwrite on the prefix other\/$/);
  });

  test("lets a leader go on when its token is revoked, with the password that is current then", async () => {
    await etcd.asRoot("auth/user/add", { name: "changing", password: "first" });
    await etcd.asRoot("auth/user/grant", { user: "changing", role: "fleet" });
    const passwords = ["first", "second"];
    const user = { name: "changing", readPassword: async () => passwords.shift() };
    const backend = await openBackend("", addressOf(`/${randomUUID()}/`, { user }));
    onTestFinished(() => backend.close());
    const store = await backend.lead();

    await etcd.asRoot("auth/user/changepw", { name: "changing", password: "second" });
    await Promise.all([store.commit(many(3, "a")), backend.read("x"), backend.read("y")]);
    expect(digests((await store.load()).records)).toEqual(digests(many(3, "a")));
    expect(passwords).toEqual([]);
  });

  test("lets a client go on after etcd has restarted", async () => {
    const backend = await placeIn("etcd").open();
    await backend.putIfAbsent("kept", json(1));
    await etcd.kill(0);
    etcd.start(0);
    expect(digests(await backend.read("kept"))).toEqual({ kept: digestOf(json(1)) });
  });
});
