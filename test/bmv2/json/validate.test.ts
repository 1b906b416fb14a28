import { readFileSync } from "node:fs";
import { clone } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { crashRisks, validatePipeline } from "../../../bmv2/json/validate.ts";
import { findObject } from "../../../p4/p4info/lookup.ts";
import { readP4Info } from "../../../p4/p4info/read.ts";
import { P4InfoSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { programSources } from "../../support/program-sources.ts";
import { testProgram } from "../switch/rig.ts";

const matching = testProgram("matching");
const named = (items, suffix) => items.find(({ name }) => name.endsWith(suffix));
const table = (json, name) => named(json.pipelines[0].tables, name);

function validateChanged(change): void {
  const [json, p4info] = [parseBmv2Json(matching.deviceConfig), clone(P4InfoSchema, matching.p4info)];
  change(json, p4info);
  validatePipeline(json, p4info);
}

test.each(programSources())("$name, as p4c compiles it, is valid", ({ json, p4info }) => {
  expect(() => validatePipeline(parseBmv2Json(readFileSync(json)), readP4Info(readFileSync(p4info)))).not.toThrow();
});

test.each([
  ["empty", "", /is empty/],
  ["truncated", matching.deviceConfig.toString().slice(0, 900), /truncated or malformed/],
  ["P4 source", "#include <core.p4>", /not BMv2 JSON/],
  ["some other JSON", '{"tables": []}', /header_types: expected array/],
  ["for PSA", '{"parsers": [{"name": "ingress_parser"}]}', /is for PSA.*Dedicated/],
  ["nested without end", `{"a":${"[".repeat(5000)}${"]".repeat(5000)}}`, /nests more than/],
])("a file that is %s is refused as that", (_, text, reason) => {
  expect(() => parseBmv2Json(Buffer.from(text))).toThrow(reason);
});

test.each([
  [
    "names a field that does not exist",
    (json) => table(json, "exacts").key[0].target.splice(1, 1, "smal"),
    /table TestIngress.exacts: there is no field query.smal .*query.small/,
  ],
  ["has a gap in its header ids", (json) => Object.assign(json.headers[0], { id: 99 }), /without gaps/],
  [
    "names an action that does not exist",
    (json) => table(json, "exacts").action_ids.fill(999),
    /no action with id 999/,
  ],
  [
    "leads back to an earlier table",
    (json) => Object.assign(table(json, "prefixes"), { base_default_next: json.pipelines[0].init_table }),
    /has a cycle/,
  ],
  [
    "reads a register in its parser",
    (json) => {
      json.register_arrays.push({ name: "early", id: 99, size: 1, bitwidth: 8 });
      const target = { type: "field", value: table(json, "exacts").key[0].target };
      const parameters = [target, { type: "register_array", value: "early" }, { type: "hexstr", value: "0x0" }];
      json.parsers[0].parse_states[0].parser_ops.push({
        op: "primitive",
        parameters: [{ op: "register_read", parameters }],
      });
    },
    /cannot load a parser that uses a register.*move that into a control/,
  ],
  [
    "gives a primitive too few arguments",
    (json) => named(json.actions, "answer").primitives[0].parameters.pop(),
    /action TestIngress.answer: assign takes 2 arguments, not 1/,
  ],
  [
    "assigns to the result of an operation",
    (json) => {
      const { parameters } = named(json.actions, "answer").primitives[0];
      const masked = { op: "&", left: parameters[0], right: { type: "hexstr", value: "0xff" } };
      parameters[0] = { type: "expression", value: { type: "expression", value: masked } };
    },
    /destination is not a field/,
  ],
  [
    "needs more memory than a switch has",
    (json) => Object.assign(table(json, "exacts"), { max_size: 2 ** 30 }),
    /over the limit/,
  ],
  [
    "disagrees with its P4Info about a width",
    (_, p4info) => Object.assign(findObject(p4info.tables, "exacts", "table").matchFields[0], { bitwidth: 16 }),
    /P4Info does not match .* key small is exact of 16 bits in the P4Info and exact of 12 bits in the JSON/,
  ],
  [
    "has a P4Info id of the wrong kind",
    (_, p4info) => Object.assign(p4info.tables[0].preamble, { id: 7 }),
    /must start with the byte 2/,
  ],
])("a program that %s is refused, with the place", (_, change, reason) => {
  expect(() => validateChanged(change)).toThrow(reason);
});

test("a key of error type, to which p4c gives no width, is accepted unless the program has entries for it", () => {
  const withoutWidth = (name) => (_, p4info) => {
    findObject(p4info.tables, name, "table").matchFields[0].bitwidth = 0;
  };
  expect(() => validateChanged(withoutWidth("exacts"))).not.toThrow();
  expect(() => validateChanged(withoutWidth("fixed"))).toThrow(/0 bits in the P4Info/);
});

test("a negative index is refused, and one that may be negative is a crash risk", () => {
  const withIndex = (index) => {
    const json = parseBmv2Json(testProgram("stateful").deviceConfig);
    json.actions.flatMap(({ primitives }) => primitives).find(({ op }) => op === "count").parameters[1] = index;
    return json;
  };
  const difference = {
    op: "-",
    left: { type: "field", value: ["request", "cell"] },
    right: { type: "hexstr", value: "0x1" },
  };
  expect(() => crashRisks(withIndex({ type: "hexstr", value: "-0x01" }))).toThrow(/count: an argument is negative/);
  expect(crashRisks(withIndex({ type: "expression", value: { type: "expression", value: difference } }))).toEqual([
    expect.stringMatching(/may be negative/),
  ]);
});

test("an index is a crash risk only when it cannot be proved to be inside its stack", () => {
  const risks = (name) => crashRisks(parseBmv2Json(testProgram(name).deviceConfig));
  expect(risks("hazardous")).toEqual([expect.stringMatching(/indexes padding, maybe past its end/)]);
  expect(risks("parsing")).toEqual([]);
});
