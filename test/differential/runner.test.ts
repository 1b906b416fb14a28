import { expect, onTestFinished, test } from "vitest";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { loadProgram } from "../../bmv2/json/validate.ts";
import { FIREWALL, testProgram, udp, WIRE } from "../agent/assignments.ts";
import { play } from "./compare.ts";
import { startDedicated } from "./dedicated.ts";
import { frameMaker } from "./frames.ts";
import { inventTrial } from "./invent.ts";
import { startLinked } from "./linked.ts";
import { createRandom } from "./random.ts";
import { rehearse } from "./rehearsal.ts";
import { readStf } from "./stf.ts";

test("frames reach the deep states of a parser", async () => {
  const next = frameMaker(loadProgram(parseBmv2Json(FIREWALL.deviceConfig)), createRandom(1));
  const packets = Array.from({ length: 400 }, () => ({ port: 1, frame: next() }));
  const seen = new Set<string>();
  await rehearse(FIREWALL, { config: {}, packets }, (_, fields) => {
    for (const header of fields().keys()) seen.add(header);
  });
  expect([...seen]).toEqual(expect.arrayContaining(["inner_vlan", "ipv4_options", "ipv6_extension", "ports", "icmp"]));
});

test("invented entries are hit, and one seed gives one trial", async () => {
  const trial = await inventTrial(FIREWALL, 100, createRandom(1));
  expect((await rehearse(FIREWALL, trial)).hits).toBeGreaterThan(10);
  expect(await inventTrial(FIREWALL, 100, createRandom(1))).toEqual(trial);
});

test("a packet that would abort BMv2 alone is left out, and counted", async () => {
  const packets = ["00 00 00 0a0b0c", "09 00 00 0a0b0c"].map((text) => ({
    port: 1,
    frame: Buffer.from(text.replaceAll(" ", ""), "hex"),
  }));
  expect(await rehearse(testProgram("risky"), { config: {}, packets })).toMatchObject({
    packets: [packets[0]],
    unsafe: 1,
  });
});

test("a changed frame, a missing one, one too many and a wrong count each show as a difference", async () => {
  const stage = await startLinked("embedded");
  onTestFinished(stage.stop);
  const script = await rehearse(WIRE, { config: {}, packets: [{ port: 1, frame: udp(80) }] });
  const [[output]] = script.outputs;
  const patienceMs = 20;
  expect(await play(stage, WIRE, script, 20_000)).toBeUndefined();
  for (const wanted of [[`${output}00`], [output, output]]) {
    expect(await play(stage, WIRE, { ...script, outputs: [wanted] }, patienceMs)).toMatch(/^packet 0/);
  }
  expect(await play(stage, WIRE, { ...script, outputs: [[]] }, patienceMs)).toContain("1 dropped as noRule");
  expect(await play(stage, WIRE, { ...script, counts: [] }, patienceMs)).toMatch(/^counters/);
});

test("a wrong register, and a held packet's missing frame, each show as a difference", async () => {
  const stage = await startDedicated("embedded");
  onTestFinished(stage.stop);
  const program = testProgram("tangled");
  const script = await rehearse(program, { config: {}, packets: [{ port: 1, frame: Buffer.alloc(20) }] });
  const [pushes, patienceMs] = [true, 200];
  expect(script.cells).toContain("TestIngress.arrivals[0] = 1");
  expect(await play(stage, program, script, 20_000, { pushes })).toBeUndefined();
  expect(await play(stage, program, { ...script, cells: script.cells.slice(1) }, patienceMs)).toMatch(/^registers/);
  const outputs = [[...script.outputs[0], ...script.outputs[0]]];
  expect(await play(stage, program, { ...script, outputs }, patienceMs, { pushes })).toMatch(/^held packets 0 to 0/);
});

test("an STF test gives its packets, entries, groups and sessions", () => {
  const text = `
    add acl 5 dstAddr:0x0a00**** deny()   # a comment
    mc_mgrp_create 7
    mc_node_create 40 1 2
    mc_node_associate 7 0
    mirroring_add 3 4
    packet 1 00ff 10
    expect 2 00**`;
  const replicas = [1, 2].map((port) => ({ port, instance: 40 }));
  const entry = {
    match: { dstAddr: ["0x0a000000", "0xffff0000"] },
    priority: 6,
    action: { name: "deny", parameters: {} },
  };
  expect(readStf(text, FIREWALL.p4info)).toEqual({
    packets: [{ port: 1, frame: Buffer.from([0, 0xff, 0x10]) }],
    config: {
      tables: { "FirewallIngress.acl": { entries: [entry] } },
      multicastGroups: [{ id: 7, replicas }],
      cloneSessions: [{ id: 3, replicas: [4] }],
    },
  });
  expect(() => readStf("register_write r 0 1", FIREWALL.p4info)).toThrow("register_write is not understood");
});
