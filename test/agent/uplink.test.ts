import { cp, mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startAgent } from "../../agent/agent.ts";
import { chain, denying, FIREWALL, resident, udp, WIRE } from "./assignments.ts";
import { isBlockedBy, isReady, prepareRig, startRig } from "./rig.ts";

const wired = chain([resident("wire", 1, WIRE)]);

describe("the agent and its controller", () => {
  test("a report describes the target and its host", async () => {
    const { controller } = await startRig("embedded", {
      slots: 3,
      labels: { rack: "a" },
      capacity: { tableEntries: 99 },
    });
    const { description } = await controller.until((report) => isReady(report) && report.usage.memory > 0);
    expect(description).toMatchObject({
      arch: "v1model",
      driver: "bmv2",
      labels: { rack: "a" },
      capacity: { slots: 3, tableEntries: 99 },
    });
    expect(description.capacity.cpu * description.capacity.memory).toBeGreaterThan(0);
  });

  test.each([
    { reason: "ForeignStore", change: { storeId: "another" } },
    { reason: "StaleAssignment", change: { epoch: 0n } },
    { reason: "StaleAssignment", change: { generation: 1n } },
  ])("an Assignment with $change is refused as $reason, until --overwrite", async ({ reason, change }) => {
    const rig = await startRig("embedded");
    await rig.controller.assign(wired);
    const generation = rig.controller.offer(change);
    expect(await rig.controller.until(isBlockedBy(reason))).toMatchObject({
      generation: 0n,
      health: { message: expect.stringContaining("--overwrite") },
    });
    expect(await rig.pass([udp(80)])).toHaveLength(1);
    await rig.startAgent({ overwrite: true });
    expect(await rig.controller.until((report) => report.generation === generation)).toMatchObject({ residents: [] });
  });

  test("a new leader's epoch outranks any generation", async () => {
    const { controller } = await startRig("embedded");
    await controller.assign({ generation: 50n });
    expect(await controller.assign({ ...wired, epoch: 2n, generation: 3n })).toMatchObject({
      residents: [{ loaded: true }],
    });
  });

  test("an Assignment whose blob is gone is skipped for the next", async () => {
    const { controller } = await startRig("embedded");
    await controller.until(isReady);
    const skipped = controller.offer({ residents: [{ ...wired.residents[0], program: `sha256:${"0".repeat(64)}` }] });
    await controller.assign(wired);
    expect(controller.reports.map(({ generation }) => generation)).not.toContain(skipped);
  });

  test("a controller that has forgotten the agent is joined again", async () => {
    const { controller } = await startRig("embedded");
    await controller.until(isReady);
    controller.forgetAgent();
    await controller.assign(wired);
  });

  test("a peer that is away is logged once, however often it is tried", async () => {
    const rig = await prepareRig("embedded");
    await rig.controller.pause();
    rig.relay.intercept = () => ({ code: 14, details: "away" });
    await rig.startAgent();
    await expect.poll(() => rig.relay.count("StreamChannel")).toBeGreaterThan(5);
    expect(rig.logged.toSorted()).toEqual([
      expect.stringMatching(/^cannot follow the controller at http.*ECONNREFUSED/),
      expect.stringMatching(/^cannot reach switch 127/),
    ]);
  });

  test("a wrong token and a name that is taken are explained, and no secret is logged", async () => {
    const rig = await prepareRig("embedded");
    await rig.startAgent({ controller: { ...rig.options.controller, token: "wrong-token" } });
    await expect.poll(() => rig.logged).toContainEqual(expect.stringContaining("agent.json"));
    await rig.startAgent();
    await rig.controller.until(isReady);
    const { credential } = JSON.parse(await readFile(join(rig.options.dataDir, "state.json"), "utf8"));
    await rig.startAgent({ dataDir: join(rig.options.dataDir, "impostor") });
    await expect.poll(() => rig.logged).toContainEqual(expect.stringContaining("another agent has joined as s1"));
    for (const secret of [credential, "wrong-token", rig.options.controller.token])
      expect(rig.logged.join()).not.toContain(secret);
  });
});

