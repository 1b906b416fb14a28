import { existsSync, mkdirSync } from "node:fs";
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAX_HELD } from "../../bmv2/link/channel/protocol.ts";
import { toBytes } from "../../p4/bytes.ts";
import { applyPages, cellsOf } from "../../p4/registers/image.ts";
import { onEverySwitch } from "../support/live-fleet.ts";
import { stampable, stampOf } from "../support/stamps.ts";
import { chain, deliver, handOver, resident, rule, testProgram, WIRE } from "./assignments.ts";
import { isReady, type Rig, startRig } from "./rig.ts";

const STAMP = testProgram("stamp");
const FLOW = 7;

const plan = (neighbours = 0, counter = resident("counter", 1, STAMP)) => ({
  ...chain([counter]),
  residents: [counter, ...Array.from({ length: neighbours }, (_, at) => resident(`neighbour-${at}`, at + 2, WIRE))],
});

/** Sends packets of one flow, and returns the counts that they are stamped with. */
async function counts(rig: Rig, packets: number) {
  const left = await rig.pass(Array.from({ length: packets }, () => stampable(FLOW, 0)));
  return left.map(({ frame }) => stampOf(frame).inCount);
}

const resets = (rig: Rig) =>
  rig.controller.notices().flatMap(({ reason, message }) => (reason === "StateReset" ? message : []));

async function startCounting(kind) {
  const rig = await startRig(kind);
  await rig.controller.assign(plan());
  expect(await counts(rig, 3)).toEqual([1, 2, 3]);
  return rig;
}

/** Has a neighbour join, and stops the agent when it sends its COMMIT, which the switch gets or not. */
async function dieAtCommit(rig: Rig, verdict: "hang" | "cut") {
  const commits = rig.relay.count("COMMIT");
  rig.relay.intercept = (call) =>
    call === "COMMIT" ? verdict : rig.relay.count("COMMIT") > commits ? "hang" : undefined;
  rig.controller.offer(plan(1));
  await expect.poll(() => rig.relay.count("COMMIT")).toBeGreaterThan(commits);
  if (verdict === "cut") await expect.poll(() => rig.relay.calls.at(-1)).not.toBe("COMMIT");
  await rig.stopAgent();
  rig.relay.intercept = () => undefined;
}

const hasNeighbour = (report) => isReady(report) && report.residents.length === 2;

async function readAll(rig: Rig, uid = "counter") {
  const image = new Map();
  for (let [cursor, more] = ["", true]; more; ) {
    const { state, error } = await rig.controller.ask(uid, { case: "readState", value: { cursor } });
    expect(error).toBe("");
    applyPages(image, state.registers);
    ({ cursor, more } = state);
  }
  return image;
}

