import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { fromBytes } from "../../p4/bytes.ts";
import { entity, group, insert, modify, remove, session, wordsOf } from "../support/client-entities.ts";
import { hex, resident } from "./assignments.ts";
import { asText, COPYING, MATCHING, STATEFUL, startClientRig, TARGETS } from "./client-rig.ts";

const { id, call, entry } = wordsOf(MATCHING);
const answering = (verdict: number) => ({ name: "answer", parameters: { verdict } });
const exactly = (small: number, verdict = 1) => ({ match: { small, valid: 1 }, action: answering(verdict) });
const exact = (small: number, verdict = 1, fields = {}) => entry("exacts", exactly(small, verdict), fields);
const table = (name: string, fields = {}) => entity("tableEntry", { tableId: id(name), ...fields });
const plain = (verdict: number) => ({ type: { case: "action", value: call("answer", verdict) } });
const byDefault = (name: string, action?: object) => table(name, { isDefaultAction: true, action });
const selected = (nibble: number, kind: string, value: unknown) =>
  entry("selected", { match: { nibble }, action: "NoAction" }, { action: { type: { case: kind, value } } });
const member = (memberId: number, verdict = memberId) =>
  entity("actionProfileMember", { actionProfileId: id("selector"), memberId, action: call("answer", verdict) });
const members = (groupId: number, ids: number[], more = {}) =>
  entity("actionProfileGroup", {
    actionProfileId: id("selector"),
    groupId,
    members: ids.map((memberId) => ({ memberId, weight: 2, ...more })),
  });
const RATES = { cir: 100n, cburst: 10n, pir: 200n, pburst: 20n };

