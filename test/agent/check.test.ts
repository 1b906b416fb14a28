import { describe, expect, onTestFinished, test, vi } from "vitest";
import { checkSwitch } from "../../agent/check/check-switch.ts";
import { openSession } from "../../agent/p4runtime/session.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { createProgram } from "../../cli/program.ts";
import { DRIVERS } from "../../drivers/registry.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { loadBuild } from "../support/tofino-build.ts";
import { testProgram } from "./assignments.ts";
import { startSwitch } from "./site.ts";
import { BF_SWITCHD, STRATUM } from "./strict-profiles.ts";
import { DEVICE_ID, startStrictServer } from "./strict-server.ts";

/** The findings by their steps, each as `OUTCOME: DETAIL`. */
async function check(target, driver = "bmv2"): Promise<Record<string, string>> {
  const findings = await checkSwitch({ deviceId: 0n, ...target }, DRIVERS.get(driver));
  return Object.fromEntries(findings.map(({ step, outcome, detail }) => [step, `${outcome}: ${detail}`]));
}

describe.each(availableSwitchKinds())("a check of %s", (kind) => {
  test("reads what another client has written, and leaves that client primary", async () => {
    const { address, stop } = await startSwitch(kind);
    onTestFinished(stop);
    expect(await check({ address })).toMatchObject({
      version: expect.stringMatching(/^ok: P4Runtime 1\./),
      arbitration: "ok: no other client is primary",
      pipeline: "ok: none",
      read: expect.stringMatching(/^skipped/),
    });

    const session = await openSession({ address, deviceId: 0n });
    onTestFinished(session.close);
    const program = testProgram("matching");
    await session.push(program, 0xabcn);
    const write = (prefix: string) => {
      const entries = [
        { match: { address: prefix, nibble: 1 }, action: { name: "answer", parameters: { verdict: 1 } } },
      ];
      const entities = encodeEntries(program.p4info, { tables: { prefixes: { entries } } });
      return session.write(entities.map((entity) => ({ type: Update_Type.INSERT, entity })));
    };
    await write("1/128");

    const report = await check({ address, electionId: 9n });
    expect(report).toMatchObject({
      arbitration: expect.stringMatching(/^warning: another client has election id 1; .* would take over/),
      pipeline: expect.stringMatching(/^ok: .*cookie 0xabc/),
      "read tables": expect.stringMatching(/^ok: .*with 1 entity$/),
    });
    expect((await check({ address, deviceId: 7n }))["device id"]).toMatch(/try --device-id 0$/);
    expect(await write("2/128")).toEqual([]);
    expect(await session.cookie()).toBe(0xabcn);
  });
});

test.each([
  ["stratum", STRATUM, /^ok: \d+ of/],
  ["bf-switchd", BF_SWITCHD, /^ok: refused, as the driver expects/],
])("a check with the %s driver tells what it expects from what it does not", async (driver, profile, meters) => {
  const server = await startStrictServer(undefined, profile);
  onTestFinished(server.stop);
  const target = { address: server.address, deviceId: DEVICE_ID };
  const session = await openSession(target);
  onTestFinished(session.close);
  await session.push(DRIVERS.get(driver).pack(await loadBuild()), 1n);
  server.readFault = ({ entity }) => (entity.case === "counterEntry" ? "cannot sync" : undefined);

  expect(await check({ ...target, electionId: 9n }, driver)).toMatchObject({
    "read tables": expect.stringMatching(/^ok/),
    "read meters": expect.stringMatching(meters),
    "read counters": expect.stringMatching(/^warning: 0 of .*cannot sync/),
  });
  expect(server).toMatchObject({ calls: ["VERIFY_AND_COMMIT"], highestId: 1n });
  expect((await check(target)).pipeline).toMatch(/^warning: .*give --driver stratum or bf-switchd/);
});

test.each([
  ["stratum", STRATUM, 1n],
  ["bf-switchd", BF_SWITCHD, 0n],
])("a check with the %s driver does not outbid a client that has the lowest id", async (driver, profile, lowest) => {
  const server = await startStrictServer(undefined, profile);
  onTestFinished(server.stop);
  const target = { address: server.address, deviceId: DEVICE_ID };
  const session = await openSession({ ...target, electionId: lowest });
  onTestFinished(session.close);

  const { arbitration } = await check({ ...target, electionId: 9n }, driver);
  expect(arbitration).toMatch(`warning: another client has election id ${lowest};`);
  await session.push(DRIVERS.get(driver).pack(await loadBuild()), 1n);
  expect(server.highestId).toBe(lowest);
});

test("the command prints its report, and fails for a wrong device or a switch that is not there", async () => {
  const server = await startStrictServer();
  onTestFinished(server.stop);
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const run = async (...flags: string[]) =>
    (await createProgram("agent")).parseAsync(["agent", "--check", "--switch", server.address, ...flags], {
      from: "user",
    });

  await run("--driver", "stratum", "--device-id", `${DEVICE_ID}`, "-o", "json");
  expect(JSON.parse(log.mock.lastCall[0])).toMatchObject({ driver: "stratum", deviceId: "1" });
  await expect(run()).rejects.toThrow("the switch has no device 0");
  expect(log.mock.lastCall[0]).toMatch(/^device id +failed +.*try --device-id 1$/m);
  // Stratum refuses a bid with no election id, so it was sent the lowest.
  expect(server).toMatchObject({ calls: [], highestId: 1n });
  server.stop();
  await expect(run()).rejects.toThrow(/cannot reach switch .*check that it runs/);
});