onEverySwitch("an NF's state", (kind) => {
  test.each([
    ["before", "hang"],
    ["after", "cut"],
  ] as const)("is exact when the agent dies just %s its COMMIT", async (_, verdict) => {
    const rig = await startCounting(kind);
    await dieAtCommit(rig, verdict);
    await rig.startAgent();
    await rig.controller.until(hasNeighbour);
    expect(await counts(rig, 2)).toEqual([4, 5]);
    expect(resets(rig)).toEqual([]);
    await expect.poll(() => readdir(rig.options.dataDir)).not.toContain("carried.json");
  });

  test("is reported as reset when the agent's copy of it is lost after the COMMIT", async () => {
    const rig = await startCounting(kind);
    await dieAtCommit(rig, "cut");
    const file = join(rig.options.dataDir, "carried.json");
    await writeFile(file, (await readFile(file)).subarray(0, 100));
    await rig.startAgent();
    await rig.controller.until(hasNeighbour);
    expect(await counts(rig, 1)).toEqual([1]);
    expect(resets(rig)).toEqual([expect.stringContaining("copy of them was lost")]);
  });

  test("serves again by itself when the agent dies with the gate shut and not sealed", async () => {
    const rig = await startCounting(kind);
    // Sealing is the first command after the state has been stored.
    const file = join(rig.options.dataDir, "carried.json");
    const hasDied = new Promise((resolve) => {
      rig.relay.passesPacket = () => !existsSync(file) || void resolve(rig.stopAgent());
    });
    rig.controller.offer(plan(1));
    await hasDied;
    rig.relay.passesPacket = () => true;

    const knock = () => {
      if (rig.device.left.length === 0) rig.device.inject(1, stampable(FLOW, 0));
      return rig.device.left.length;
    };
    await expect.poll(knock, { interval: 100 }).toBeGreaterThan(0);
    await rig.startAgent();
    await rig.controller.until(hasNeighbour);
    const meanwhile = rig.device.left.splice(0).map(({ frame }) => stampOf(frame).inCount);
    expect([...meanwhile, ...(await counts(rig, 1))]).toEqual(
      Array.from({ length: meanwhile.length + 1 }, (_, at) => 4 + at),
    );
    expect(resets(rig)).toEqual([]);
  });

  test("is not relinked while it cannot be stored, and the NF goes on", async () => {
    const rig = await startCounting(kind);
    const file = join(rig.options.dataDir, "carried.json");
    rig.relay.intercept = (call) => void (call === "VERIFY_AND_SAVE" && mkdirSync(file));
    rig.controller.offer(plan(1));
    await rig.controller.until(({ health }) => health.reason === "DataFolder");
    expect(await counts(rig, 1)).toEqual([4]);
    await rm(file, { recursive: true });
    await rig.controller.until(hasNeighbour);
    expect(await counts(rig, 1)).toEqual([5]);
  });

  test("holds a bounded number of packets, counts the rest, and holds no neighbour's", async () => {
    const rig = await startRig(kind);
    const wire = resident("wire", 2, WIRE);
    const counter = resident("counter", 1, STAMP);
    const { rules, endpointPorts } = chain([counter]);
    const beside = [rule("to-wire", [0, 3], handOver(2, 1)), rule("from-wire", [2, 2], deliver(4))];
    const waiting = {
      residents: [{ ...counter, transfer: { id: "never" } }, wire],
      rules: [...rules, ...beside],
      endpointPorts,
    };
    await rig.controller.assign(waiting);
    // The neighbour's packets pace the flood, so that no queue of the switch overflows.
    const [BURST, BURSTS] = [32, MAX_HELD / 32 + 3];
    for (let burst = 0; burst < BURSTS; burst++) {
      for (let at = 0; at < BURST; at++) rig.device.inject(1, stampable(FLOW, 0));
      rig.device.inject(3, stampable(FLOW, 0));
      expect((await rig.take(1)).map(({ port }) => port)).toEqual([4]);
    }
    await rig.controller.assign({ ...waiting, residents: [counter, wire] });
    const lost = Number((await rig.losses("counter")).held);
    expect(lost).toBeGreaterThanOrEqual(BURST * BURSTS - MAX_HELD);
    expect(stampOf((await rig.take(1))[0].frame).inCount).toBe(1);
    await expect
      .poll(async () => cellsOf((await readAll(rig)).get("StampIngress.seen")))
      .toEqual([{ index: FLOW, value: BigInt(BURST * BURSTS - lost) }]);
  });

  test("never reaches the next holder of its slot", async () => {
    const rig = await startCounting(kind);
    await rig.controller.assign(plan(0, resident("stranger", 1, STAMP)));
    expect(await counts(rig, 1)).toEqual([1]);
  });

  test("is dropped at a relink, with a notice, if the NF has opted out", async () => {
    const rig = await startCounting(kind);
    await rig.controller.assign(plan(1, { ...resident("counter", 1, STAMP), discardsState: true }));
    expect(await counts(rig, 1)).toEqual([1]);
    expect(resets(rig)).toEqual([expect.stringContaining("was pushed again")]);
  });

  test("starts from a config's values, which are not written again, until the switch restarts", async () => {
    const rig = await startRig(kind);
    const counter = resident("counter", 1, STAMP, {
      registers: [
        { name: "seen", value: 10 },
        { name: "seen", index: FLOW, value: 100 },
      ],
    });
    await rig.controller.assign(plan(0, counter));
    expect(await counts(rig, 1)).toEqual([101]);
    await rig.startAgent();
    await rig.controller.assign(plan(1, counter));
    expect(await counts(rig, 1)).toEqual([102]);

    await rig.device.stop();
    await rig.device.boot();
    await rig.controller.until((report) => isReady(report) && resets(rig).length > 0);
    expect(await counts(rig, 1)).toEqual([101]);
  });

  test("is carried whole when it is 16 MB, with cells in use at both ends", { timeout: 180_000 }, async () => {
    const [json, size] = [JSON.parse(STAMP.deviceConfig.toString()), 2 ** 19];
    Object.assign(
      json.register_arrays.find(({ name }) => name.endsWith("last_flow")),
      { size, bitwidth: 256 },
    );
    const counter = resident("counter", 1, { ...STAMP, deviceConfig: Buffer.from(JSON.stringify(json)) });
    const rig = await startRig(kind, { silenceMs: 60_000 });
    expect((await rig.controller.assign(plan(0, counter))).residents).toMatchObject([{ portable: true }]);
    expect(await counts(rig, 2)).toEqual([1, 2]);
    const last = { index: size - 1, value: 2n ** 256n - 1n };
    const write = { name: "StampIngress.last_flow", index: last.index, value: toBytes(last.value) };
    expect(await rig.controller.ask("counter", { case: "writeRegister", value: write })).toMatchObject({ done: true });

    await rig.startAgent({ silenceMs: 60_000 });
    await rig.controller.assign(plan(1, counter));
    expect(await counts(rig, 1)).toEqual([3]);
    await rig.startAgent({ silenceMs: 60_000 });
    await rig.controller.until(hasNeighbour);
    expect(cellsOf((await readAll(rig)).get(write.name))).toEqual([{ index: 0, value: BigInt(FLOW) }, last]);
  });

  test("cannot be reached without the CPU port, and the NF runs all the same", async () => {
    const rig = await startRig(kind, { cpuPort: 255 });
    expect((await rig.controller.assign(plan())).residents).toMatchObject([{ portable: false, error: "" }]);
    expect(await counts(rig, 2)).toEqual([1, 2]);
    expect((await rig.controller.ask("counter", { case: "readState", value: {} })).error).toContain("--cpu-port 255");
    await rig.startAgent({ cpuPort: 510 });
    await rig.controller.until(isReady);
    const { error } = await rig.controller.ask("counter", { case: "readState", value: {} });
    expect(error).toContain("was built for CPU port 255");
  });
});
