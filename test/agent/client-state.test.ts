import { appendFile, mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { entity, group, insert, modify, reshaped, wordsOf } from "../support/client-entities.ts";
import { resident, WIRE } from "./assignments.ts";
import { asText, MATCHING, STATEFUL, startClientRig, TARGETS } from "./client-rig.ts";
import { isReady, isUnreachable } from "./rig.ts";

const { id, entry } = wordsOf(MATCHING);
const answering = (verdict: number) => ({ name: "answer", parameters: { verdict } });
const exactly = (small: number, verdict = small) => ({ match: { small, valid: 1 }, action: answering(verdict) });
const exact = (small: number, verdict = small) => entry("exacts", exactly(small, verdict));
const table = (name: string) => entity("tableEntry", { tableId: id(name) });
const route = entry("prefixes", { match: { address: "1/128", nibble: 0 }, action: answering(1) }).entity.value;
const routes = (from: number, count: number) =>
  Array.from({ length: count }, (_, at) => {
    const lpm = {
      case: "lpm",
      value: { value: Buffer.from(`1${(from + at).toString(16).padStart(5, "0")}`, "hex"), prefixLen: 128 },
    };
    return entity("tableEntry", {
      ...route,
      $typeName: undefined,
      match: [{ fieldId: 1, fieldMatchType: lpm }, route.match[1]],
    });
  });

const NF = resident("nf", 1, MATCHING);
const NEIGHBOUR = resident("neighbour", 2, MATCHING);

describe.each(TARGETS)("what a client wrote on a %s target, on %s", (mode, kind) => {
  test("gives way to the config, and keeps what fits a new program", async () => {
    const rig = await startClientRig(kind, mode, NF);
    const life = await rig.life();
    await rig.write(insert([exact(1), exact(2), exact(3), ...routes(0, 2)]));
    await rig.assign(resident("nf", 1, MATCHING, { tables: { exacts: { entries: [exactly(1, 100)] } } }));
    expect(await rig.verdict("exacts", { small: 1 })).toBe(100);
    await rig.assign(NF);
    await rig.restart();
    expect(asText(await rig.read(table("exacts")))).toEqual(asText([exact(2), exact(3)]));
    expect(rig.resets()).toEqual([]);

    const next = reshaped(MATCHING, { exacts: { size: 1, id: 0x02000123 }, prefixes: { name: "renamed" } });
    await rig.assign(resident("nf", 1, next));
    expect([await rig.verdict("exacts", { small: 2 }), await rig.verdict("exacts", { small: 3 })]).toEqual([2, 0]);
    expect(rig.resets()).toEqual([
      expect.stringMatching(/1 of table exacts \(.*limit of 1 entries.*\), 2 of table prefixes/),
    ]);
    await rig.restart();
    const kept = wordsOf(next).entry("exacts", exactly(2));
    expect(asText(await rig.read(entity("tableEntry", { tableId: 0x02000123 })))).toEqual(asText([kept]));
    expect([await rig.life(), rig.drift()]).toEqual([life, []]);
  });

  test("outlasts a restart of the switch, and never reaches the next holder of the slot", async () => {
    const rig = await startClientRig(kind, mode, NF);
    await rig.write(insert([exact(1), group(1, [1])]));
    const life = await rig.life();
    await rig.device.stop();
    await rig.controller.until(isUnreachable);
    await expect(rig.write(insert(exact(2)))).rejects.toMatchObject({ code: status.UNAVAILABLE });
    await rig.device.boot();
    await rig.controller.until(isReady);
    expect([await rig.verdict("exacts", { small: 1 }), await rig.life(), rig.resets()]).toEqual([1, life, []]);

    await rig.assign(resident("next", 1, MATCHING));
    expect(await rig.verdict("exacts", { small: 1 })).toBe(0);
    expect(await readdir(join(rig.options.dataDir, "written"))).toEqual([]);
    expect(await rig.entities().read("next", [table("exacts"), group(0)])).toEqual([]);
    await expect(rig.life()).rejects.toMatchObject({ code: status.UNAVAILABLE });
  });
});

describe.each(availableSwitchKinds())("what clients write beside each other, on %s", (kind) => {
  test("writes go on through a relink, and a neighbour gets its turn within one long call", async () => {
    const rig = await startClientRig(kind, "shared", NF);
    let [count, isRelinked] = [0, false];
    const relink = rig.assign(NF, NEIGHBOUR).finally(() => {
      isRelinked = true;
    });
    for (; !isRelinked; count++) expect(await rig.write(insert(routes(count, 1)))).toEqual(["OK"]);
    await relink;

    await rig.entities().life("neighbour");
    const order: string[] = [];
    await Promise.all([
      rig.write(insert(routes(count, 2000))).then(() => order.push("long")),
      rig
        .entities()
        .write("neighbour", insert([exact(1), ...routes(0, 1)]))
        .then(() => order.push("neighbour")),
    ]);
    expect(order).toEqual(["neighbour", "long"]);
    await rig.restart();
    expect(asText(await rig.read(table("prefixes"), table("exacts")))).toEqual(asText(routes(0, count + 2000)));
    expect([rig.drift(), await rig.verdict("exacts", { small: 1 })]).toEqual([[], 0]);
  });

  test("a relink drops the entities of an NF that does not carry state, and begins a new life", async () => {
    const dropping = { ...NF, discardsState: true };
    const rig = await startClientRig(kind, "shared", dropping);
    await rig.write(insert(exact(1)));
    const { id } = await rig.life();
    const heard = new Promise((resolve) => rig.entities().watch("nf", resolve));
    await rig.assign(dropping, resident("wire", 2, WIRE));
    expect(await heard).toBe((await rig.life()).id);
    expect([await rig.verdict("exacts", { small: 1 }), await rig.read(table("exacts"))]).toEqual([0, []]);
    expect((await rig.life()).id).not.toBe(id);
    expect(rig.resets()).toEqual([expect.stringContaining("carryState is false")]);
  });
});

test("a large table is read a batch at a time, between which the agent does its other work", async () => {
  const rig = await startClientRig("embedded", "shared", NF);
  await rig.write(insert(routes(0, 3000)));
  // Each unpacking of a kept entry starts with this call.
  const copies = vi.spyOn(Buffer, "from");
  onTestFinished(() => copies.mockRestore());
  let maxAtOnce = 0;
  let next = setImmediate(function count() {
    maxAtOnce = Math.max(maxAtOnce, copies.mock.calls.filter(([, encoding]) => encoding === "latin1").length);
    copies.mockClear();
    next = setImmediate(count);
  });
  onTestFinished(() => clearImmediate(next));
  expect(await rig.read(table("prefixes"))).toHaveLength(3000);
  const { entities } = await rig.controller.ask("nf", { case: "readWritten", value: true });
  expect(unpackEntities(entities)).toHaveLength(3000);
  expect(maxAtOnce).toBeGreaterThan(0);
  expect(maxAtOnce).toBeLessThan(3000);
});

describe("a client's state when things fail", () => {
  const journalOf = (rig) => join(rig.options.dataDir, "written", Buffer.from("nf").toString("hex"));

  test("lost registers begin a new life", async () => {
    const rig = await startClientRig("embedded", "shared", resident("nf", 1, STATEFUL));
    const { id } = await rig.life();
    await rig.device.stop();
    await rig.controller.until(isUnreachable);
    await rig.device.boot();
    await rig.controller.until(isReady);
    expect((await rig.life()).id).not.toBe(id);
    expect(rig.resets()).toEqual([expect.stringContaining("registers of default/nf were cleared")]);
  });

  test("a journal's torn end is dropped, and damage before it is told of", async () => {
    const rig = await startClientRig("embedded", "shared", NF);
    await rig.write(insert(exact(1)));
    const [life, whole] = [await rig.life(), await readFile(journalOf(rig))];
    await rig.write(insert(exact(2)));
    await rig.stopAgent();
    await writeFile(journalOf(rig), (await readFile(journalOf(rig))).subarray(0, -3));
    await rig.restart();
    await rig.write(insert(exact(3)));
    await rig.stopAgent();
    await appendFile(journalOf(rig), Buffer.alloc(64));
    await rig.restart();
    expect([asText(await rig.read(table("exacts"))), await rig.life()]).toEqual([asText([exact(1), exact(3)]), life]);

    await rig.stopAgent();
    await writeFile(journalOf(rig), whole.fill(0xff, 100, 101));
    await rig.restart();
    expect([await rig.read(table("exacts")), await rig.verdict("exacts", { small: 1 })]).toEqual([[], 0]);
    expect((await rig.life()).id).not.toBe(life.id);
    expect(rig.resets()).toEqual([expect.stringContaining("journal on s1 is damaged")]);

    await rig.stopAgent();
    await writeFile(journalOf(rig), "p4fleet written 2\n");
    await expect(rig.startAgent()).rejects.toThrow(/a newer p4fleet wrote/);
  });

  test("a journal grows by the change, and not without bound", async () => {
    const rig = await startClientRig("embedded", "shared", NF);
    const size = async () => (await stat(journalOf(rig))).size;
    await rig.write(insert(routes(0, 1000)));
    const first = await size();
    await rig.write(insert(exact(1)));
    expect((await size()) - first).toBeLessThan(100);
    for (let round = 0; round < 13; round++) await rig.write(modify(routes(0, 1000)));
    expect(await size()).toBeLessThan(5 * first);
    await rig.restart();
    expect([(await rig.read(table("prefixes"))).length, rig.drift()]).toEqual([1000, []]);
  });

  test("a write that cannot be stored, or whose reply is lost, is not done", async () => {
    const rig = await startClientRig("embedded", "shared", NF);
    await rig.write(insert(exact(1)));
    await rm(journalOf(rig));
    await mkdir(journalOf(rig));
    for (let attempt = 0; attempt < 2; attempt++)
      expect(await rig.write(modify(exact(1, 9)), insert(exact(2)))).toEqual(Array(2).fill("RESOURCE_EXHAUSTED"));
    const verdicts = async () => [await rig.verdict("exacts", { small: 1 }), await rig.verdict("exacts", { small: 2 })];
    expect(await verdicts()).toEqual([1, 0]);
    await rm(journalOf(rig), { recursive: true });

    let writes = 0;
    rig.relay.intercept = (call) => (call === "Write" && ++writes === 2 ? "cut" : undefined);
    const codes = await rig.write(insert([...routes(0, 500), exact(2)]));
    expect(codes).toEqual([...Array(500).fill("OK"), "UNAVAILABLE"]);
    await rig.restart();
    expect([await verdicts(), (await rig.read(table("prefixes"))).length]).toEqual([[1, 0], 500]);
  });
});
