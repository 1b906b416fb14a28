import { expect, onTestFinished, test, vi } from "vitest";
import { WrittenNfs } from "../../agent/written/written-nfs.ts";
import { onEverySwitch } from "../support/live-fleet.ts";
import { issue } from "../support/lone-controller.ts";
import { deployment, nf } from "../support/manifests.ts";
import { startTcpRelay } from "../support/tcp-relay.ts";
import {
  advisory,
  deleteGroups,
  expectPacketIo,
  groupsOf,
  insertGroups,
  PAIR,
  SPEC,
  startSubject,
  subject,
  toCpu,
} from "./rig.ts";

/** Inserts one new group after another while `work` runs. An insert that was made twice would be ALREADY_EXISTS. */
async function expectEveryWriteOnce(client, work) {
  const before = await groupsOf(client);
  const [written, outcomes] = [[], new Set()];
  let isOver = false;
  const writing = (async () => {
    // A group is deleted again, because a switch has room for few.
    for (let id = (before.at(-1) ?? 0) + 1; !isOver || written.length === 0; id++) {
      outcomes.add(String(await insertGroups(client, [id])));
      if (written.push(id) > 3) outcomes.add(String(await deleteGroups(client, [written.shift()])));
    }
  })();
  await work().finally(() => {
    isOver = true;
    return writing;
  });
  expect([...outcomes]).toEqual(["OK"]);
  expect(await groupsOf(client)).toEqual([...before, ...written]);
}

onEverySwitch("a client's stream stays open, and each write is made once", (kind) => {
  test("through a relink, moves, and restarts of the controller and the agent", { timeout: 180_000 }, async () => {
    const fleet = await startSubject(kind, subject({ targetName: "s1" }), PAIR);
    const client = await (await fleet.forward()).primary();
    const backup = (await fleet.forward()).client().openStream({ low: 0n });
    expect(await advisory(backup)).toBe("ALREADY_EXISTS 1");
    const moveTo = async (targetName) => {
      await fleet.apply(subject({ targetName }));
      await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(2);
    };
    const changes = [
      () => fleet.apply(nf("neighbour", { p4File: "builtin:firewall", targetName: "s1" })),
      () => moveTo("s2"),
      () => fleet.controller.stop().then(() => fleet.startController()),
      () => fleet.stopAgent("s2").then(() => fleet.startAgent("s2")),
      () => moveTo("s1"),
    ];
    for (const change of changes) {
      await expectEveryWriteOnce(client, change);
      await expectPacketIo(fleet, client.stream);
    }
    // The backup has heard nothing until now.
    client.stream.send("arbitration", { electionId: { low: 2n } });
    expect(await advisory(backup)).toBe("ALREADY_EXISTS 2");
    expect(await fleet.resets()).toEqual([]);
  });
});

onEverySwitch("an NF that moves under traffic", (kind) => {
  test("sends its client every packet-in once", async () => {
    const fleet = await startSubject(kind, subject({ targetName: "s1" }), PAIR);
    const { stream } = await (await fleet.forward()).primary();
    const received = [];
    stream.call.on("data", ({ update }) => received.push(Buffer.from(update.value.payload).readUInt32BE(20)));
    let sent = 0;
    const traffic = setInterval(() => sent - received.length < 48 && fleet.send("s1:2", toCpu(sent++)), 2);
    onTestFinished(() => clearInterval(traffic));
    for (const targetName of ["s2", "s1"]) {
      await fleet.apply(subject({ targetName }));
      await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(1);
      const before = sent;
      await expect.poll(() => received.length).toBeGreaterThan(before);
    }
    clearInterval(traffic);
    await expect.poll(() => received.length).toBe(sent);
    expect(received.sort((a, b) => a - b)).toEqual([...Array(sent).keys()]);
  });
});

test("deploy/NAME follows a rollout, stays with its replica when there are more, and then refuses newcomers", async () => {
  const pool = (replicas, more) => deployment("subject", replicas, { ...SPEC, ...more });
  const fleet = await startSubject("embedded", pool(1), PAIR);
  const forwarder = await fleet.forward({ nf: "deploy/subject" });
  const client = await forwarder.primary();
  await expectEveryWriteOnce(client, () => fleet.apply(pool(1, { priority: 1 })));
  await expectPacketIo(fleet, client.stream);
  await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(1);
  const [{ metadata }] = await fleet.list("NetworkFunction");
  expect(forwarder.logLines.at(-1)).toBe(`forwarding to ${metadata.name}`);

  await expectEveryWriteOnce(client, () => fleet.apply(pool(2, { priority: 1 })));
  await expectEveryWriteOnce(client, () => fleet.controller.stop().then(() => fleet.startController()));
  await expect(fleet.forward({ nf: "deploy/subject" })).rejects.toThrow(new RegExp(`name one of .*${metadata.name}`));
});

const wire = (targetName) => nf("subject", { targetName });

