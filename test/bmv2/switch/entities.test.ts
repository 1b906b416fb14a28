import { beforeEach, expect, test } from "vitest";
import { toHex } from "../../../p4/bytes.ts";
import { findObject, idOf } from "../../../p4/p4info/lookup.ts";
import { Update_Type as Change } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { onEachSwitch } from "./each-switch.ts";
import { bytes, testProgram } from "./rig.ts";

const { INSERT, MODIFY, DELETE } = Change;
const program = testProgram("matching");
const id = (kind: string, name: string, { p4info } = program): number => idOf(findObject(p4info[kind], name, kind));

const field = (fieldId, kind, parts) => {
  const value = Object.entries(parts).map(([name, part]) => [name, typeof part === "string" ? bytes(part) : part]);
  return { fieldId, fieldMatchType: { case: kind, value: Object.fromEntries(value) } };
};
const exact = (fieldId, value) => field(fieldId, "exact", { value });
const call = (name, ...args) => ({
  actionId: id("actions", name),
  params: args.map((value, at) => ({ paramId: at + 1, value: bytes(value) })),
});
const does = (kind, value) => ({ action: { type: { case: kind, value } } });
const entity = (kind, value) => ({ entity: { case: kind, value } });
const entry = (table, match, rest = {}) =>
  entity("tableEntry", { tableId: id("tables", table), match, ...does("action", call("answer", "01")), ...rest });
const exacts = (small, rest = {}) => entry("exacts", [exact(1, small), exact(2, "01")], rest);
const pattern = (match, priority = 1) => entry("patterns", match, { priority });
const fallback = (table, rest = {}) => entry(table, [], { isDefaultAction: true, ...rest });
const member = (memberId, verdict = "01") =>
  entity("actionProfileMember", {
    actionProfileId: id("actionProfiles", "selector"),
    memberId,
    action: call("answer", verdict),
  });
const group = (groupId, members) =>
  entity("actionProfileGroup", { actionProfileId: id("actionProfiles", "selector"), groupId, members });
const selected = (kind, value) => entry("selected", [exact(1, "01")], does(kind, value));
const replication = (kind, value) => entity("packetReplicationEngineEntry", { type: { case: kind, value } });
const onPort = (value) => ({ portKind: { case: "egressPort", value }, instance: 1 });
const multicast = (multicastGroupId, replicas = []) =>
  replication("multicastGroupEntry", { multicastGroupId, replicas });
const session = (sessionId, rest = {}) => replication("cloneSessionEntry", { sessionId, ...rest });

/** An entry's match, priority and arguments, in hex. */
function shown({ match, priority, action }): string {
  const parts = ({ $typeName, ...rest }) => Object.values(rest).map((part) => (part.length ? toHex(part) : part));
  const fields = match.map(({ fieldId, fieldMatchType }) => `${fieldId}=${parts(fieldMatchType.value).join("/")}`);
  return [...fields, `@${priority}`, ...(action?.type.value?.params ?? []).map(({ value }) => toHex(value))].join(" ");
}

