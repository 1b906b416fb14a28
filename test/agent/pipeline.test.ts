import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { renumber } from "../../agent/tables/section.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { linkedIds } from "../../p4/fabric/merge-p4info.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { blob, chain, denying, FIREWALL, hex, resident, testProgram, udp, WIRE } from "./assignments.ts";
import { isBlockedBy, isReady, isUnreachable, prepareRig, type Rig, startRig } from "./rig.ts";

const wall = (uid = "wall") => resident(uid, 1, FIREWALL, denying(22));
const pushes = ({ relay }: Rig) => relay.count("VERIFY_AND_SAVE", "VERIFY_AND_COMMIT");
const expectFiltering = async ({ pass }: Rig) =>
  expect(await pass([udp(22), udp(80)], 1)).toEqual([{ port: 2, frame: udp(80) }]);

describe.each(availableSwitchKinds())("pipelines on %s", (kind) => {
  test("ten restarts of the agent, and one of the controller, push nothing and write nothing", async () => {
    const rig = await startRig(kind);
    const { generation } = await rig.controller.assign(chain([wall()]));
    rig.relay.calls.length = 0;
    for (let restarts = 0; restarts < 10; restarts++) {
      await rig.startAgent();
      await rig.controller.until((report) => report.generation === generation);
      expect(
        rig.controller.reports.filter(({ health }) => health.reason !== "Starting" && health.reason !== "Ready"),
      ).toEqual([]);
    }
    await rig.controller.pause();
    await rig.controller.resume();
    await rig.controller.assign(chain([wall()]));
    expect(rig.relay.count("Write", "VERIFY_AND_SAVE", "COMMIT")).toBe(0);
    await expectFiltering(rig);
  });

  test("a dead switch is reported, and refilled when it returns, even with the controller down and a new agent", async () => {
    const rig = await prepareRig(kind);
    const direct = { switch: { address: rig.device.address, deviceId: 0n } };
    await rig.startAgent(direct);
    await rig.controller.assign(chain([wall()]));
    await rig.device.stop();
    expect(await rig.controller.until(isUnreachable)).toMatchObject({ generation: 0n });
    await rig.controller.pause();
    await rig.startAgent(direct);
    await rig.device.boot();
    rig.logged.length = 0;
    await expect.poll(() => rig.logged).toContainEqual(expect.stringContaining("is programmed"));
    await expectFiltering(rig);
  });

  test("an NF that leaves takes no relink, and one that joins leaves its neighbour's registers as they were", async () => {
    const rig = await startRig(kind);
    const adder = resident("adder", 1, testProgram("stateful"));
    const beside = (...others: (typeof adder)[]) =>
      rig.controller.assign({ ...chain([adder], 1), residents: [adder, ...others] });
    const addOne = async () => (await rig.pass([hex(`00 ${"00".repeat(8)} 01 ${"00".repeat(20)}`)]))[0].frame[9];
    await beside(resident("first", 2, WIRE));
    const before = pushes(rig);
    expect(await addOne()).toBe(1);
    await beside();
    expect([await addOne(), pushes(rig), rig.controller.notices()]).toEqual([2, before, []]);
    await beside(resident("second", 2, WIRE));
    expect([await addOne(), pushes(rig), rig.controller.notices()]).toEqual([3, before + 1, []]);
  });

  test("programs that are damaged or cannot share get an error each, and harm nobody", async () => {
    const rig = await startRig(kind);
    const others = [
      resident("hazardous", 2, testProgram("hazardous")),
      resident("truncated", 3, { ...WIRE, deviceConfig: WIRE.deviceConfig.subarray(0, 200) }),
      resident("mismatched", 4, { ...WIRE, p4info: FIREWALL.p4info }),
      { ...resident("garbled", 5, WIRE), entries: [blob(hex("ffffff"))] },
      resident("squatter", 1, WIRE),
    ];
    const { residents } = await rig.controller.assign({ ...chain([wall()]), residents: [wall(), ...others] });
    expect(residents.map(({ loaded, error }) => [loaded, error])).toEqual([
      [true, ""],
      [false, expect.stringContaining("use a Dedicated target")],
      [false, expect.stringContaining("truncated or malformed")],
      [false, expect.stringContaining("P4Info does not match")],
      [true, expect.stringContaining("entries cannot be used")],
      [false, "its slot is taken by default/wall"],
    ]);
    await expectFiltering(rig);
  });

  test("someone else's pipeline is left alone until --overwrite, even one that was saved and never committed", async () => {
    const rig = await prepareRig(kind);
    const owner = await rig.intrude();
    await owner.push(WIRE, 0n);
    await owner.save(WIRE, 0n);
    owner.close();
    rig.controller.offer(chain([wall()]));
    await rig.startAgent();
    expect((await rig.controller.until(isBlockedBy("ForeignPipeline"))).health.message).toContain("--overwrite");
    expect(await rig.pass([udp(22)])).toHaveLength(1);
    await rig.startAgent({ overwrite: true });
    await rig.controller.until(({ generation }) => generation === 2n);
    await expectFiltering(rig);
  });

  test.each(["Write", "COMMIT"])("an agent killed after SAVE, before its %s, finishes the push", async (call) => {
    const rig = await startRig(kind);
    await rig.controller.assign(chain([wall()]));
    rig.relay.calls.length = 0;
    rig.relay.intercept = (each) => (each === call ? "hang" : undefined);
    rig.controller.offer(chain([wall(), resident("wire", 2, WIRE)]));
    await expect.poll(() => rig.relay.calls).toContain(call);
    await rig.stopAgent();
    await expectFiltering(rig);

    rig.relay.intercept = () => undefined;
    await rig.startAgent();
    await rig.controller.until(({ residents }) => residents[1]?.loaded);
    await expectFiltering(rig);
    expect(await rig.ruleCounter("from-wire")).toMatchObject({ packets: 1n });
    expect(pushes(rig)).toBe(1);
    await rig.controller.assign(chain([wall("another")]));
    await expectFiltering(rig);
  });

  test.each(["VERIFY_AND_SAVE", "Write", "COMMIT"])(
    "a cut reply to %s is retried, and quarantines nobody",
    async (call) => {
      const rig = await startRig(kind);
      await rig.controller.until(({ generation }) => generation === 1n);
      rig.relay.calls.length = 0;
      rig.relay.intercept = (each) => (each === call && rig.relay.count(call) === 1 ? "cut" : undefined);
      expect((await rig.controller.assign(chain([wall()]))).residents).toMatchObject([{ loaded: true, error: "" }]);
      expect(rig.controller.reports.filter(isUnreachable)).toEqual([]);
      await expectFiltering(rig);
    },
  );

  test("a refused push leaves the old pipeline forwarding, and says so to the newcomer", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(chain([wall()]));
    rig.relay.intercept = (call) =>
      call === "VERIFY_AND_SAVE" ? { code: status.UNKNOWN, details: "no room" } : undefined;
    const report = await rig.controller.assign({ ...chain([wall()]), residents: [wall(), resident("wire", 2, WIRE)] });
    expect(report.residents).toMatchObject([
      { loaded: true, error: "" },
      { loaded: false, error: expect.stringMatching(/refused the pipeline: no room.*keeps forwarding/) },
    ]);
    await expectFiltering(rig);
  });

  test("a refused commit says that the old pipeline cannot be restored, and is tried again", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(chain([wall()]));
    rig.relay.calls.length = 0;
    rig.relay.intercept = (call) => (call === "COMMIT" ? { code: status.UNKNOWN, details: "" } : undefined);
    const generation = rig.controller.offer(chain([wall("other")]));
    await expect.poll(() => rig.relay.count("COMMIT")).toBeGreaterThan(2);
    expect((await rig.controller.until(isBlockedBy("PushFailed"))).health.message).toContain("cannot be restored");
    rig.relay.intercept = () => undefined;
    await rig.controller.until((report) => report.generation === generation && isReady(report));
    await expectFiltering(rig);
  });

  test("a rival is reported and not fought, and what it wrote is listed and undone when it leaves", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(chain([wall()]));
    const rival = await rig.intrude();
    expect((await rig.controller.until(isBlockedBy("RivalPrimary"))).health.message).toContain(`${1n << 64n}`);
    const [ours, theirs] = encodeEntries(FIREWALL.p4info, denying(22, 80)).map((each) =>
      renumber(each, linkedIds(FIREWALL.p4info, 1)),
    );
    expect(
      await rival.write([
        { type: Update_Type.DELETE, entity: ours },
        { type: Update_Type.INSERT, entity: theirs },
      ]),
    ).toEqual([]);
    rival.close();
    await rig.controller.until(isReady);
    await expectFiltering(rig);
    expect(rig.controller.notices()).toMatchObject([
      {
        uid: "wall",
        reason: "Drift",
        message: expect.stringMatching(/Removed: entry \{dstPort=80\}.*Restored: entry \{dstPort=22\}/),
      },
    ]);
  });

  test("tables that cannot be read are reported, and --overwrite pushes them again", async () => {
    const rig = await startRig(kind, { auditMs: 20 });
    await rig.controller.assign(chain([wall()]));
    const before = pushes(rig);
    const outOfSync = { code: status.INTERNAL, details: "Table state out-of-sync with target" };
    rig.relay.intercept = (call) => (call === "Read" && pushes(rig) === before ? outOfSync : undefined);
    expect((await rig.controller.until(isBlockedBy("Unreadable"))).health.message).toContain("Thrift");
    await rig.startAgent({ overwrite: true });
    await rig.controller.until(isReady);
    expect(pushes(rig)).toBe(before + 1);
    await expectFiltering(rig);
  });
});
