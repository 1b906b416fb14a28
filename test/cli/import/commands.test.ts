import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { readCommands } from "../../../cli/import/commands/read-commands.ts";
import { checkEntryCount, encodeEntries } from "../../../p4/entries/encode.ts";
import { readP4Info } from "../../../p4/p4info/read.ts";
import { TableSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { compiled } from "../../input/rig.ts";
import { aclLine, importFolder, RUNTIME } from "./samples.ts";

function play(text, program = "matching") {
  const p4info = readP4Info(compiled(program).p4info);
  const played = readCommands(text, "c.txt", p4info);
  encodeEntries(p4info, played.config);
  return played;
}
const verdicts = ({ entries }) => entries.map(({ action }) => action.parameters.verdict);

test("overlapping rules keep their winner: the lowest priority, and then the earliest line", () => {
  const { patterns } = play(`table_add patterns answer 0&&&0 0->9 0&&&0 => 1 30
    table_add patterns answer 0&&&0 0->8 0&&&0 => 2 0
    table_add patterns answer 0&&&0 0->7 0&&&0 => 3 30
    table_add patterns answer 0&&&0 0->6 0&&&0 => 4 2147483647`).config.tables;
  expect(verdicts(patterns)).toEqual(["2", "1", "3", "4"]);
  expect(patterns.entries.map(({ priority }) => priority)).toEqual([4, 3, 2, 1]);
});

test("keys and parameters get their names, and bits outside a mask or a prefix are dropped", () => {
  const { config, skipped } = play(`# routes
    // and more
    table_add  TestIngress.prefixes answer 2001:db8::1/32 0b11=>0x10 # the default is below
    table_set_default prefixes TestIngress.answer 7
    table_add exacts stop 5 1 =>
    table_add patterns answer 0x1234&&&0xff00 1->2 3&&&0xff => 1 1`);
  expect(skipped).toEqual([]);
  expect(config.tables).toMatchObject({
    prefixes: {
      entries: [{ match: { address: "2001:db8::/32", nibble: "3" }, action: { parameters: { verdict: "0x10" } } }],
      defaultAction: { name: "answer", parameters: { verdict: "7" } },
    },
    exacts: { entries: [{ action: { name: "stop" } }] },
    patterns: { entries: [{ match: { address: "::1200&&&::ff00", small: "1..2", nibble: "3" } }] },
  });
});

test("later lines change and delete entries by their handles", () => {
  const { exacts } = play(`table_add exacts answer 9 1 => 9
    table_add exacts answer 1 1 => 1
    table_add exacts answer 2 1 => 2
    table_modify exacts answer 2 5
    table_delete exacts 0`).config.tables;
  expect(verdicts(exacts)).toEqual(["1", "5"]);
});

test("multicast nodes count from 0, and mirror sessions become clone sessions", () => {
  const { config } = play(`mc_mgrp_create 5
    mc_node_create 7 1 2
    mc_node_create 8 3
    mc_node_associate 5 1
    mirroring_add 100 4
    mirroring_add_mc 101 5`);
  const replicas = [{ port: 3, instance: 8 }];
  expect([config.multicastGroups, config.cloneSessions]).toEqual([
    [{ id: 5, replicas }],
    [
      { id: 100, replicas: [4] },
      { id: 101, replicas },
    ],
  ]);
});

test("a profile's members and groups become the entries' actions", () => {
  const { tables } = play(`act_prof_create_member selector answer 1
    act_prof_create_member selector answer 2
    act_prof_create_group selector
    table_indirect_add_with_group selected 1 => 0
    act_prof_add_member_to_group selector 1 0
    table_indirect_create_member profiled answer 3
    table_indirect_add profiled 1 => 0`).config;
  expect(tables.selected.entries[0].actions).toEqual([{ name: "answer", parameters: { verdict: "2" } }]);
  expect(verdicts(tables.profiled)).toEqual(["3"]);
});

test("meter rates go from microseconds to seconds, with a warning where they are rounded", () => {
  const { config, warnings } = play(
    "meter_array_set_rates limits 0.0000005:1 0.001:5\nmeter_set_rates limits 2 1:1 2:2",
    "stateful",
  );
  expect(config.meters).toMatchObject([
    { cir: 1, cburst: 1, pir: 1000, pburst: 5 },
    { index: 2, cir: 1e6 },
  ]);
  expect(warnings).toEqual([expect.stringMatching(/^c.txt:1: a rate of 0.5 a second becomes 1/)]);
  const direct = play("table_add policed police 1 =>\nmeter_set_rates rates 0 0.001:1 0.002:2").config;
  expect(direct.tables.policed.entries[0].meter).toMatchObject({ cir: 1000, pir: 2000 });
});

test("writes to registers become the config's, without those that a later line undoes", () => {
  const { config, skipped, locate } = play(
    `register_write CellsIngress.small 1 5
    register_write wide 0 7
    register_write small 2 -1
    register_write offsets 3 65535
    register_reset wide
    register_write small 1 010
    register_write wide 1 ${2n ** 383n}`,
    "cells",
  );
  expect(skipped).toEqual([]);
  expect(config.registers).toEqual([
    { name: "small", index: 2, value: "511" },
    { name: "offsets", index: 3, value: "-1" },
    { name: "small", index: 1, value: "10" },
    { name: "wide", index: 1, value: String(2n ** 383n) },
  ]);
  expect(locate(["registers", 2, "value"])).toBe("c.txt:6");
});

test.each([
  ["register_write small 40 1", "use one from 0 to 39"],
  ["register_write small 1 512", "use a value from 0 to 511"],
  ["register_write small 1", "it takes a register, an index and a value"],
  ["register_reset smal", "did you mean small?"],
  ["register_read small 1", "it only prints"],
])("the line %j writes no register", (line, reason) => {
  const { config, skipped } = play(`register_write small 0 1\n${line}`, "cells");
  expect(skipped).toEqual([expect.stringContaining(reason)]);
  expect(config.registers).toEqual([{ name: "small", index: 0, value: "1" }]);
});

test.each([
  ["table_add exacts answer 1 1 => 2", /line 1 has the same match/],
  ["table_add exacts answer 2 => 2", /has 2 key fields \(small valid\), and the line gives 1/],
  ["table_add exact answer 2 1 => 2", /did you mean exacts/],
  ["table_add patterns NoAction 0&&&0 0->1 0&&&0 =>", /the priority at the end/],
  ["table_add fixed stop 1&&&1 => 1", /the program fixes the entries/],
  ["table_ad exacts answer 2 1 => 2", /did you mean table_add/],
  ["mc_node_associate 1 0", /add mc_mgrp_create 1/],
  ["register_write counts 0 1", /there is no register called counts/],
  ["set_queue_rate 100 1", /nothing like it/],
])("the line %j is listed as skipped, with the reason", (line, reason) => {
  const { config, skipped } = play(`table_add exacts answer 1 1 => 1\n${line}`);
  expect(skipped).toEqual([expect.stringMatching(new RegExp(`^c.txt:2: .*${reason.source}`))]);
  expect(verdicts(config.tables.exacts)).toEqual(["1"]);
});

test("a file of comments gives nothing, and a file for another program is refused", () => {
  expect(play("# later\n").config.tables).toEqual({});
  expect(() => play("\ntable_add acl deny 1 =>")).toThrow(/^c.txt:2: there is no table called acl/);
});

test("a command file on its own needs its program, and becomes one config", async () => {
  const files = {
    "s1-commands.txt": Buffer.from(`\uFEFF${aclLine("deny", "1&&&1", 1)}`.replace("\n", "\r\n"), "utf16le"),
  };
  const path = "s1-commands.txt";
  await expect(importFolder(files, { path })).rejects.toThrow(/name it with --program/);
  const { manifests } = await importFolder(files, { path, programs: { "": "builtin:firewall" } });
  expect(manifests).toMatchObject([
    { metadata: { name: "s1" }, spec: { tables: { acl: { entries: [{ priority: 1 }] } } } },
  ]);
});

test("a runtime file on its own becomes one config", async () => {
  const { manifests } = await importFolder({ "s4-runtime.json": RUNTIME }, { path: "s4-runtime.json" });
  expect(manifests).toMatchObject([{ kind: "NetworkFunctionConfig", metadata: { name: "s4" } }]);
});

test("an entry for a table with no key is pointed to the default action", () => {
  const keyless = create(TableSchema, { preamble: { alias: "always" }, size: 1n });
  expect(() => checkEntryCount(keyless, 1)).toThrow(
    "always has no key, so it takes no entries; set its default action",
  );
});
