import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { ServerCredentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { applyPages, cellsOf } from "../../p4/registers/image.ts";
import { denying, FIREWALL, resident, testProgram } from "./assignments.ts";
import { isBlockedBy, isReady, isUnreachable } from "./rig.ts";
import { prepareAgent } from "./site.ts";
import { DEVICE_ID, startStrictServer } from "./strict-server.ts";

const [NAME, JSON_TEXT, BINARY] = [Buffer.from("wall"), Buffer.from("{}"), Buffer.alloc(64, 0xfe)];

function message(...fields: [number, Uint8Array][]): Buffer {
  const writer = new BinaryWriter();
  for (const [number, bytes] of fields) writer.tag(number, WireType.LengthDelimited).bytes(bytes);
  return Buffer.from(writer.finish());
}
const forStratum = (binary: Buffer) =>
  message([1, NAME], [2, JSON_TEXT], [3, message([1, NAME], [2, JSON_TEXT], [3, binary])]);

function lengthPrefixed(...fields: Buffer[]): Buffer {
  return Buffer.concat(fields.flatMap((field) => [Buffer.from(Uint32Array.of(field.length).buffer), field]));
}
const forSwitchd = (binary: Buffer) => lengthPrefixed(NAME, binary, JSON_TEXT);

const wall = (deviceConfig: Uint8Array, ports = [22], uid = "wall") => ({
  residents: [resident(uid, 1, { p4info: FIREWALL.p4info, deviceConfig }, denying(...ports))],
});

async function prepare(driver: string, credentials?: ServerCredentials) {
  const server = await startStrictServer(credentials);
  const site = await prepareAgent(server.address);
  Object.assign(site.options, { driver, switch: { address: server.address, deviceId: DEVICE_ID } });
  onTestFinished(async () => {
    await site.stop();
    server.stop();
  });
  return { ...site, server };
}

describe.each([
  { driver: "stratum", pack: forStratum, other: forSwitchd, otherName: "bf_switchd", tail: Buffer.alloc(0) },
  { driver: "bf-switchd", pack: forSwitchd, other: forStratum, otherName: "Stratum", tail: Buffer.alloc(4) },
])("the $driver driver, against a strict server", ({ driver, pack, other, otherName, tail }) => {
  test("pushes the program in its packing, writes after the commit, and writes nothing to padded entries", async () => {
    const { server, controller, startAgent } = await prepare(driver);
    await startAgent();
    const report = await controller.assign(wall(pack(BINARY), [22, 23]));
    expect(report).toMatchObject({
      description: { arch: "tna", dedicated: true, driver },
      residents: [{ loaded: true, error: "" }],
    });
    expect(Buffer.from(server.committed.p4DeviceConfig)).toEqual(Buffer.concat([pack(BINARY), tail]));
    expect(server.entries.size).toBe(2);
    await startAgent();
    await controller.until(isReady);
    expect(server.calls).toEqual(["VERIFY_AND_COMMIT", "Write"]);
  });

  test("keeps the old entries, and says why, when an edit has no safe order", async () => {
    const { server, controller, startAgent } = await prepare(driver);
    const ports = (first: number) => Array.from({ length: 600 }, (_, at) => first + at);
    await startAgent();
    await controller.assign(wall(pack(BINARY), ports(1000)));
    const calls = server.calls.length;
    const { residents } = await controller.assign(wall(pack(BINARY), ports(2000)));
    expect(residents[0].error).toMatch(/^table acl has no room .* remove entries in one edit/);
    expect(server.calls).toHaveLength(calls);
    await controller.assign(wall(pack(BINARY), ports(1000).slice(300)));
    expect((await controller.assign(wall(pack(BINARY), ports(2000)))).residents[0].error).toBe("");
  });

  test("refuses another server's packing, BMv2's JSON and a bare binary before any push", async () => {
    const { server, controller, startAgent } = await prepare(driver);
    await startAgent();
    const errorFor = async (deviceConfig: Uint8Array) =>
      (await controller.assign(wall(deviceConfig))).residents[0].error;
    expect(await errorFor(other(BINARY))).toContain(`is packed for ${otherName}`);
    expect(await errorFor(FIREWALL.deviceConfig)).toContain("is JSON, as for BMv2");
    expect(await errorFor(BINARY)).toContain("is in no packing");
    expect(await errorFor(pack(BINARY).subarray(0, -1))).toContain("is in no packing");
    expect(server.calls).toEqual([]);
  });

  test("clears the entries of an NF that leaves, and warns that its program stays", async () => {
    const { server, controller, startAgent } = await prepare(driver);
    await startAgent();
    await controller.assign(wall(pack(BINARY)));
    await controller.assign({});
    await controller.assign({});
    expect(server.entries.size).toBe(0);
    expect(controller.notices()).toMatchObject([{ reason: "ProgramStays", warning: true }]);
  });

  test("says that a failed push did not restore the program before, and does not repeat it", async () => {
    const { server, controller, startAgent } = await prepare(driver);
    await startAgent();
    await controller.assign(wall(pack(BINARY)));
    server.accepts = () => false;
    for (const _ of [1, 2]) {
      const { residents } = await controller.assign(wall(pack(Buffer.alloc(8, 1)), [22], "next"));
      expect(residents).toMatchObject([
        { loaded: false, error: expect.stringMatching(/cannot load it.*is not restored/) },
      ]);
    }
    expect(server.calls.filter((call) => call !== "Write")).toHaveLength(2);
  });
});

describe("against a strict server", () => {
  const counter = (pack, config?) => ({
    residents: [resident("counter", 1, { p4info: testProgram("stamp").p4info, deviceConfig: pack(BINARY) }, config)],
  });

  test("Stratum's registers are read and written over P4Runtime, and its NFs are not portable", async () => {
    const { controller, startAgent } = await prepare("stratum");
    await startAgent();
    const name = "StampIngress.last_flow";
    const { residents } = await controller.assign(counter(forStratum, { registers: [{ name, value: 5 }] }));
    expect(residents).toMatchObject([{ loaded: true, error: "", portable: false }]);
    const cells = async () => {
      const image = new Map();
      applyPages(image, (await controller.ask("counter", { case: "readState", value: {} })).state.registers);
      return [...cellsOf(image.get(name))];
    };
    expect(await cells()).toEqual([{ index: 0, value: 5n }]);
    await controller.ask("counter", { case: "writeRegister", value: { name, index: 0, value: Uint8Array.of(9) } });
    await startAgent();
    await controller.until(isReady);
    expect(await cells()).toEqual([{ index: 0, value: 9n }]);
  });

  test("a driver with no way to registers says so", async () => {
    const { controller, startAgent } = await prepare("bf-switchd");
    await startAgent();
    await controller.assign(counter(forSwitchd));
    const { error } = await controller.ask("counter", { case: "readState", value: {} });
    expect(error).toBe("the bf-switchd driver cannot reach registers");
  });

  test("the agent regains control from a client that has gone, whatever its election id was", async () => {
    const { server, controller, startAgent } = await prepare("stratum");
    server.highestId = 1n << 64n;
    await startAgent();
    await controller.assign(wall(forStratum(BINARY)));
    expect(server.highestId).toBe((1n << 64n) + 1n);
  });

  test("a wrong device id is reported", async () => {
    const { server, controller, startAgent } = await prepare("stratum");
    await startAgent({ switch: { address: server.address, deviceId: 9n } });
    expect((await controller.until(isBlockedBy("WrongDevice"))).health.message).toContain(
      "has no device 9; check --device-id",
    );
  });

  test("a 20 MB program is stored, and pushed again from disk", async () => {
    const { server, controller, startAgent } = await prepare("stratum");
    const deviceConfig = forStratum(Buffer.alloc(20 << 20, 7));
    await startAgent();
    await controller.assign(wall(deviceConfig));
    await controller.pause();
    server.committed = undefined;
    await startAgent();
    await expect.poll(() => server.committed !== undefined).toBe(true);
    expect(deviceConfig.equals(server.committed.p4DeviceConfig)).toBe(true);
  });

  test("refusals too long for a full batch's trailer still arrive", async () => {
    const { server, controller, startAgent } = await prepare("stratum");
    server.objection = ({ entity }) =>
      entity.value.match[0]?.fieldMatchType.value.low[0] > 0 ? "no ".repeat(100) : undefined;
    await startAgent({ silenceMs: 1000 });
    const { residents } = await controller.assign(
      wall(
        forStratum(BINARY),
        Array.from({ length: 1000 }, (_, at) => at),
      ),
    );
    expect(residents[0].error).toMatch(/entry \{dstPort=256\}.* of table acl: no no .*it refused 743 more/);
    expect(controller.reports.filter(isUnreachable)).toEqual([]);
  });

  test.skipIf(spawnSync("openssl", ["version"]).error)(
    "the agent speaks TLS, with a client certificate (needs openssl)",
    async () => {
      const folder = mkdtempSync(join(tmpdir(), "p4fleet-tls-"));
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const [ours, theirs] = ["agent", "switch"].map((name) => {
        const [key, cert] = [join(folder, `${name}.key`), join(folder, `${name}.pem`)];
        const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1`;
        execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
        return { key: readFileSync(key), cert: readFileSync(cert) };
      });
      const credentials = ServerCredentials.createSsl(
        ours.cert,
        [{ private_key: theirs.key, cert_chain: theirs.cert }],
        true,
      );
      const { controller, startAgent, options } = await prepare("stratum", credentials);
      await startAgent({ switch: { ...options.switch, tls: { ca: ours.cert, ...ours } } });
      expect((await controller.until(isUnreachable)).health.message).toMatch(/self.signed certificate/);
      await startAgent({ switch: { ...options.switch, tls: { ca: theirs.cert, ...ours } } });
      expect((await controller.assign(wall(forStratum(BINARY)))).residents).toMatchObject([{ loaded: true }]);
    },
  );
});
