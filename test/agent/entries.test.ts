import { clone } from "@bufbuild/protobuf";
import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { encodeEntries, packEntities, unpackEntities } from "../../p4/entries/encode.ts";
import { decodeEntry } from "../../p4/entries/table-entry.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  blob,
  chain,
  deliver,
  denying,
  FIREWALL,
  handOver,
  hex,
  resident,
  rule,
  testProgram,
  udp,
  WIRE,
} from "./assignments.ts";
import { isReady, type Rig, startRig } from "./rig.ts";

const MATCHING = testProgram("matching");
const [EXACTS, PREFIXES, PATTERNS, PROFILED, SELECTED, POLICED] = [0, 1, 2, 4, 5, 6];
const answer = (verdict: number) => ({ name: "answer", parameters: { verdict } });
const exacts = (...smalls: number[]): EntriesConfig => ({
  tables: { exacts: { entries: smalls.map((small) => ({ match: { small, valid: 1 }, action: answer(small) })) } },
});
const matcher = (config: EntriesConfig, program = MATCHING) => chain([resident("nf", 1, program, config)], 1);

/** What one of matching.p4's tables answers for nibble 1 and address 0. */
async function verdict({ pass }: Rig, table: number, small = 0): Promise<number> {
  const [{ frame }] = await pass([hex(`0${table} 00 1${small.toString(16).padStart(3, "0")} ${"00".repeat(30)}`)]);
  return frame[1];
}

const EVERYTHING: EntriesConfig = {
  tables: {
    ...exacts(7).tables,
    prefixes: {
      entries: [{ match: { address: "2001:db8::/32", nibble: 1 }, action: answer(1) }],
      defaultAction: answer(2),
    },
    patterns: {
      entries: [
        { match: { nibble: 1 }, priority: 1, action: answer(3) },
        { match: { small: "0..255" }, priority: 2, action: answer(4) },
      ],
    },
    profiled: { entries: [{ match: { nibble: 1 }, action: answer(5) }] },
    selected: { entries: [{ match: { nibble: 1 }, actions: [{ ...answer(6), weight: 2 }] }] },
    policed: { entries: [{ match: { nibble: 1 }, action: "police", meter: { cir: 1, cburst: 1 } }] },
  },
};

