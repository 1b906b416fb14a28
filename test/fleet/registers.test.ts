import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { describePacket } from "../../cli/trace/packet.ts";
import { connect } from "../../client/index.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, config, endpoint, nf, rule } from "../support/manifests.ts";
import { traceAndSend, traceOn, uploaded } from "../trace/agreement.ts";

const PATIENT = { timeout: 180_000 };
/** The fields of cells.p4's report, with their widths. */
const REPORT = {
  index: 32,
  flag: 7,
  small: 9,
  seen: 64,
  wide: 384,
  offset: 16,
  stamp: 32,
  ingressTime: 48,
  egressTime: 48,
};
const ETHERNET = `${"02".repeat(12)}9000`;

const frameFor = (index) => `${ETHERNET}${index.toString(16).padStart(8, "0")}`.padEnd(2 * 94, "0");

function reportIn(hex) {
  let bits = BigInt(`0x${hex.slice(ETHERNET.length)}`)
    .toString(2)
    .padStart(640, "0");
  return Object.fromEntries(
    Object.entries(REPORT).map(([name, width]) => {
      const value = BigInt(`0b${bits.slice(0, width)}`);
      bits = bits.slice(width);
      return [name, value];
    }),
  );
}

/** `x` is alone on s1, between h1 and h2. */
async function start(kind, mode, spec, { programs = [], more = [] } = {}) {
  const fleet = await startFleet(kind, { switches: { s1: { mode } } });
  const resources = [...more, nf("x", { ...spec, targetName: "s1" })].map((each) => JSON.stringify(each));
  await fleet.client.apply({ resources, programs });
  const rules =
    mode === "shared" ? [...chain("h1", "x", "h2"), rule("in", "h2", "x:out"), rule("back", "x:in", "h1")] : [];
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), rules);
  await fleet.until("NetworkFunction", "x");
  return Object.assign(fleet, { typed: connect({ config: join(fleet.folder, "controller", "admin.json") }) });
}

async function startCells(kind, mode, registers) {
  const { packed, p4File } = uploaded("cells");
  const more = [config("start", { registers })];
  const fleet = await start(kind, mode, { p4File, configRef: "start" }, { programs: [packed], more });
  /** What the program finds at an index. */
  const probe = async (index) => {
    fleet.frames.length = 0;
    fleet.send("s1:1", Buffer.from(frameFor(index), "hex"));
    const arrived = () => fleet.frames.find(({ frame }) => frame.toString("hex").startsWith(ETHERNET));
    await expect.poll(arrived).toBeDefined();
    return reportIn(arrived().frame.toString("hex"));
  };
  return Object.assign(fleet, { probe });
}

onEverySwitch("an NF's registers", (kind) => {
  describe.each(["shared", "dedicated"])("%s", (mode) => {
    test("of every width start with the config's values, and are read, written and reset", PATIENT, async () => {
      const fleet = await startCells(kind, mode, [
        { name: "small", value: 7 },
        { name: "small", index: 3, value: 0 },
        { name: "stamps", index: 199_999, value: "10.0.0.1" },
      ]);
      const { typed, probe } = fleet;
      expect([(await probe(2)).small, (await probe(3)).small, (await probe(199_999)).stamp]).toEqual([
        7n,
        0n,
        0x0a000001n,
      ]);
      expect(JSON.parse((await fleet.cli(["registers", "x", "seen", "-o", "json"])).stdout)).toEqual({
        registers: [2, 3].map((index) => ({ register: "seen", index, value: "1" })),
      });
      expect((await fleet.inspect("nf", "x")).entries).toEqual([]);

      expect(await fleet.cli(["registers", "x", "--reset"])).toMatchObject({ status: 0, stderr: "" });
      expect(await typed.readRegisters("x")).toEqual([]);
      const values = { flags: 1n, small: 511n, seen: 2n ** 64n - 2n, wide: 2n ** 384n - 3n, offsets: -2n, stamps: 5n };
      for (const [register, value] of Object.entries(values))
        await typed.writeRegister("x", { register, index: 1, value });
      const { small, seen, wide } = values;
      expect(await probe(1)).toMatchObject({ flag: 1n, small, seen, wide, offset: 0xfffen, stamp: 5n });
      expect(await typed.readRegisters("x")).toEqual(
        Object.entries({ ...values, seen: seen + 1n }).map(([register, value]) => ({ register, index: 1, value })),
      );

      const refused = await fleet.cli(["registers", "x", "small", "--index", "1", "--set", "512"]);
      expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining("from 0 to 511") });
      await typed.resetRegisters("x", { register: "wide" });
      await typed.resetRegisters("x", { register: "flags", index: 1 });
      expect(await probe(1)).toMatchObject({ flag: 0n, small, wide: 0n });

      await typed.writeRegister("x", { register: "stamps", value: 9 });
      const stamps = await typed.readRegisters("x", { register: "stamps" });
      expect(stamps.filter(({ index, value }, at) => index === at && value === 9n)).toHaveLength(200_000);
      expect(await typed.readRegisters("x", { register: "stamps", index: 199_999 })).toHaveLength(1);
    });

    test("are where a trace starts, at the NF's own time, and it leaves them as they are", PATIENT, async () => {
      const { client, typed, probe } = await startCells(kind, mode, [{ name: "wide", value: "0xabc" }]);
      const before = await probe(3);
      const traced = await traceOn(client, "h1", { hex: frameFor(3) });
      const after = await probe(3);
      expect(traced.text).toMatch(/reads +seen\[3\] = 1\n +writes +seen\[3\] = 2\n +reads +wide\[3\] = 0xabc\n/);
      expect(await typed.readRegisters("x", { register: "seen" })).toEqual([{ register: "seen", index: 3, value: 2n }]);
      const { ingressTime, egressTime } = reportIn(traced.outcomes[0].frame);
      for (const time of [ingressTime, egressTime]) {
        expect(time).toBeGreaterThan(before.ingressTime);
        expect(time).toBeLessThan(after.ingressTime);
      }
    });

    test("let a trace show a reply passing the stateful firewall", PATIENT, async () => {
      const fleet = await start(kind, mode, { p4File: "builtin:stateful-firewall" });
      const reply = { nwSrc: "10.0.0.2", tpSrc: 80, tpDst: 40000, tcpFlags: "syn,ack" };
      expect((await traceOn(fleet.client, "h2", reply)).verdict).toMatch(/^dropped at x/);
      await fleet.expectDelivery("s1:1", Buffer.from(describePacket({ tpDst: 80 }).frame), "s1:2");
      fleet.frames.length = 0;
      expect((await traceAndSend(fleet, "h2", reply)).verdict).toBe("delivered to h1");
    });
  });
});
