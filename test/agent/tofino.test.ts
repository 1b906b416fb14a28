import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { ServerCredentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { openSession } from "../../agent/p4runtime/session.ts";
import { DRIVERS } from "../../drivers/registry.ts";
import { encodeEntries, unpackEntities } from "../../p4/entries/encode.ts";
import { unpackProgram } from "../../p4/program.ts";
import { applyPages, cellsOf } from "../../p4/registers/image.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { codesOf } from "../support/client-entities.ts";
import { buildFiles, forward, loadBuild, TNA_P4INFO } from "../support/tofino-build.ts";
import { BLOBS, denying, FIREWALL, resident, testProgram } from "./assignments.ts";
import { isBlockedBy, isReady, isUnreachable } from "./rig.ts";
import { prepareAgent } from "./site.ts";
import { BF_SWITCHD, STRATUM } from "./strict-profiles.ts";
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

async function prepare(driver: string, options = {}, credentials?: ServerCredentials) {
  const server = await startStrictServer(credentials, driver === "stratum" ? STRATUM : BF_SWITCHD);
  const site = await prepareAgent(server.address);
  Object.assign(site.options, { driver, ...options, switch: { address: server.address, deviceId: DEVICE_ID } });
  onTestFinished(async () => {
    await site.stop();
    server.stop();
  });
  /** Waits for some whole checks for drift. */
  async function checks(count: number) {
    const before = server.checks;
    await expect.poll(() => server.checks, { interval: 5 }).toBeGreaterThan(before + count);
  }
  const pushes = () => server.calls.filter((call) => call !== "Write").length;
  const held = (kind: string) =>
    [...server.entries.values()].flatMap(({ entity }) => (entity.case === kind ? entity.value : []));
  return { ...site, server, checks, pushes, held };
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

const ECMP = [1, 2, 3, 4].map((next_id) => ({ match: { next_id }, actions: [forward(next_id), forward(next_id + 4)] }));
const ROUTES = [{ match: { vrf: 1, dst_addr: "0.0.1.0/24" }, action: forward(1) }];
const BYTE_RATES = { cir: 1001, cburst: 1500, pir: 2060, pburst: 3001 };
/** Every kind of entry that both servers take, with numbers that are shorter than their fields. */
const ROUTER = {
  tables: {
    routes: { entries: ROUTES, defaultAction: forward(2) },
    acl: {
      entries: [{ match: { ether_type: "6&&&0xff", l4_port: "1..80" }, priority: 2 ** 24 - 1, action: "drop" }],
      defaultAction: "drop",
    },
    vlans: { entries: [{ priority: 1, action: "drop" }] },
    ecmp: { entries: [...ECMP, { match: { next_id: 0 }, action: forward(0) }] },
    ports: {
      entries: [{ match: { in_port: "Ethernet1/1" }, action: { name: "send", parameters: { out_port: "7" } } }],
    },
  },
  multicastGroups: [{ id: 1, replicas: [1, 2] }],
  cloneSessions: [{ id: 511, replicas: [192] }],
  meters: [
    { name: "bytes", index: 1, ...BYTE_RATES },
    { name: "packets", index: 2, cir: 101, cburst: 11 },
  ],
};

describe.each(["stratum", "bf-switchd"])("bf-p4c's output, on the profile of %s", (driver) => {
  async function start(config: object = ROUTER, options = {}) {
    const [rig, program] = await Promise.all([prepare(driver, { auditMs: 5, ...options }), loadBuild()]);
    const plan = (each: object) => ({ residents: [resident("router", 1, program, each)] });
    const assign = async (each: object) => (await rig.controller.assign(plan(each))).residents[0];
    await rig.startAgent();
    return { ...rig, plan, assign, first: config && (await assign(config)) };
  }
  const isTable = (id: number) => (entity) => entity.tableId === 0x02000000 + id && !entity.isDefaultAction;

  test("takes one push, and no write in ten checks for drift, a cut stream and a restart of the agent", async () => {
    const { server, controller, first, checks, held, startAgent } = await start(ROUTER, { overwrite: true });
    expect(first).toMatchObject({ loaded: true, error: "" });
    expect(server.loaded).toMatchObject({ name: "router", pipelines: [{ context: '{"of":"pipe"}' }] });
    expect(held("actionProfileGroup").map(({ maxSize }) => maxSize)).toEqual([16, 16, 16, 16]);
    expect(held("meterEntry").map(({ config }) => config.cir)).toEqual([1000n, 101n]);
    const [{ match, action }] = held("tableEntry").filter(isTable(5));
    expect(`${match[0].fieldMatchType.value.value} ${action.type.value.params[0].value}`).toBe("Ethernet1/1 7");

    const calls = [...server.calls];
    expect(calls.filter((call) => call !== "Write")).toEqual(["VERIFY_AND_COMMIT"]);
    await checks(10);
    const unread = driver === "stratum" ? "the config of digest learn" : "meter bytes, meter packets";
    expect((await controller.until(isReady)).unreadable).toContain(`cannot read ${unread};`);
    expect(controller.notices()).toMatchObject([{ uid: "router", reason: "Unreadable" }]);
    await server.hangUp();
    await checks(2);
    await startAgent();
    await checks(2);
    expect(server.calls).toEqual(calls);
  });

  test("is filled again after a restart of the switch, whether or not the agent runs meanwhile", async () => {
    const { server, checks, pushes, startAgent, stopAgent, held } = await start();
    const state = () => [
      held("tableEntry").filter(({ match }) => match.length > 0).length,
      held("meterEntry").filter(({ config }) => config?.cir > 0n).length,
    ];
    const before = state();
    await server.restart();
    await expect.poll(state).toEqual(before);
    await stopAgent();
    await server.restart();
    await startAgent();
    await expect.poll(state).toEqual(before);
    await checks(1);
    const calls = server.calls.length;
    await checks(3);
    expect([server.calls.length, pushes()]).toEqual([calls, driver === "stratum" ? 1 : 3]);
  });

  test("takes edits of groups and meters with no push, and a meter that is removed passes all", async () => {
    const { server, assign, checks, pushes, held } = await start();
    const tables = { ecmp: { entries: [{ match: { next_id: 1 }, actions: [1, 2, 3].map(forward) }] } };
    expect(await assign({ tables, meters: [{ name: "bytes", index: 1, cir: 1125, cburst: 1500 }] })).toMatchObject({
      error: "",
    });
    expect([held("actionProfileMember").length, held("actionProfileGroup").length]).toEqual([3, 1]);
    expect(held("meterEntry").map(({ config }) => config?.cir ?? -1n)).toEqual([1125n, -1n]);
    const calls = server.calls.length;
    await checks(3);
    expect([server.calls.length, pushes()]).toEqual([calls, 1]);
  });

  test("has its drift repaired, and its entries shown by name", async () => {
    const { server, controller, held } = await start();
    const [name] = [...server.entries].find(([, { entity }]) => isTable(5)(entity.value));
    server.entries.delete(name);
    await controller.until(() => controller.notices().some(({ reason }) => reason === "Drift"));
    expect(controller.notices().at(-1).message).toContain("Restored: entry {in_port=Ethernet1/1} -> send(out_port=7)");
    expect(held("tableEntry").filter(isTable(5))).toHaveLength(1);
    expect(unpackEntities((await controller.ask("router")).entities).length).toBeGreaterThan(20);
  });

  test("takes a client's short numbers, strings and notes, and does not write them again", async () => {
    const { server, entities, checks, plan } = await start({});
    const { p4info } = unpackProgram(BLOBS.get(plan({}).residents[0].program));
    const { routes, ports, ecmp } = ROUTER.tables;
    const written = encodeEntries(p4info, { tables: { routes: { entries: routes.entries }, ports, ecmp } });
    written[0].entity.value.metadata = Buffer.from("note");
    const optional = encodeEntries(p4info, {
      tables: { vlans: { entries: [{ match: { vid: 1 }, priority: 1, action: "drop" }] } },
    });
    const updates = [...written, ...optional].map((entity) => ({ type: Update_Type.INSERT, entity }));
    const errors = await entities().write("router", updates);
    expect(codesOf(errors)).toEqual([...written.map(() => "OK"), driver === "stratum" ? "UNKNOWN" : "OK"]);
    if (driver === "stratum") expect(errors.at(-1).message).toContain("takes no optional matches");
    const calls = server.calls.length;
    await checks(3);
    expect(server.calls).toHaveLength(calls);
  });

  test("is not pushed with entries that the switch cannot take", async () => {
    const { server, first } = await start({ tables: { acl: { entries: [{ priority: 2 ** 24, action: "drop" }] } } });
    expect(first.error).toContain(`of table acl, the ${driver} driver takes no priority above 16777215`);
    expect(server.calls).toEqual([]);
  });

  test("goes on being written where a table cannot be read, across a restart", async () => {
    const { server, controller, assign, checks, pushes, held, startAgent, stopAgent, options } = await start(ROUTER, {
      overwrite: true,
    });
    server.readFault = ({ entity }) => (isTable(1)(entity.value) ? "no" : undefined);
    await controller.until(({ unreadable }) => unreadable.includes("table routes (no (INTERNAL))"));
    const calls = server.calls.length;
    await startAgent();
    await checks(3);
    expect(server.calls).toHaveLength(calls);

    // An agent that does not know what was written there finds out by writing it.
    await stopAgent();
    const file = join(options.dataDir, "state.json");
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), readBack: undefined }));
    await startAgent();
    expect((await controller.until(isReady)).residents).toMatchObject([{ error: "" }]);
    expect(await assign({ ...ROUTER, tables: {} })).toMatchObject({ error: "" });
    expect([held("tableEntry").length, pushes()]).toEqual([0, 1]);
    server.readFault = () => undefined;
    await controller.until(({ unreadable }) => !unreadable.includes("routes"));
  });

  test("is pushed once more, and no more, for a fault in reading that a push does not cure", async () => {
    const { server, checks, pushes, startAgent } = await start(ROUTER, { overwrite: true });
    server.readFault = () => "Table state out-of-sync with target";
    await checks(3);
    expect(pushes()).toBe(1);
    for (const _ of [1, 2]) {
      await startAgent();
      await checks(4);
    }
    expect(pushes()).toBe(2);
  });

  test.each([
    ["no cookie", (config) => config && { ...config, cookie: undefined }],
    ["no pipeline", () => undefined],
  ])("is pushed once to a switch that then shows %s", async (_, shown) => {
    const { server, controller, plan, checks, pushes } = await start(null, { overwrite: true });
    server.shown = shown;
    controller.offer(plan(ROUTER));
    expect((await controller.until(isBlockedBy("PushFailed"))).health.message).toContain("does not show its cookie");
    await checks(5);
    expect(pushes()).toBe(1);
  });

  test("is pushed twice to a switch that dies of it", async () => {
    const { server, controller, plan, checks, pushes } = await start(null);
    server.accepts = () => void server.restart();
    controller.offer(plan(ROUTER));
    expect((await controller.until(isBlockedBy("PushFailed"))).health.message).toContain(
      "2 pushes of the same pipeline",
    );
    await checks(5);
    expect(pushes()).toBe(2);
  });

  test("is pushed twice to a switch that refuses it, however often the agent reconnects", async () => {
    const { server, assign, checks, pushes } = await start(null);
    server.accepts = () => false;
    expect((await assign(ROUTER)).error).toContain("cannot load it");
    for (const _ of [1, 2]) {
      await server.hangUp();
      await checks(3);
    }
    expect(pushes()).toBe(2);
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

  test("Stratum is given each pipeline of a program, with its pipes", async () => {
    const { server, controller, startAgent } = await prepare("stratum");
    const program = await loadBuild(buildFiles({ pipes: ["outer", "inner"], chip: "tofino2" }));
    await startAgent({ arch: "t2na" });
    await controller.assign({ residents: [resident("router", 1, program)] });
    expect(server.loaded).toMatchObject({
      bfrt: '{"tables":[]}',
      pipelines: [
        { name: "outer", context: '{"of":"outer"}', scope: [0, 2] },
        { name: "inner", context: '{"of":"inner"}', scope: [1, 3] },
      ],
    });
    expect(server.loaded.pipelines[1].binary.toString("latin1")).toBe("\xfe\0inner");
  });

  test("bf_switchd takes weights, and direct meters that it rounds or that are taken away", async () => {
    const [{ server, controller, startAgent, checks, held }, program] = await Promise.all([
      prepare("bf-switchd"),
      loadBuild(),
    ]);
    const ecmp = { entries: [{ match: { next_id: 1 }, actions: [{ ...forward(1), weight: 3 }, forward(2)] }] };
    await startAgent({ auditMs: 5 });
    for (const meter of [BYTE_RATES, undefined]) {
      const acl = { entries: [{ priority: 1, action: "drop", meter }] };
      await controller.assign({ residents: [resident("router", 1, program, { tables: { ecmp, acl } })] });
      const calls = server.calls.length;
      await checks(3);
      expect(server.calls).toHaveLength(calls);
      const { cir } = held("tableEntry").find(({ priority }) => priority === 1).meterConfig;
      expect(meter ? cir === 1000n : cir > 1n << 60n).toBe(true);
    }
  });

  test("bf_switchd is sent a packet-out's metadata at its full width", async () => {
    const server = await startStrictServer(undefined, BF_SWITCHD);
    onTestFinished(server.stop);
    const driver = DRIVERS.get("bf-switchd");
    const session = await openSession({ address: server.address, deviceId: DEVICE_ID, driver });
    onTestFinished(session.close);
    const header = `controller_packet_metadata {
      preamble { id: 0x04000001 name: "packet_out" }
      metadata { id: 1 name: "egress_port" bitwidth: 9 }
    }`;
    const program = await loadBuild({ ...buildFiles(), "router.tofino/p4info.txt": TNA_P4INFO + header });
    await session.push(driver.pack(program), 1n);
    session.send({ case: "packet", value: { metadata: [{ metadataId: 1, value: Uint8Array.of(5) }] } });
    await expect.poll(() => server.packetsOut.map(({ metadata }) => [...metadata[0].value])).toEqual([[0, 5]]);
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
      const { controller, startAgent, options } = await prepare("stratum", {}, credentials);
      await startAgent({ switch: { ...options.switch, tls: { ca: ours.cert, ...ours } } });
      expect((await controller.until(isUnreachable)).health.message).toMatch(/self.signed certificate/);
      await startAgent({ switch: { ...options.switch, tls: { ca: theirs.cert, ...ours } } });
      expect((await controller.assign(wall(forStratum(BINARY)))).residents).toMatchObject([{ loaded: true }]);
    },
  );
});