describe.each(availableSwitchKinds())("entries on %s", (kind) => {
  test("every kind of entry is written, needs no second write, and goes when the config drops it", async () => {
    const rig = await startRig(kind);
    const meters = [123_457, 7, 999_999].map((cir, index) => ({ name: "limits", index, cir, cburst: 10 }));
    const metered = resident("metered", 2, testProgram("stateful"), { meters });
    const plan = matcher(EVERYTHING);
    const verdicts = async () => [
      await verdict(rig, EXACTS, 7),
      await verdict(rig, PREFIXES),
      await verdict(rig, PATTERNS, 300),
      await verdict(rig, PATTERNS),
      await verdict(rig, PROFILED),
      await verdict(rig, SELECTED),
    ];
    const report = await rig.controller.assign({ ...plan, residents: [...plan.residents, metered] });
    expect(report.residents.map(({ error }) => error)).toEqual(["", ""]);
    expect(await verdicts()).toEqual([7, 2, 3, 4, 5, 6]);

    const writes = rig.relay.count("Write");
    await rig.startAgent();
    await rig.controller.until(isReady);
    expect(rig.relay.count("Write")).toBe(writes);

    await rig.controller.assign(matcher({}));
    expect(await verdicts()).toEqual([0, 0xdd, 0, 0, 0, 0]);
    expect(rig.controller.notices()).toEqual([]);
  });

  test("a default entry goes back to the program's own even if an old P4Info does not say what that is", async () => {
    const p4info = clone(P4InfoSchema, MATCHING.p4info);
    for (const table of p4info.tables) table.initialDefaultAction = undefined;
    const rig = await startRig(kind, { auditMs: 20 });
    await rig.controller.assign(matcher(EVERYTHING, { ...MATCHING, p4info }));
    await rig.controller.assign(matcher({}, { ...MATCHING, p4info }));
    expect(await verdict(rig, PREFIXES)).toBe(0xdd);
    const [writes, reads] = [rig.relay.count("Write"), rig.relay.count("Read")];
    await expect.poll(() => rig.relay.count("Read")).toBeGreaterThan(reads + 4);
    expect(rig.relay.count("Write")).toBe(writes);
  });

  test("an entry that loses its meter is no longer limited", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(matcher(EVERYTHING));
    await expect.poll(() => verdict(rig, POLICED)).toBe(2);
    await rig.controller.assign(
      matcher({ tables: { policed: { entries: [{ match: { nibble: 1 }, action: "police" }] } } }),
    );
    for (let sent = 0; sent < 5; sent++) expect(await verdict(rig, POLICED)).toBe(0);
  });

  test("an edit is one write and no push, and fetches only what changed", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(matcher(exacts(1, 2)));
    rig.relay.calls.length = rig.controller.fetched.length = 0;
    const edited = exacts(1, 2);
    edited.tables.exacts.entries[1].action = answer(9);
    await rig.controller.assign(matcher(edited));
    expect(rig.relay.calls.filter((call) => call !== "Capabilities")).toEqual(["Write"]);
    expect(rig.controller.fetched).toHaveLength(1);
    expect(await verdict(rig, EXACTS, 2)).toBe(9);
  });

  test("a full table can have all its entries replaced", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(matcher(exacts(1, 2, 3, 4)));
    expect((await rig.controller.assign(matcher(exacts(5, 6, 7, 8)))).residents[0].error).toBe("");
    expect([await verdict(rig, EXACTS, 1), await verdict(rig, EXACTS, 8)]).toEqual([0, 8]);
  });

  test("a refused entry is named, and its NF gets no traffic until it is mended, which takes no push", async () => {
    const rig = await startRig(kind);
    const plan = matcher(exacts(1, 2, 3, 4));
    plan.residents[0].entries.push(blob(packEntities(encodeEntries(MATCHING.p4info, exacts(5)))));
    const beside = [rule("beside-in", [0, 3], handOver(2, 1)), rule("beside-out", [2, 2], deliver(4))];
    const withWire = (base: typeof plan) => ({
      ...base,
      residents: [...base.residents, resident("wire", 2, WIRE)],
      rules: [...base.rules, ...beside],
    });
    const { residents } = await rig.controller.assign(withWire(plan));
    expect(residents[0].error).toMatch(
      /^switch 127\S+ refused to insert entry \{small=5, valid=1\} -> answer\(verdict=5\) of table exacts: \w/,
    );
    rig.device.inject(1, udp(80));
    rig.device.inject(3, udp(81));
    expect(await rig.take(1)).toEqual([{ port: 4, frame: udp(81) }]);
    await expect.poll(() => rig.ruleCounter("from-in")).toMatchObject({ packets: 0n, droppedPackets: 1n });

    const pushes = rig.relay.count("COMMIT");
    await rig.controller.assign(withWire(matcher(exacts(5))));
    expect(await verdict(rig, EXACTS, 5)).toBe(5);
    expect(rig.relay.count("COMMIT")).toBe(pushes);
  });

  test("a query shows entries and counters under the NF's own ids, and counters survive a relink", async () => {
    const { controller, pass, ruleCounter } = await startRig(kind);
    const residents = [resident("wall", 3, FIREWALL, denying(22)), resident("wire", 5, WIRE)];
    await controller.assign(chain(residents));
    await pass([udp(22), udp(22), udp(80)], 1);
    await controller.assign({ ...chain(residents), residents: [...residents, resident("newcomer", 1, WIRE)] });

    const [denied, fallback] = unpackEntities((await controller.ask("wall")).entities).map(
      ({ entity }) => entity.value,
    );
    expect(decodeEntry(FIREWALL.p4info, denied)).toMatchObject({
      table: "acl",
      match: { dstPort: "22" },
      action: { name: "deny" },
    });
    expect(denied.counterData).toMatchObject({ packetCount: 2n, byteCount: 120n });
    expect(decodeEntry(FIREWALL.p4info, fallback)).toMatchObject({ action: { name: "allow" } });
    expect(unpackEntities((await controller.ask("wire")).entities).map(({ entity }) => entity.value)).toMatchObject([
      {
        counterId: WIRE.p4info.counters[0].preamble.id,
        index: { index: 1n },
        data: { packetCount: 1n, byteCount: 60n },
      },
    ]);
    expect(await ruleCounter("from-in")).toMatchObject({ packets: 3n });
    expect((await controller.ask("nobody")).error).toBe("the NF is not loaded on s1");
  });
});
