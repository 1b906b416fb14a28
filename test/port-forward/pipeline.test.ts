import { clone, create, toBinary } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { isSameProgram } from "../../cli/port-forward/same-program.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { P4DeviceConfigSchema } from "../../proto/gen/p4/tmp/p4config_pb.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  Update_Type as Change,
  GetForwardingPipelineConfigRequest_ResponseType as Parts,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { testProgram } from "../bmv2/switch/rig.ts";
import { onEverySwitch } from "../support/live-fleet.ts";
import { config, deployment, manifest } from "../support/manifests.ts";
import { idIn, prefixEntry } from "./entities.ts";
import { expectPacketIo, groupsOf, insertGroups, SPEC, STATEFUL, startSubject, subject } from "./rig.ts";

const MATCHING = testProgram("matching");
const edited = (program, edit) => ({ ...program, deviceConfig: Buffer.from(edit(String(program.deviceConfig))) });

/** As p4c would have compiled it from another file, with more lines at its top. */
const ELSEWHERE = edited(STATEFUL, (json) =>
  json
    .replace(/stateful(\d+)/g, (_, line) => `moved${Number(line) + 3}`)
    .replace(/"program":"[^"]*"/, '"program":"/elsewhere/moved.p4i"')
    .replaceAll('{"op":"assign",', '{"op":"assign","source_info":{"filename":"moved.p4","line":7},'),
);

const configOf = async (client, responseType = Parts.ALL) =>
  (await client.call("getForwardingPipelineConfig", { responseType })).response.config;
const cookieOf = async (client) => (await configOf(client, Parts.COOKIE_ONLY)).cookie?.cookie;
const prefixes = (from, count) => Array.from({ length: count }, (_, at) => prefixEntry(MATCHING, from + at));
const readPrefixes = (client) => client.read("tableEntry", { tableId: idIn(MATCHING, "tables", "prefixes") });

async function refusalOf(client, { p4info, deviceConfig: p4DeviceConfig }, action = Action.VERIFY_AND_COMMIT) {
  const request = { electionId: { low: 1n }, action, config: { p4info, p4DeviceConfig } };
  const { code, error } = await client.call("setForwardingPipelineConfig", request);
  return `${code}: ${error?.details}`;
}

test("programs are the same if only their source locations differ", () => {
  const resized = clone(P4InfoSchema, STATEFUL.p4info);
  resized.registers[0].size++;
  expect(ELSEWHERE.deviceConfig).not.toEqual(STATEFUL.deviceConfig);
  const others = [
    ELSEWHERE,
    { ...STATEFUL, deviceConfig: Buffer.alloc(0) },
    edited(STATEFUL, (json) => json.replace('"0x01fe"', '"0x01fd"')),
    edited(STATEFUL, (json) => json.slice(0, -10)),
    { ...STATEFUL, p4info: resized },
  ];
  expect(others.map((other) => isSameProgram(STATEFUL, other))).toEqual([true, true, false, false, false]);
});

onEverySwitch("a pipeline push", (kind) => {
  test("of the NF's own program clears its state, keeps its config, and changes no resource", async () => {
    const fleet = await startSubject(kind);
    await fleet.apply(
      config("groups", { multicastGroups: [{ id: 9, replicas: [1] }] }),
      subject({ configRef: "groups" }),
    );
    const { metadata } = await fleet.get("NetworkFunction", "subject");
    const client = await (await fleet.forward()).primary();
    expect(await configOf(client)).toMatchObject({ p4info: STATEFUL.p4info, p4DeviceConfig: STATEFUL.deviceConfig });
    expect([await cookieOf(client), await insertGroups(client, [1])]).toEqual([undefined, "OK"]);

    expect(await client.push(ELSEWHERE, Action.VERIFY, 4n)).toBe("OK");
    expect([await cookieOf(client), await groupsOf(client)]).toEqual([undefined, [1, 9]]);
    expect(await client.push(ELSEWHERE, Action.RECONCILE_AND_COMMIT, 5n)).toBe("OK");
    expect([await cookieOf(client), await groupsOf(client)]).toEqual([5n, [1, 9]]);
    const wrapper = create(P4DeviceConfigSchema, { reassign: true, deviceData: ELSEWHERE.deviceConfig });
    const wrapped = { ...ELSEWHERE, deviceConfig: toBinary(P4DeviceConfigSchema, wrapper) };
    expect(await client.push(wrapped, Action.VERIFY_AND_COMMIT, 6n)).toBe("OK");
    expect([await cookieOf(client), await groupsOf(client)]).toEqual([6n, [9]]);

    await expectPacketIo(fleet, client.stream);
    expect((await fleet.get("NetworkFunction", "subject")).metadata.generation).toBe(metadata.generation);
  });

  test("of another program updates the NF, which takes writes as soon as it returns", async () => {
    const fleet = await startSubject(kind);
    const client = await (await fleet.forward()).primary();
    expect(await insertGroups(client, [1])).toBe("OK");
    expect(await client.push(MATCHING, Action.VERIFY_AND_COMMIT, 7n)).toBe("OK");
    expect([await cookieOf(client), await groupsOf(client)]).toEqual([7n, []]);
    expect((await fleet.get("NetworkFunction", "subject")).spec).toMatchObject({
      ...SPEC,
      p4File: expect.stringMatching(/^pushed@/),
    });

    // A batch of several slices has its verdicts in the right places.
    expect(await client.write(Change.INSERT, prefixes(5000, 2100))).toBe("OK");
    const batch = prefixes(0, 1001).with(3, prefixEntry(MATCHING, 0)).with(1000, prefixEntry(MATCHING, 5000));
    const verdicts = await client.write(Change.INSERT, batch);
    expect(verdicts.flatMap((code, at) => (code === "OK" ? [] : `${at} ${code}`))).toEqual([
      "3 ALREADY_EXISTS",
      "1000 ALREADY_EXISTS",
    ]);
    expect(await readPrefixes(client)).toHaveLength(2100 + 999);

    expect(await client.push(STATEFUL)).toBe("OK");
    await expectPacketIo(fleet, client.stream);
  });
});

