import { expect, onTestFinished, test } from "vitest";
import { openSession } from "../../agent/p4runtime/session.ts";
import { startForwarder } from "../../cli/port-forward/forwarder.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { scrape } from "../monitoring/scrape.ts";
import { insert, remove, wordsOf } from "../support/client-entities.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint, nf } from "../support/manifests.ts";
import { expectExactStamps, stampable, stampOf, testProgram } from "../support/stamps.ts";

const STAMP = testProgram("stamp");
const LONG = { timeout: 240_000 };
const MIDDLE = { tier: "middle" };

/** Both hosts are on `edge`, which has a link to each of the switches that take the Deployment `fw`. */
async function startProtected(kind, middles, spec, replicas = 1) {
  const fleet = await startFleet(kind, {
    switches: { edge: {}, ...Object.fromEntries(middles.map((name) => [name, { labels: MIDDLE }])) },
    cables: middles.map((name, at) => [`edge:${11 + at}`, `${name}:11`]),
  });
  fleet.programs.push(STAMP.packed);
  const settings = { standby: 1, checkpointInterval: "50ms" };
  const workload = (count) => deployment("fw", count, { ...spec, targetSelector: MIDDLE }, settings);
  await fleet.apply(endpoint("h1", "edge:1"), endpoint("h2", "edge:2"), workload(replicas), chain("h1", "fw", "h2"));

  const functions = async () => (await fleet.list("NetworkFunction")).filter(({ metadata }) => metadata.labels?.app);
  const placeOf = ({ metadata, status }) => ({ name: metadata.name, target: status.placement?.target });
  const standby = async () => (await functions()).find(({ status }) => status.standby);
  const promotions = async () => (await fleet.list("Event")).filter(({ reason }) => reason === "Promoted");
  return Object.assign(fleet, {
    scale: (count) => fleet.apply(workload(count)),
    actives: async () => (await functions()).filter(({ status }) => !status.standby).map(placeOf),
    standby: async () => placeOf(await standby()),
    /** Waits until the standby has a checkpoint of each replica that was begun after this call. */
    async checkpointed() {
      const sinceMs = performance.now();
      const isFresh = async () => {
        const [elapsedMs, found] = [performance.now() - sinceMs, await standby()];
        const isInSync = found && conditionOf(found, "Standby")?.reason === "InSync";
        // A report takes time to arrive, so twice the age leaves no doubt.
        return isInSync && found.status.standby.actives.every(({ ageMs }) => 2 * ageMs + 100 < elapsedMs);
      };
      await expect.poll(isFresh).toBe(true);
    },
    /** Waits for the promotion that `fault` brings about, and returns its Event's message. */
    async promotionAfter(fault) {
      const before = (await promotions()).map(({ message }) => message);
      await fault();
      await expect.poll(promotions).toHaveLength(before.length + 1);
      return (await promotions()).map(({ message }) => message).find((message) => !before.includes(message));
    },
  });
}

/** Sends each of some flows its `count`th frame, and returns their stamps. */
async function stampRound(fleet, count, flows = Array.from({ length: 24 }, (_, at) => 1 + 41 * at)) {
  const from = fleet.frames.length;
  const stamps = () =>
    fleet.frames
      .slice(from)
      .flatMap(({ port, frame }) => (port === "edge:2" && frame[12] === 0x08 ? stampOf(frame) : []));
  for (const flow of flows) fleet.send("edge:1", stampable(flow, count));
  await expect.poll(stamps).toHaveLength(flows.length);
  expect(new Set(stamps().flatMap(({ inCount, outCount }) => [inCount, outCount]))).toEqual(new Set([count]));
  return stamps();
}