describe("the data folder", () => {
  test("is private, and holds only the blobs in use", async () => {
    const { controller, options } = await startRig("embedded");
    for (const port of [1, 2, 3]) await controller.assign(chain([resident("wall", 1, FIREWALL, denying(port))]));
    expect(await readdir(join(options.dataDir, "blobs"))).toHaveLength(2);
    expect((await stat(join(options.dataDir, "state.json"))).mode & 0o077).toBe(0);
  });

  test("in format 1 refills a switch with no controller", async () => {
    const rig = await prepareRig("embedded");
    await rig.controller.pause();
    await cp(new URL("format-1", import.meta.url), rig.options.dataDir, { recursive: true });
    await rig.startAgent();
    await expect.poll(() => rig.logged).toContainEqual(expect.stringContaining("is programmed"));
    expect(await rig.pass([udp(80)])).toEqual([{ port: 2, frame: udp(80) }]);
  });

  test("has a damaged blob fetched again, with no push", async () => {
    const rig = await startRig("embedded");
    const { generation } = await rig.controller.assign(wired);
    await rig.stopAgent();
    const [file] = await readdir(join(rig.options.dataDir, "blobs"));
    await writeFile(join(rig.options.dataDir, "blobs", file), "rot");
    rig.relay.calls.length = 0;
    await rig.startAgent();
    await rig.controller.until((report) => report.generation === generation);
    expect(rig.relay.count("VERIFY_AND_SAVE", "Write")).toBe(0);
  });

  test("that cannot be written blocks the target, leaves the switch forwarding, and is tried again", async () => {
    const rig = await startRig("embedded");
    await rig.controller.assign(wired);
    const obstacle = join(rig.options.dataDir, "state.json.new");
    await mkdir(obstacle);
    const generation = rig.controller.offer({});
    await rig.controller.until(isBlockedBy("DataFolder"));
    expect(await rig.pass([udp(80)])).toHaveLength(1);
    await rm(obstacle, { recursive: true });
    await rig.controller.until((report) => report.generation === generation);
  });

  test("is refused if it is another agent's, damaged, or from a newer version", async () => {
    const { options, stopAgent } = await startRig("embedded");
    await stopAgent();
    await expect(startAgent({ ...options, name: "s2" })).rejects.toThrow("it belongs to the agent of s1");
    await writeFile(join(options.dataDir, "state.json"), '{"format": 3}');
    await expect(startAgent(options)).rejects.toThrow("a newer p4fleet wrote it, in format 3");
    await writeFile(join(options.dataDir, "state.json"), "{");
    await expect(startAgent(options)).rejects.toThrow("its state.json is damaged");
  });
});

test("options that cannot work are refused, each with its remedy", async () => {
  const { options } = await prepareRig("embedded");
  const cases = [
    [{ driver: "startum" }, "stratum"],
    [{ driver: "stratum", mode: "shared", switch: { ...options.switch, deviceId: 1n } }, "use --mode dedicated"],
    [{ driver: "stratum" }, "takes a device id from 1"],
    [{ slots: 0 }, "1 to 126 slots"],
    [{ ports: [511] }, "ports are from 0 to 510"],
    [{ cpuPort: 0 }, "the CPU port is from 1"],
    [{ name: "a b" }, "cannot name a target"],
    [
      { controller: { ...options.controller, address: options.controller.address.slice("http://".length) } },
      "write it as http://HOST:PORT",
    ],
    [{ switch: { ...options.switch, address: `grpc://${options.switch.address}` } }, "write it as HOST:PORT"],
    [{ switch: { ...options.switch, electionId: 1n << 128n } }, "an election id is from 1"],
    [{ switch: { ...options.switch, tls: { cert: Buffer.from("x") } } }, "needs both"],
    [{ switch: { ...options.switch, tls: { cert: Buffer.from("x"), key: Buffer.from("y") } } }, "matching pair in PEM"],
  ];
  for (const [change, remedy] of cases) await expect(startAgent({ ...options, ...change })).rejects.toThrow(remedy);
});