test("between SAVE and COMMIT the NF runs on, and reads and writes go to the saved pipeline", async () => {
  const fleet = await startSubject();
  const client = await (await fleet.forward()).primary();
  expect(await client.push({}, Action.COMMIT)).toBe("NOT_FOUND");
  expect(await client.push(MATCHING, Action.VERIFY_AND_SAVE, 8n)).toBe("OK");
  expect(await client.write(Change.INSERT, [...prefixes(0, 2), ...prefixes(1, 1)])).toEqual([
    "OK",
    "OK",
    "ALREADY_EXISTS",
  ]);
  expect(await client.write(Change.INSERT, prefixes(2, 1), { electionId: { low: 2n } })).toBe("PERMISSION_DENIED");
  expect([await cookieOf(client), (await readPrefixes(client)).length]).toEqual([8n, 2]);
  await expectPacketIo(fleet, client.stream);

  expect(await client.push(MATCHING, Action.COMMIT)).toBe("INVALID_ARGUMENT");
  expect(await client.push({}, Action.COMMIT)).toBe("OK");
  const other = (await fleet.forward()).client();
  expect([await cookieOf(other), (await readPrefixes(other)).length]).toEqual([8n, 2]);
  expect(await client.push({}, Action.COMMIT)).toBe("NOT_FOUND");
});

test("a program that is bad, over quota or fits nowhere is refused with its reason, and changes nothing", async () => {
  const fleet = await startSubject();
  const client = await (await fleet.forward()).primary();
  await insertGroups(client, [1]);
  const dangling = edited(MATCHING, (json) => json.replaceAll('["query","verdict"]', '["query","absent"]'));
  for (const action of [Action.VERIFY, Action.VERIFY_AND_SAVE, Action.VERIFY_AND_COMMIT])
    expect(await refusalOf(client, dangling, action)).toMatch(/^INVALID_ARGUMENT: .*absent/);
  expect(await refusalOf(client, {})).toMatch(/^INVALID_ARGUMENT: the push has no P4Info/);
  expect(await refusalOf(client, { p4info: MATCHING.p4info })).toMatch(/^INVALID_ARGUMENT: .*needs a device config/);
  expect(await refusalOf(client, STATEFUL, Action.UNSPECIFIED)).toMatch(/^INVALID_ARGUMENT: .*no action/);
  const opaque = { ...MATCHING, deviceConfig: Buffer.of(0, 1, 2) };
  expect(await refusalOf(client, opaque)).toMatch(/^RESOURCE_EXHAUSTED: with this program subject would not run/);
  await fleet.submit(manifest("ResourceQuota", "small", { hard: { tableEntries: 100 } }));
  expect(await refusalOf(client, MATCHING)).toMatch(/quota/);

  expect(await groupsOf(client)).toEqual([1]);
  expect((await fleet.get("NetworkFunction", "subject")).spec.p4File).toBe(SPEC.p4File);
});

test("a replica takes its own program again, and refuses another with the name of its Deployment", async () => {
  const fleet = await startSubject("embedded", deployment("subject", 1, SPEC));
  const client = await (await fleet.forward({ nf: "deploy/subject" })).primary();
  expect(await client.push(ELSEWHERE)).toBe("OK");
  expect(await refusalOf(client, MATCHING)).toMatch(
    /^FAILED_PRECONDITION: .*belongs to NetworkFunctionDeployment subject; change the p4File there/,
  );
});

test("a stream stays open through its own push of another program, though the NF carries no state", async () => {
  const fleet = await startSubject("embedded", subject({ carryState: false }));
  const client = await (await fleet.forward()).primary();
  expect([await client.push(MATCHING), await client.push(STATEFUL)]).toEqual(["OK", "OK"]);
  await expectPacketIo(fleet, client.stream);
});
