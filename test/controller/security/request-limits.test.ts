import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { checkJsonLimits, MAX_DEPTH, MAX_JSON_VALUES, MAX_TEXT_BYTES } from "../../../base/json-limits.ts";
import { connectTo } from "../../../client/rpc.ts";
import { readJson } from "../../../input/json.ts";
import { SourceMap } from "../../../input/source-map.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import { digestOf, packProgram } from "../../../p4/program.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { BackupService } from "../../../proto/gen/p4fleet/v1/backup_pb.ts";
import { FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { issue, startLoneController } from "../../support/lone-controller.ts";
import { config, nf } from "../../support/manifests.ts";

const nested = (depth, inner = "") => "[".repeat(depth) + inner + "]".repeat(depth);
const DEEP = nested(100_000);
const TOO_DEEP = { code: "invalid_argument", message: expect.stringContaining("nests more than 64 levels deep") };
const withDeep = (manifest) => JSON.stringify(manifest).replace('"DEEP"', DEEP);

test("a resource or an edit that nests too deep is refused with its place, for an admin and a tenant", async () => {
  const { admin, client, logLines } = await startLoneController();
  const tenant = connectTo(await issue(admin, { name: "alice", role: "tenant", namespace: "default" }));
  const texts = [
    DEEP,
    withDeep(nf("a", { ports: "DEEP" })),
    withDeep({ ...nf("a"), status: "DEEP" }),
    withDeep(config("c", { tables: { acl: { entries: [{ match: { dstPort: "DEEP" }, action: "deny" }] } } })),
  ];
  for (const caller of [client, tenant]) {
    for (const [text, dryRun] of texts.flatMap((each) => [false, true].map((isDry) => [each, isDry]))) {
      const applying = caller.apply({ resources: [JSON.stringify(nf("fine")), text], dryRun });
      await expect(applying).rejects.toMatchObject({ ...TOO_DEEP, path: ["1"] });
    }
    await expect(caller.edit({ references: [], edit: `{"verb":${DEEP}}` })).rejects.toMatchObject(TOO_DEEP);
  }
  expect((await client.list({ reference: { kind: "nf" } })).resources).toEqual([]);
  expect(logLines.join()).not.toContain("a call failed");
});

test("every method refuses a body that nests too deep, compressed or not", async () => {
  const { admin, agent } = await startLoneController();
  async function post(path, body, headers = {}, { token } = admin) {
    const all = { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers };
    return (await fetch(`${admin.address}/${path}`, { method: "POST", headers: all, body })).json();
  }
  const body = `{"reference":${DEEP}}`;
  const unary = [FleetService, TokenService, BackupService]
    .flatMap(({ methods }) => methods)
    .filter(({ methodKind }) => methodKind === "unary");
  expect(unary.length).toBeGreaterThan(10);
  for (const path of unary.map(({ parent, name }) => `${parent.typeName}/${name}`)) {
    expect(await post(path, body), path).toMatchObject(TOO_DEEP);
    expect(await post(path, gzipSync(body), { "content-encoding": "gzip" }), path).toMatchObject(TOO_DEEP);
  }
  expect(await post("p4fleet.v1.AgentService/Join", body, {}, agent)).toMatchObject(TOO_DEEP);

  // Each of these bytes opens a group in field 15.
  const groups = Buffer.alloc(100_000, 0x7b);
  const binary = await post(`${FleetService.typeName}/Apply`, groups, { "content-type": "application/proto" });
  expect(binary).toMatchObject({ code: "invalid_argument" });
});

test("every method refuses malformed protobuf as the caller's fault", async () => {
  const { admin, agent } = await startLoneController();
  const cutShort = Buffer.from([0x0a, 0x7f, 0x01]);
  const enveloped = Buffer.concat([Buffer.from([0, 0, 0, 0, cutShort.length]), cutShort]);
  const methods = [FleetService, TokenService, BackupService].flatMap((service) => service.methods);
  for (const { parent, name, methodKind } of [...methods, AgentService.method.join]) {
    const [type, body] = methodKind === "unary" ? ["proto", cutShort] : ["connect+proto", enveloped];
    const { token } = parent === AgentService ? agent : admin;
    const headers = { authorization: `Bearer ${token}`, "content-type": `application/${type}` };
    const answer = await fetch(`${admin.address}/${parent.typeName}/${name}`, { method: "POST", headers, body });
    expect(await answer.text(), name).toContain(`"invalid_argument","message":"the request is not this method's`);
  }
});

test("a program that nests too deep is refused", async () => {
  const { submit } = await startLoneController();
  const wire = builtinProgram("builtin:wire");
  const deepJson = packProgram({ ...wire, deviceConfig: Buffer.from(`{"actions":${DEEP}}`) });
  const deepProtobuf = Buffer.concat([packProgram(wire), Buffer.alloc(100_000, 0x7b)]);
  for (const program of [deepJson, deepProtobuf]) {
    const applying = submit([nf("a", { p4File: `a.json@${digestOf(program)}` })], { programs: [program] });
    await expect(applying).rejects.toMatchObject({ code: "invalid_argument", path: ["0", "spec", "p4File"] });
  }
});

test("a request has no more values, and a resource no more bytes, than a file may", async () => {
  const { client } = await startLoneController();
  const half = `[${"0,".repeat(MAX_JSON_VALUES / 2)}0]`;
  await expect(client.apply({ resources: [half, half] })).rejects.toThrow(/at most 4000000 JSON values/);
  await expect(client.apply({ resources: [" ".repeat(MAX_TEXT_BYTES + 1)] })).rejects.toThrow(/over 64 MB/);
});

test("the API draws the line of depth exactly where a file does", () => {
  const passes = (check) => {
    try {
      check();
      return true;
    } catch {
      return false;
    }
  };
  const texts = [0, 1, 2].flatMap((more) => ["", "1", '"]["'].map((inner) => nested(MAX_DEPTH + more, inner)));
  const inFiles = texts.map((text) => passes(() => readJson(new SourceMap(text, "file"))));
  expect(texts.map((text) => passes(() => checkJsonLimits(text)))).toEqual(inFiles);
  expect(new Set(inFiles).size).toBe(2);
});

test("values are counted right, whatever their strings hold", () => {
  const count = (value) =>
    Object.values(typeof value === "object" ? (value ?? []) : []).reduce((sum, each) => sum + count(each), 1);
  const property = fc.property(fc.jsonValue(), fc.nat(2), (value, indent) => {
    expect(checkJsonLimits(JSON.stringify(value, undefined, indent))).toBe(count(value));
  });
  fc.assert(property, { numRuns: 300, seed: 1 });
});
