import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { FleetError } from "../../base/fleet-error.ts";
import { importFile } from "../../cli/import/import-file.ts";
import { readDocuments } from "../../input/documents.ts";
import { loadManifests } from "../../input/manifests.ts";
import { ProgramFiles } from "../../input/program-files.ts";
import { parseManifest } from "../../resources/manifest.ts";
import { EXERCISE, NODE_LINK, P4APP, RUNTIME, TOPOLOGY } from "../cli/import/samples.ts";
import { scratchFolder } from "../support/scratch.ts";
import { compiled } from "./rig.ts";

/** FUZZ_RUNS makes a longer run. */
const SETTINGS = { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 300), endOnFailure: true };

const WORDS = [
  ...'{ } [ ] , : " \\ # & * *a &a ! !!int !!set !!omap << ? - | > % --- /* // => &&& -> / 0 -1 0800 0x 1e999 .inf'.split(
    " ",
  ),
  ...[
    "\n",
    "\t",
    " ",
    "\uFEFF",
    "\0",
    "null",
    "9".repeat(30),
    "__proto__",
    "constructor",
    "s1",
    "h1",
    "::",
    "1.2.3.4/99",
  ],
];
const ODD_VALUES = [
  null,
  true,
  -1,
  0,
  0.5,
  1e9,
  "",
  "s1",
  "h1",
  "__proto__",
  "1.2/8",
  "\0",
  [],
  [[]],
  [null],
  {},
  { toString: 1 },
];

/** The text with some of its words replaced. */
function retyped(text) {
  const pieces = text.split(/([\s,:"[\]{}])/).filter(Boolean);
  const edit = fc.tuple(fc.nat(pieces.length - 1), fc.constantFrom("", ...WORDS, ...pieces));
  return fc
    .array(fc.noBias(edit), { minLength: 1, maxLength: 3 })
    .map((edits) => edits.reduce((all, [at, word]) => all.with(at, word), pieces).join(""));
}

/** JSON that is well formed, with one value of another sort. */
function reshaped(text) {
  let count = 0;
  JSON.parse(text, (_, value) => (count++ >= 0 ? value : undefined));
  return fc.noBias(fc.tuple(fc.nat(count - 1), fc.constantFrom(...ODD_VALUES))).map(([chosen, odd]) => {
    let at = 0;
    return JSON.stringify(JSON.parse(text, (_, value) => (at++ === chosen ? odd : value)));
  });
}

const onlyRefuses = (texts, read) =>
  fc.assert(
    fc.asyncProperty(texts, async (text) => {
      try {
        await read(text);
      } catch (error) {
        if (!(error instanceof FleetError)) throw error;
      }
    }),
    SETTINGS,
  );

test("what JSON and YAML writers write is read back", () => {
  const plain = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, fc.integer(), fc.boolean(), fc.string(), tie("list"), tie("mapping")),
    list: fc.array(tie("value"), { maxLength: 4 }),
    mapping: fc.dictionary(
      fc.string().filter((key) => key !== "<<"),
      tie("value"),
      { maxKeys: 4, noNullPrototype: true },
    ),
  })).mapping;
  const readsBack = (value) => {
    for (const text of [JSON.stringify(value), stringify(value)]) {
      expect(readDocuments(Buffer.from(text), "f")[0].value).toEqual(value);
    }
  };
  fc.assert(fc.property(plain, readsBack), SETTINGS);
});

test("damaged manifests are only ever refused", () => {
  const file = join(scratchFolder({ "r.json": RUNTIME }), "m.yaml");
  const text = `kind: List
items:
  - &a {apiVersion: core.loom.io/v1alpha1, kind: nf, metadata: {name: a, labels: {v: 1}}, spec: {p4File: "builtin:wire"}}
  - {<<: *a, kind: nfc, spec: {runtimeFile: r.json}}
  - {<<: *a, kind: nfc, spec: {tables: {t: {entries: [{matchFields: [{name: x, type: Range}]}]}}}}
  - flowrule: {id: default~r, ingressPort: h1, actions: DROP, tpDst: 80, nwSrc: 10.0.0.0/8}
`;
  const json = JSON.stringify(readDocuments(Buffer.from(text), "f")[0].value);
  return onlyRefuses(fc.oneof(retyped(text), retyped(json), reshaped(json)), async (damaged) => {
    writeFileSync(file, damaged);
    (await loadManifests([file], { namespace: "default" })).manifests.map(parseManifest);
  });
});

const OLD_TOPOLOGY = '{"hosts": ["h1", "h2"], "switches": {"s1": {}}, "links": [["h1", "s1", "1ms", 1], ["s1", "h2"]]}';
const COMMANDS = `table_add patterns answer ::1&&&::ff 1->2 3&&&15 => 1 1
table_add prefixes answer ::1/64 1 => 2
table_modify prefixes answer 0 3
table_set_default prefixes answer 4
table_add policed police 1 =>
meter_set_rates rates 0 0.1:1 0.2:2
table_delete policed 0
act_prof_create_member selector answer 1
act_prof_create_group selector
act_prof_add_member_to_group selector 0 0
table_indirect_add_with_group selected 1 => 0
mc_mgrp_create 1
mc_node_create 0 1 2
mc_node_associate 1 0
mirroring_add_mc 1 1`;

test.each([
  ["topology.json", "tutorials", TOPOLOGY],
  ["topology.json of 2018", "tutorials", OLD_TOPOLOGY],
  ["p4app.json", "p4app", P4APP],
  ["node-link graph", "node-link", NODE_LINK],
  ["runtime file", "runtime", RUNTIME],
  ["command file", "commands", COMMANDS],
])("a damaged %s is only ever refused", (_, format, text) => {
  const { json, p4info } = compiled("matching");
  const folder = scratchFolder({ ...EXERCISE, "m.json": json, "m.p4info": p4info });
  const program = { runtime: "build/guard.json", commands: "m.json" }[format];
  const options = { format, files: new ProgramFiles(), programs: new Map(program && [["", join(folder, program)]]) };
  const texts = format === "commands" ? retyped(text) : fc.oneof(retyped(text), reshaped(text));
  return onlyRefuses(texts, (damaged) =>
    importFile({ source: join(folder, "f"), file: "f", bytes: Buffer.from(damaged) }, options),
  );
});
