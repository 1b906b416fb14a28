import { describe, expect, onTestFinished, test } from "vitest";
import { availableSwitchKinds } from "../../../bmv2/lab/local-switch.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  Update_Type as Change,
  GetForwardingPipelineConfigRequest_ResponseType as Parts,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { connect, on, startRig, testProgram } from "./rig.ts";

const wire = builtinProgram("builtin:wire");
const matching = testProgram("matching");
const QUERY = `01 00 0000 ${"00".repeat(16)}`;

async function start(kind) {
  const rig = await startRig(kind);
  onTestFinished(rig.stop);
  const get = (responseType = Parts.COOKIE_ONLY) => rig.call("getForwardingPipelineConfig", { responseType });
  return { ...rig, get, cookie: async () => (await get()).response.config.cookie.cookie };
}

describe.each(availableSwitchKinds())("the %s switch", (kind) => {
  test("refuses reads, writes and a commit until it has a pipeline", async () => {
    const rig = await start(kind);
    expect((await rig.get()).code).toBe("FAILED_PRECONDITION");
    expect(await rig.read("tableEntry")).toBe("FAILED_PRECONDITION");
    expect(await rig.write(Change.INSERT, [])).toBe("FAILED_PRECONDITION");
    expect((await rig.call("capabilities", {})).response.p4runtimeApiVersion).toBe("1.3.0");
    expect(await rig.push(wire, Action.VERIFY)).toBe("OK");
    expect((await rig.get()).response.config?.cookie).toBeUndefined();
    expect(await rig.push({}, Action.COMMIT)).toBe("UNKNOWN");
  });

  test("forwards with the old pipeline while a saved one is filled, and swaps on commit", async () => {
    const rig = await start(kind);
    expect(await rig.push(wire, Action.VERIFY_AND_COMMIT, 1n)).toBe("OK");
    expect(await rig.push(matching, Action.VERIFY_AND_SAVE, 2n ** 64n - 1n)).toBe("OK");
    await rig.fill(matching, {
      tables: { prefixes: { defaultAction: { name: "answer", parameters: { verdict: 9 } } } },
    });
    expect(await rig.cookie()).toBe(2n ** 64n - 1n);
    expect(await rig.exchange(1, QUERY)).toEqual([on(2, QUERY)]);
    expect(await rig.push(wire)).toBe("UNKNOWN");
    expect(await rig.push({}, Action.COMMIT)).toBe("OK");
    expect(await rig.exchange(1, QUERY)).toEqual([on(1, `07 09${QUERY.slice(5)}`)]);
    expect(await rig.push({}, Action.COMMIT)).toBe("UNKNOWN");
    expect(await rig.push(wire)).toBe("OK");
  });

  test("takes a 20 MB pipeline and gives it back", async () => {
    const rig = await start(kind);
    const deviceConfig = Buffer.concat([wire.deviceConfig, Buffer.alloc(20 << 20, " ")]);
    expect(await rig.push({ ...wire, deviceConfig })).toBe("OK");
    const { config } = (await rig.get(Parts.ALL)).response;
    expect(deviceConfig.equals(config.p4DeviceConfig)).toBe(true);
    expect(config.p4info).toEqual(wire.p4info);
  });

  test("makes the highest 128-bit id primary, and promotes the next when it leaves", async () => {
    const rig = await start(kind);
    const notice = (code, high, low) => ({ value: { status: { code }, electionId: { high, low } } });
    const rival = rig.openStream({ high: 1n, low: 0n });
    expect(await rival.next()).toMatchObject(notice(0, 1n, 0n));
    expect(await rig.stream.next()).toMatchObject(notice(6, 1n, 0n));
    expect(await rig.push(wire)).toBe("PERMISSION_DENIED");
    expect(await rig.write(Change.INSERT, [])).toBe("PERMISSION_DENIED");
    expect(await rig.openStream({ high: 1n, low: 0n }).next()).toEqual({ case: "end", value: "INVALID_ARGUMENT" });
    rival.close();
    expect(await rig.stream.next()).toMatchObject(notice(0, 0n, 1n));
    expect(await rig.push(wire)).toBe("OK");
  });

  test("ends its clients' streams when it stops", async () => {
    const rig = await start(kind);
    await rig.device.stop();
    expect(await rig.stream.next()).toMatchObject({ case: "end" });
    expect(rig.device.alive()).toBe(false);
  });

  test("accepts a stream for another device id, and refuses its push", async () => {
    const stranger = connect((await start(kind)).device.address, 7n);
    onTestFinished(stranger.close);
    expect(await stranger.openStream().next()).toMatchObject({ value: { deviceId: 7n, status: { code: 0 } } });
    expect(await stranger.push(wire)).toBe("UNKNOWN");
  });
});

describe("the embedded switch, where BMv2 would crash or be left stuck,", () => {
  test("says what is wrong with a pipeline, and goes on with the one it has", async () => {
    const rig = await start("embedded");
    await rig.push(wire, Action.VERIFY_AND_COMMIT, 1n);
    const refusal = async (p4info, text) => {
      const config = { p4info, p4DeviceConfig: Buffer.from(text) };
      const request = { electionId: { low: 1n }, action: Action.VERIFY_AND_COMMIT, config };
      return (await rig.call("setForwardingPipelineConfig", request)).error.message;
    };
    const text = wire.deviceConfig.toString();
    expect(await refusal(wire.p4info, text.slice(0, 500))).toMatch(/INVALID_ARGUMENT: .*truncated/);
    expect(await refusal(wire.p4info, text.replace('"ingress_port"]', '"ingres_port"]'))).toMatch(/ingres_port/);
    expect(await refusal(matching.p4info, text)).toMatch(/P4Info does not match/);
    expect(await rig.cookie()).toBe(1n);
    expect(await rig.exchange(1, "aa")).toEqual([on(2, "aa")]);
    expect(await rig.push(matching)).toBe("OK");
  });

  test("refuses a read after only VERIFY", async () => {
    const rig = await start("embedded");
    await rig.push(wire, Action.VERIFY);
    expect(await rig.read("tableEntry")).toBe("FAILED_PRECONDITION");
  });
});