onEachSwitch((rig) => {
  beforeEach(() => rig.load(program));
  const readTable = async (table, rest = {}) => {
    const found = await rig.read("tableEntry", { tableId: id("tables", table), ...rest });
    return typeof found === "string" ? found : found.map(shown);
  };
  /** Writes each update alone and in turn, and compares the codes all at once. */
  const expectCodes = async (cases) => {
    const outcomes = [];
    for (const [what, change, written] of cases) outcomes.push(`${what}: ${await rig.write(change, [written])}`);
    expect(outcomes).toEqual(cases.map(([what, , , code]) => `${what}: ${code}`));
  };

  test("applies the good updates of a batch, and gives each update its own verdict", async () => {
    const batch = ["01", "01", "02", "03", "04", "05"].map((small) => exacts(small));
    expect(await rig.write(INSERT, batch)).toEqual(["OK", "ALREADY_EXISTS", "OK", "OK", "OK", "UNKNOWN"]);
    expect(await readTable("exacts")).toHaveLength(4);
    const verdicts = await rig.write(DELETE, Array(500).fill(exacts("09")));
    expect(verdicts).toEqual(Array(500).fill("NOT_FOUND"));
  });

  test("refuses each kind of bad table entry with BMv2's code", async () => {
    const bad = "INVALID_ARGUMENT";
    const prefix = (value, prefixLen) => entry("prefixes", [field(1, "lpm", { value, prefixLen }), exact(2, "00")]);
    await expectCodes([
      ["too wide", INSERT, exacts("1000"), bad],
      ["missing field", INSERT, entry("exacts", [exact(1, "01")]), bad],
      ["unknown field", INSERT, pattern([exact(9, "01")]), bad],
      ["wrong kind", INSERT, pattern([exact(1, "01")]), bad],
      ["needless priority", INSERT, exacts("01", { priority: 1 }), bad],
      ["no priority", INSERT, pattern([], 0), bad],
      ["zero mask", INSERT, pattern([field(1, "ternary", { value: "00", mask: "00" })]), bad],
      ["outside mask", INSERT, pattern([field(1, "ternary", { value: "03", mask: "01" })]), bad],
      ["backward range", INSERT, pattern([field(2, "range", { low: "05", high: "04" })]), bad],
      ["range that looks full", INSERT, pattern([field(2, "range", { low: "00", high: "ff" })]), bad],
      ["empty prefix", INSERT, prefix("00", 0), bad],
      ["past prefix", INSERT, prefix("01", 127), bad],
      ["no action", INSERT, exacts("01", { action: undefined }), bad],
      ["foreign action", INSERT, exacts("01", does("action", call("police"))), bad],
      ["no argument", INSERT, exacts("01", does("action", call("answer"))), bad],
      ["wide argument", INSERT, exacts("01", does("action", call("answer", "0100"))), bad],
      ["default only", INSERT, exacts("01", does("action", call("NoAction"))), "PERMISSION_DENIED"],
      ["table only", MODIFY, fallback("exacts", does("action", call("stop"))), "PERMISSION_DENIED"],
      ["const default", MODIFY, fallback("patterns"), "PERMISSION_DENIED"],
      ["inserted default", INSERT, fallback("exacts"), bad],
      ["indirect default", MODIFY, fallback("profiled"), bad],
      ["const table", INSERT, entry("fixed", [], { priority: 1 }), "UNKNOWN"],
      ["no such meter", INSERT, exacts("01", { meterConfig: {} }), bad],
      ["absent", MODIFY, exacts("01"), "NOT_FOUND"],
      ["unknown table", INSERT, exacts("01", { tableId: 0x02000001 }), bad],
      ["register", MODIFY, entity("registerEntry", {}), "UNIMPLEMENTED"],
    ]);
  });

  test("reads entries back in their shortest form, without what matches anything", async () => {
    const ternary = field(1, "ternary", { value: "0001", mask: "000f" });
    const range = field(2, "range", { low: "0000", high: "00ff" });
    await rig.write(INSERT, [pattern([ternary, range, field(3, "optional", { value: "00" })], 7), pattern([])]);
    expect(await readTable("patterns")).toEqual(["1=01/0f 2=00/ff 3=00 @7 01", "2=00/0fff @1 01"]);
    expect(await readTable("fixed")).toEqual([
      "1=12/ff @2147483646 01",
      "1=10/f0 @2147483645 02",
      "1=80/80 @2147483644",
    ]);
    expect(await rig.read("tableEntry")).toHaveLength(5);
  });

  test("modifies, finds and deletes an entry by its key, padded or not", async () => {
    await rig.write(INSERT, [exacts("01", { counterData: { packetCount: 3n } }), exacts("02")]);
    await rig.write(MODIFY, [exacts("0001", { ...does("action", call("answer", "09")), metadata: bytes("beef") })]);
    const { value: key } = exacts("01").entity;
    const [found] = await rig.read("tableEntry", { ...key, counterData: {} });
    expect([shown(found), toHex(found.metadata), found.counterData.packetCount]).toEqual([
      "1=01 2=01 @0 09",
      "beef",
      3n,
    ]);
    expect(await rig.write(DELETE, [exacts("01")])).toBe("OK");
    expect(await readTable("exacts")).toEqual(["1=02 2=01 @0 01"]);
    expect(await rig.read("tableEntry", key)).toEqual([]);
  });

  test("sets a default entry, and resets it when given no action", async () => {
    await rig.write(MODIFY, [fallback("prefixes")]);
    expect(await readTable("prefixes", { isDefaultAction: true })).toEqual(["@0 01"]);
    await rig.write(MODIFY, [fallback("prefixes", { action: undefined })]);
    expect(await readTable("prefixes", { isDefaultAction: true })).toEqual(["@0 dd"]);
    expect(await readTable("prefixes")).toEqual([]);
  });

  test("keeps a direct meter when its entry is modified, and clears it when it is given no rates", async () => {
    const policed = (rest) => entry("policed", [exact(1, "01")], { ...does("action", call("police")), ...rest });
    const rates = async () => (await rig.read("directMeterEntry", { tableEntry: policed().entity.value }))[0].config;
    await rig.write(INSERT, [policed({ meterConfig: { cir: 1000n, cburst: 5n, pir: 2000n, pburst: 6n } })]);
    expect(await rates()).toMatchObject({ cir: 1000n, cburst: 5n, pir: 2000n, pburst: 6n });
    await rig.write(MODIFY, [policed()]);
    expect(await rates()).toMatchObject({ cir: 1000n });
    await rig.write(MODIFY, [entity("directMeterEntry", { tableEntry: policed().entity.value })]);
    expect(await rates()).toBeUndefined();
  });

  test("guards the members and groups of a selector", async () => {
    const oneShot = { actionProfileActions: [{ action: call("answer", "01"), weight: 1 }] };
    await expectCodes([
      ["member", INSERT, member(1), "OK"],
      ["member again", INSERT, member(1), "ALREADY_EXISTS"],
      ["group", INSERT, group(1, [{ memberId: 1, weight: 2 }]), "OK"],
      ["no weight", MODIFY, group(1, [{ memberId: 1 }]), "INVALID_ARGUMENT"],
      ["unknown member", MODIFY, group(1, [{ memberId: 2, weight: 1 }]), "NOT_FOUND"],
      ["unknown group", INSERT, selected("actionProfileGroupId", 2), "INVALID_ARGUMENT"],
      ["plain action", INSERT, selected("action", call("answer", "01")), "INVALID_ARGUMENT"],
      ["mixed styles", INSERT, selected("actionProfileActionSet", oneShot), "INVALID_ARGUMENT"],
      ["entry", INSERT, selected("actionProfileGroupId", 1), "OK"],
      ["changed member", MODIFY, member(1, "44"), "OK"],
      ["member in use", DELETE, member(1), "UNKNOWN"],
      ["group in use", DELETE, group(1), "UNKNOWN"],
    ]);
    expect((await rig.exchange(1, `05 00 1000 ${"00".repeat(16)}`))[0]).toMatch(/^1: 0744/);
    expect(await rig.read("actionProfileGroup")).toMatchObject([{ groupId: 1, members: [{ memberId: 1, weight: 2 }] }]);
  });

  test("reads a one-shot action set back as it was written", async () => {
    const actionProfileActions = [1, 2].map((weight) => ({ action: call("answer", `0${weight}`), weight }));
    expect(await rig.write(INSERT, [selected("actionProfileActionSet", { actionProfileActions })])).toBe("OK");
    const [{ action }] = await rig.read("tableEntry", { tableId: id("tables", "selected") });
    expect(action.type.value.actionProfileActions.map(({ weight }) => weight)).toEqual([1, 2]);
  });

  test("guards multicast groups and clone sessions", async () => {
    await expectCodes([
      ["group 0", INSERT, multicast(0), "INVALID_ARGUMENT"],
      ["group too high", INSERT, multicast(32768), "OUT_OF_RANGE"],
      ["same replica twice", INSERT, multicast(1, [onPort(1), onPort(1)]), "INVALID_ARGUMENT"],
      ["absent group", DELETE, multicast(1), "NOT_FOUND"],
      ["group", INSERT, multicast(1, [onPort(1)]), "OK"],
      ["group again", INSERT, multicast(1), "ALREADY_EXISTS"],
      ["changed group", MODIFY, multicast(1, [onPort(2)]), "OK"],
      ["session too high", INSERT, session(32768), "INVALID_ARGUMENT"],
      ["class of service", INSERT, session(1, { classOfService: 1 }), "UNIMPLEMENTED"],
      ["truncation", INSERT, session(2, { packetLengthBytes: 64 }), "UNKNOWN"],
      ["session", INSERT, session(3, { replicas: [onPort(3)] }), "OK"],
    ]);
    const all = (written) => rig.read("packetReplicationEngineEntry", written.entity.value);
    expect(await all(multicast(0))).toMatchObject([multicast(1, [onPort(2)]).entity.value]);
    expect(await all(session(0))).toMatchObject([session(3, { replicas: [onPort(3)] }).entity.value]);
  });

  test("guards the cells of counters and meters", async () => {
    const stateful = testProgram("stateful");
    await rig.load(stateful);
    const counter = (index) =>
      entity("counterEntry", { counterId: id("counters", "seen", stateful), index, data: { byteCount: 7n } });
    const meter = (config) => entity("meterEntry", { meterId: id("meters", "limits", stateful), index: {}, config });
    await expectCodes([
      ["counter", MODIFY, counter({ index: 5n }), "OK"],
      ["inserted counter", INSERT, counter({}), "INVALID_ARGUMENT"],
      ["no index", MODIFY, counter(undefined), "UNIMPLEMENTED"],
      ["negative index", MODIFY, counter({ index: -1n }), "INVALID_ARGUMENT"],
      ["past the end", MODIFY, counter({ index: 6n }), "UNKNOWN"],
      ["cir over pir", MODIFY, meter({ cir: 2000n, cburst: 1n, pir: 1000n, pburst: 1n }), "UNKNOWN"],
    ]);
    expect((await rig.read("counterEntry")).map(({ data }) => data.byteCount)).toEqual([0n, 0n, 0n, 0n, 0n, 7n]);
    expect(await rig.read("registerEntry")).toBe("UNIMPLEMENTED");
  });
});