describe.each(TARGETS)("an NF's own entities on a %s target, on %s", (mode, kind) => {
  const start = (program, config?, ports?) => startClientRig(kind, mode, resident("nf", 1, program, config, ports));

  test("entries and defaults act on packets, read back as written, and leave the config's alone", async () => {
    const rig = await start(MATCHING, { tables: { exacts: { entries: [exactly(9, 99)] } } });
    const noted = { metadata: hex("c0ffee"), controllerMetadata: 7n };
    expect(
      await rig.write(
        insert([exact(1, 11, noted), exact(1), exact(9), exact(2), exact(3), exact(4)]),
        modify([exact(2, 22), exact(5), exact(9)]),
        remove([exact(3), exact(3), exact(9)]),
        insert(exact(4, 44)),
        modify(byDefault("prefixes", plain(5))),
      ),
    ).toEqual([
      ...["OK", "ALREADY_EXISTS", "PERMISSION_DENIED", "OK", "OK", "RESOURCE_EXHAUSTED"],
      ...["OK", "NOT_FOUND", "PERMISSION_DENIED", "OK", "NOT_FOUND", "PERMISSION_DENIED", "OK", "OK"],
    ]);
    const verdicts = [];
    for (const small of [1, 2, 3, 4, 9]) verdicts.push(await rig.verdict("exacts", { small }));
    expect([...verdicts, await rig.verdict("prefixes")]).toEqual([11, 22, 0, 44, 99, 5]);

    const all = [exact(1, 11, noted), exact(2, 22), exact(4, 44), exact(9, 99)];
    expect(asText(await rig.read(table("exacts")))).toEqual(asText(all));
    expect(asText(await rig.read(table("exacts", { metadata: noted.metadata })))).toEqual(asText(all.slice(0, 1)));
    expect(asText(await rig.read(exact(2), exact(3)))).toEqual(asText([exact(2, 22)]));
    // The program's three const entries are there too, and nothing of the fabric's.
    expect(await rig.read(entity("tableEntry"))).toHaveLength(all.length + 3);

    const counted = entity("directCounterEntry", {
      tableEntry: exact(9).entity.value,
      data: { packetCount: 5n, byteCount: 500n },
    });
    expect(await rig.write(modify(counted))).toEqual(["OK"]);
    await rig.verdict("exacts", { small: 9 });
    const counters = await rig.read(entity("directCounterEntry", { tableEntry: {} }));
    expect(counters.map(({ entity }) => entity.value.data.byteCount).sort()).toEqual([560n, 60n, 60n, 60n]);

    await rig.restart();
    expect(asText(await rig.read(table("exacts")))).toEqual(asText(all));
    expect(await rig.write(modify(byDefault("prefixes")))).toEqual(["OK"]);
    expect(await rig.verdict("prefixes")).toBe(0xdd);
    expect(asText(await rig.read(byDefault("prefixes")))).toEqual(asText([byDefault("prefixes", plain(0xdd))]));
    expect(rig.drift()).toEqual([]);
  });

  test("a malformed update gets the specification's code, and never reaches the switch", async () => {
    const rig = await start(MATCHING);
    const pattern = (fields: object) =>
      entry("patterns", { match: { small: "1..2" }, priority: 1, action: "NoAction" }, fields);
    const range = (low: string, high: string) => ({
      match: [{ fieldId: 2, fieldMatchType: { case: "range", value: { low: hex(low), high: hex(high) } } }],
    });
    const acting = (value: object) => exact(1, 1, { action: { type: { case: "action", value } } });
    const policed = (meterConfig: object) =>
      entry("policed", { match: { nibble: 1 }, action: "police" }, { meterConfig });
    const cases = {
      INVALID_ARGUMENT: [
        ...insert([
          pattern({ priority: -1 }),
          pattern({ priority: 0 }),
          pattern(range("02", "01")),
          pattern(range("00", "0fff")),
        ]),
        ...insert([exact(1, 1, { tableId: 0x02020001 }), exact(1, 1, { match: [] }), exact(1, 1, { isConst: true })]),
        ...insert([
          acting(call("answer")),
          acting(call("answer", 1, 2)),
          acting(call("police")),
          exact(1, 1, { action: undefined }),
        ]),
        ...insert([
          exact(1, 1, { idleTimeoutNs: 1n }),
          exact(1, 1, { meterConfig: RATES }),
          policed({ ...RATES, cir: 201n }),
        ]),
        ...insert([policed({ ...RATES, cburst: -1n }), byDefault("prefixes", plain(1)), member(0), members(1, [1, 1])]),
        ...insert([members(1, [1], { weight: 0 }), group(0), group(1, [1, 1]), entity("packetReplicationEngineEntry")]),
        ...insert([entity(undefined), selected(1, "action", call("answer", 1))]),
        ...modify([
          byDefault("selected", plain(1)),
          entity("counterEntry", { counterId: 1 }),
          entity("directMeterEntry"),
        ]),
        { ...insert(exact(1))[0], type: 0 },
        { type: 1 },
      ],
      OUT_OF_RANGE: insert([
        acting(call("answer", 256)),
        pattern(range("01", "1000")),
        group(32768),
        group(1, [512]),
        group(1, [1], 65536),
      ]),
      PERMISSION_DENIED: [
        ...insert([table("fixed"), acting(call("NoAction"))]),
        ...modify(byDefault("patterns", plain(1))),
      ],
      NOT_FOUND: [
        ...insert([selected(1, "actionProfileGroupId", 1), members(1, [1]), entity("digestEntry", { digestId: 1 })]),
        ...modify(entity("directCounterEntry", { tableEntry: exact(1).entity.value, data: {} })),
      ],
      RESOURCE_EXHAUSTED: insert([
        exact(1, 1, { metadata: Buffer.alloc(1025) }),
        members(1, [1], { weight: 2 ** 31 - 1 }),
      ]),
      UNIMPLEMENTED: insert([
        entity("valueSetEntry"),
        entity("externEntry"),
        session(1, [1], { packetLengthBytes: 64 }),
      ]),
    };
    const before = rig.relay.count("Write");
    for (const [code, updates] of Object.entries(cases))
      expect(await rig.write(updates)).toEqual(updates.map(() => code));
    expect(rig.relay.count("Write")).toBe(before);
    await expect(rig.read(entity("tableEntry", { tableId: 0x02000001 }))).rejects.toMatchObject({
      code: status.INVALID_ARGUMENT,
    });
    await expect(rig.read(group(1))).rejects.toMatchObject({ code: status.NOT_FOUND });

    // BMv2 takes these bounds for the whole range.
    expect(await rig.write(insert(pattern(range("00", "ff"))))).toEqual(["OK"]);
    await rig.restart();
    expect(asText(await rig.read(table("patterns")))).toEqual(asText([pattern(range("00", "ff"))]));
    expect(rig.drift()).toEqual([]);
  });

  test("members, groups and one-shot sets keep their references whole", async () => {
    const rig = await start(MATCHING);
    const viaGroup = selected(1, "actionProfileGroupId", 1);
    const watching = { watchKind: { case: "watchPort", value: hex("63") } };
    const oneShot = selected(2, "actionProfileActionSet", {
      actionProfileActions: [7, 7].map((verdict) => ({ action: call("answer", verdict), weight: 3, ...watching })),
    });
    expect(
      await rig.write(insert([member(1), member(2), members(1, [1], watching), members(2, []), viaGroup])),
    ).toEqual(Array(5).fill("OK"));
    expect(await rig.verdict("selected", { nibble: 1 })).toBe(1);
    expect(asText(await rig.read(entity("actionProfileGroup")))).toEqual(
      asText([members(1, [1], watching), members(2, [])]),
    );
    expect(
      await rig.write(
        remove([member(1), members(1, [])]),
        modify(members(1, [])),
        insert(selected(3, "actionProfileGroupId", 2)),
      ),
    ).toEqual(Array(4).fill("FAILED_PRECONDITION"));
    expect(await rig.write(insert(oneShot), modify(members(1, [2])), remove(member(1)))).toEqual([
      "INVALID_ARGUMENT",
      "OK",
      "OK",
    ]);
    await rig.restart();
    expect(await rig.verdict("selected", { nibble: 1 })).toBe(2);
    expect(rig.drift()).toEqual([]);

    expect(
      await rig.write(remove([viaGroup, members(1, []), members(2, []), member(2)]), insert([oneShot, member(1)])),
    ).toEqual([...Array(5).fill("OK"), "INVALID_ARGUMENT"]);
    await rig.restart();
    expect(await rig.verdict("selected", { nibble: 2 })).toBe(7);
    expect(asText(await rig.read(table("selected")))).toEqual(asText([oneShot]));
    expect(rig.drift()).toEqual([]);
  });

  test("a direct meter is set with its entry or alone, and a MODIFY without one resets it", async () => {
    const rig = await start(MATCHING);
    const policed = (meterConfig?: object) =>
      entry("policed", { match: { nibble: 1 }, action: "police" }, { meterConfig });
    const meter = (config?: object) =>
      entity("directMeterEntry", { tableEntry: { ...policed().entity.value, action: undefined }, config });
    const once = { cir: 1n, cburst: 1n, pir: 1n, pburst: 1n };
    const colours = async () => {
      const seen = new Set<number>();
      for (let packet = 0; packet < 8; packet++) seen.add(await rig.verdict("policed", { nibble: 1 }));
      return [...seen];
    };
    expect(await rig.write(insert(policed(RATES)), modify(meter(once)))).toEqual(["OK", "OK"]);
    expect(await colours()).toContain(2);
    await rig.restart();
    expect(asText(await rig.read(meter(), table("policed")))).toEqual(asText([meter(once), policed()]));
    expect(await rig.write(modify(policed()))).toEqual(["OK"]);
    expect(await colours()).toEqual([0]);
    expect(rig.drift()).toEqual([]);
  });

  test("multicast groups and clone sessions copy packets, within the NF's share", async () => {
    const rig = await start(COPYING, { multicastGroups: [{ id: 9, replicas: [1] }] }, [1, 2]);
    const copies = async (count: number) => {
      // The last frame is only forwarded, and shows that no more copies are to come.
      const frames = await rig.pass([hex(`03 01 ${"00".repeat(58)}`)], count);
      return [...frames, ...(await rig.pass([hex("00".repeat(60))]))].length - 1;
    };
    expect(await rig.write(insert([group(1, [1]), session(1, [1]), group(9, [1])]))).toEqual([
      "OK",
      "OK",
      "PERMISSION_DENIED",
    ]);
    expect(await copies(2)).toBe(2);
    expect(await rig.write(remove(session(1)), modify(group(1, [1], 5)))).toEqual(["OK", "OK"]);
    await rig.restart();
    expect(await copies(1)).toBe(1);
    expect(asText(await rig.read(group(0), session(0)))).toEqual(asText([group(1, [1], 5), group(9, [1])]));

    const share = mode === "shared" ? 64 : 512;
    const codes = await rig.write(insert(Array.from({ length: share }, (_, at) => group(100 + at, [1]))));
    expect(codes).toEqual([...Array(share - 1).fill("OK"), "RESOURCE_EXHAUSTED"]);
    expect(rig.drift()).toEqual([]);
  });

  test("registers, counters, meters and digests are written and read, and a clear puts back the config's", async () => {
    const { id } = wordsOf(STATEFUL);
    const config = {
      registers: [{ name: "narrow_sums", index: 0, value: 40 }],
      meters: [{ name: "limits", index: 5, cir: 9, cburst: 9 }],
    };
    const rig = await start(STATEFUL, config);
    const at = (index?: number) => (index === undefined ? undefined : { index: BigInt(index) });
    const register = (index?: number, value = "00") =>
      entity("registerEntry", {
        registerId: id("narrow_sums"),
        index: at(index),
        data: { data: { case: "bitstring", value: hex(value) } },
      });
    const counter = (index?: number, data?: object) =>
      entity("counterEntry", { counterId: id("seen"), index: at(index), data });
    const meter = (index?: number, config?: object) =>
      entity("meterEntry", { meterId: id("limits"), index: at(index), config });
    const digestId = STATEFUL.p4info.digests[0].preamble.id;
    const digest = entity("digestEntry", { digestId, config: { maxListSize: 1, ackTimeoutNs: 10n ** 12n } });
    const state = async () => ({
      registers: (await rig.read(register())).map(({ entity }) => Number(fromBytes(entity.value.data.data.value))),
      bytes: (await rig.read(counter())).map(({ entity }) => Number(entity.value.data.byteCount)),
      rates: (await rig.read(meter())).map(({ entity }) => Number(entity.value.config?.cir ?? 0)),
      digests: asText(await rig.read(entity("digestEntry"))),
    });
    const initial = await state();
    expect(initial).toEqual({
      registers: [40, 0, 0, 0, 0, 0],
      bytes: Array(6).fill(0),
      rates: [0, 0, 0, 0, 0, 9],
      digests: [],
    });

    expect(
      await rig.write(
        modify([register(undefined, "01"), register(2, "0100"), register(6), register(1, "1000")]),
        modify([
          counter(undefined, { packetCount: 1n, byteCount: 1n }),
          counter(6, {}),
          meter(1, RATES),
          meter(5, RATES),
        ]),
        insert([digest, digest, register(1)]),
      ),
    ).toEqual([
      "OK",
      "OK",
      "OUT_OF_RANGE",
      "OUT_OF_RANGE",
      "OK",
      "OUT_OF_RANGE",
      "OK",
      "PERMISSION_DENIED",
      "OK",
      "ALREADY_EXISTS",
      "INVALID_ARGUMENT",
    ]);
    await rig.pass([hex(`02 ${"00".repeat(8)}03 ${"00".repeat(50)}`), hex(`23 ${"00".repeat(59)}`)]);
    await rig.restart();
    expect(await state()).toEqual({
      registers: [1, 1, 259, 1, 1, 1],
      bytes: [1, 1, 1, 61, 1, 1],
      rates: [0, 100, 0, 0, 0, 9],
      digests: asText([digest]),
    });

    const [{ id: life }, pushes] = [await rig.life(), rig.relay.count("VERIFY_AND_SAVE")];
    await rig.entities().clear("nf", 77n);
    expect(await state()).toEqual(initial);
    expect([rig.drift(), rig.resets()]).toEqual([[], []]);
    await rig.restart();
    expect([await state(), await rig.life()]).toEqual([initial, { id: life, cookie: 77n }]);
    expect([rig.relay.count("VERIFY_AND_SAVE"), rig.drift()]).toEqual([pushes, []]);
  });
});