onEverySwitch("a standby", (kind) => {
  test(
    "disturbs no packet, and goes on with the counts and the clock of a killed switch and then of a dead host",
    LONG,
    async () => {
      const fleet = await startProtected(kind, ["m1", "m2"], { p4File: STAMP.p4File });
      const [[first], second] = [await fleet.actives(), await fleet.standby()];
      const [{ flow }] = await expectExactStamps(fleet, "edge:1", "edge:2", async () => {
        await fleet.apply(nf("neighbour", { targetName: second.target }));
        await fleet.stopAgent(second.target).then(() => fleet.startAgent(second.target));
        await fleet.checkpointed();
      });
      const flows = [flow + 1, flow + 2];
      const [before] = await stampRound(fleet, 1, flows);
      await fleet.checkpointed();
      const copy = await fleet.cli(["registers", second.name, "seen", "--index", `${flows[0]}`, "-o", "json"]);
      expect(JSON.parse(copy.stdout).registers).toMatchObject([{ value: "1" }]);

      const message = await fleet.promotionAfter(() => fleet.stopSwitch(first.target));
      expect(message).toMatch(new RegExp(`${second.name} has taken the place of ${first.name}.* was \\d+ ms old`));
      const [after] = await stampRound(fleet, 2, flows);
      expect(after.inUs).toBeGreaterThan(before.inUs);

      await fleet.startSwitch(first.target);
      await fleet.checkpointed();
      const third = await fleet.standby();
      await fleet.promotionAfter(() => fleet.stopAgent(second.target).then(() => fleet.stopSwitch(second.target)));
      expect(await fleet.actives()).toEqual([third]);
      expect((await stampRound(fleet, 3, flows))[0].inUs).toBeGreaterThan(after.inUs);
    },
  );

  test(
    "of two replicas takes over from the second, with what that one's client wrote and its stream",
    LONG,
    async () => {
      const program = builtinProgram("builtin:stateful-firewall");
      const deny = (dstPort) =>
        wordsOf(program).entry("acl", { priority: 1, match: { protocol: 6, dstPort }, action: "deny" });
      const fleet = await startProtected(kind, ["m1", "m2", "m3"], { p4File: "builtin:stateful-firewall" });
      const forwarder = await startForwarder({
        access: fleet.controller.admin,
        nf: "deploy/fw",
        namespace: "default",
        port: 0,
      });
      const session = await openSession({ address: forwarder.address, deviceId: 0n, silenceMs: 60_000 });
      onTestFinished(() => {
        session.close();
        return forwarder.stop();
      });
      const denied = async ({ name }) =>
        (await fleet.inspect("NetworkFunction", name)).entries
          .flatMap(({ match, writtenBy }) => (writtenBy === "client" ? Number(match.dstPort) : []))
          .sort();
      await session.write(insert([deny(21), deny(22)]));
      await fleet.checkpointed();
      const [original] = await fleet.actives();
      // The new replica is copied from the same feed of changes as the standby.
      await fleet.scale(2);
      await session.write([...remove(deny(21)), ...insert(deny(23))]);
      await fleet.checkpointed();

      for (const [lost, ports] of [
        [(await fleet.actives()).find(({ name }) => name !== original.name), [21, 22]],
        [original, [22, 23]],
      ]) {
        const standby = await fleet.standby();
        await fleet.promotionAfter(() => fleet.stopSwitch(lost.target));
        expect(await denied(standby)).toEqual(ports);
        await fleet.startSwitch(lost.target);
        await fleet.checkpointed();
      }
      await session.write(insert(deny(24)));
      expect(session.ended.aborted).toBe(false);
      expect(await Promise.all((await fleet.actives()).map(denied))).toContainEqual([22, 23, 24]);
    },
  );
});

test(
  "the standby of an NF with no registers gets its client's entries, and shows in get, describe and the metrics",
  LONG,
  async () => {
    const { entry } = wordsOf(builtinProgram("builtin:firewall"));
    const fleet = await startProtected("embedded", ["m1", "m2"], { p4File: "builtin:firewall" });
    const { admin } = fleet.controller;
    const forwarder = await startForwarder({ access: admin, nf: "deploy/fw", namespace: "default", port: 0 });
    const session = await openSession({ address: forwarder.address, deviceId: 0n, silenceMs: 60_000 });
    onTestFinished(() => {
      session.close();
      return forwarder.stop();
    });
    await session.write(insert(entry("acl", { priority: 1, match: { protocol: 6, dstPort: 23 }, action: "deny" })));
    await fleet.checkpointed();

    const [[active], standby] = [await fleet.actives(), await fleet.standby()];
    const [got, described] = await Promise.all([
      fleet.cli(["get", "nf,deploy"]),
      fleet.cli(["describe", "nf", standby.name]),
    ]);
    expect(got.stdout).toMatch(new RegExp(`${standby.name} +Standby +${standby.target} +builtin:firewall +[\\d.]+m?s`));
    expect(got.stdout).toMatch(/STANDBY/);
    expect(described.stdout).toMatch(new RegExp(`${active.name} +${active.target} +\\w+ +[\\d.]+m?s`));
    const metrics = await scrape(`${admin.address}/metrics`, admin.token);
    expect(metrics("p4fleet_standby_checkpoint_age_seconds", { nf: standby.name, replica: active.name })).toHaveLength(
      1,
    );

    await fleet.promotionAfter(() => fleet.stopSwitch(active.target));
    const denied = frame({ dstPort: 23 });
    fleet.send("edge:1", denied);
    await fleet.expectDelivery("edge:1", frame({ dstPort: 80 }), "edge:2");
    expect([fleet.portsOf(denied), session.ended.aborted]).toEqual([[], false]);
  },
);