test("a viewer gives an NF no state, and its stream outlasts a move and the first client that writes", async () => {
  const fleet = await startSubject("embedded", wire("s1"), PAIR);
  const access = await issue(fleet.controller.admin, { name: "auditor", role: "viewer" });
  const viewer = (await fleet.forward({ access })).client();
  const stream = viewer.openStream();
  expect([await advisory(stream), await groupsOf(viewer)]).toEqual(["NOT_FOUND none", []]);
  expect((await viewer.call("getForwardingPipelineConfig", {})).code).toBe("OK");
  // The agent's report of the neighbour would tell of the subject's client too.
  await fleet.apply(nf("neighbour", { targetName: "s1" }));
  expect((await fleet.get("NetworkFunction", "subject")).status.written).toBeUndefined();

  await fleet.apply(wire("s2"));
  expect(await insertGroups(await (await fleet.forward()).primary(), [1])).toBe("OK");
  expect([await advisory(stream), await groupsOf(viewer)]).toEqual(["ALREADY_EXISTS 1", [1]]);
});

test("an NF with registers moves with them while a viewer is its only client", async () => {
  const fleet = await startSubject("embedded", subject({ targetName: "s1" }), PAIR);
  const access = await issue(fleet.controller.admin, { name: "auditor", role: "viewer" });
  const viewer = (await fleet.forward({ access })).client();
  await fleet.apply(subject({ targetName: "s2" }));
  await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(1);
  expect([await groupsOf(viewer), await fleet.resets()]).toEqual([[], []]);
});

test("the controller knows that an NF has state before its first client can write any", async () => {
  const fleet = await startSubject("embedded", wire("s1"), PAIR);
  // The agent's first two reports of the client say nothing of it.
  const { has } = WrittenNfs.prototype;
  let hidden = 0;
  const reports = vi.spyOn(WrittenNfs.prototype, "has").mockImplementation(function (uid) {
    return has.call(this, uid) && ++hidden > 2;
  });
  onTestFinished(() => reports.mockRestore());
  const forwarder = await fleet.forward();
  expect(hidden).toBeGreaterThan(2);
  const client = await forwarder.primary();
  expect(await insertGroups(client, [1])).toBe("OK");
  await fleet.apply(wire("s2"));
  await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(1);
  expect([await groupsOf(client), await fleet.resets()]).toEqual([[1], []]);
});

test("the highest election id goes with the NF when it moves", async () => {
  const fleet = await startSubject("embedded", subject({ targetName: "s1" }), PAIR);
  const forwarder = await fleet.forward();
  const client = forwarder.client();
  const former = client.openStream({ low: 9n });
  expect(await advisory(former)).toBe("OK 9");
  former.close();
  await fleet.apply(subject({ targetName: "s2" }));
  await expect.poll(async () => (await fleet.list("NetworkFunction")).length).toBe(1);
  await groupsOf(client);
  expect(await advisory(client.openStream({ low: 8n }))).toBe("NOT_FOUND 9");
});

/** A primary whose way to the controller swallows answers from the moment that `loseNextAnswer` sees a request. */
async function startLossyClient(fleet) {
  const relay = await startTcpRelay(new URL(fleet.controller.admin.address).host);
  onTestFinished(relay.stop);
  const access = { ...fleet.controller.admin, address: `http://${relay.address}` };
  const client = await (await fleet.forward({ access })).primary();
  const witness = (await fleet.forward()).client();
  /** Resolves when the group is on the switch, with the client still waiting. */
  async function insertUnanswered(id) {
    // A WebSocket's pong has 6 bytes.
    relay.onRequest = ({ length }) =>
      length > 6 && queueMicrotask(() => Object.assign(relay, { isCut: true, onRequest() {} }));
    const outcome = insertGroups(client, [id]);
    await expect.poll(() => groupsOf(witness)).toContain(id);
    return { outcome };
  }
  return { ...client, relay, insertUnanswered };
}

test("a write whose answer is lost gets that answer on the next tunnel, or is told to be in doubt", async () => {
  const fleet = await startSubject();
  const client = await startLossyClient(fleet);
  const remembered = await client.insertUnanswered(1);
  client.relay.mend();
  expect(await remembered.outcome).toBe("OK");

  const forgotten = await client.insertUnanswered(2);
  await fleet.stopAgent("s1");
  await fleet.startAgent("s1");
  client.relay.mend();
  expect(await forgotten.outcome).toBe("UNAVAILABLE");
  expect(await groupsOf(client)).toEqual([1, 2]);
  await expectPacketIo(fleet, client.stream);
});

test("a stream ends with UNAVAILABLE when its NF's state is lost, and the same port serves the next life", async () => {
  const fleet = await startSubject();
  const forwarder = await fleet.forward();
  const first = await forwarder.primary();
  await fleet.stopSwitch("s1");
  await fleet.startSwitch("s1");
  expect(await advisory(first.stream)).toBe("end UNAVAILABLE");

  const second = await forwarder.primary();
  expect(await insertGroups(second, [1])).toBe("OK");
  await fleet.delete("NetworkFunction", "subject");
  expect(await advisory(second.stream)).toBe("end UNAVAILABLE");
  expect(await groupsOf(second)).toBe("UNAVAILABLE");

  await fleet.apply(subject());
  expect(await groupsOf(await forwarder.primary())).toEqual([]);
});
