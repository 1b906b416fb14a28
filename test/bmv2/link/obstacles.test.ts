import { expect, test } from "vitest";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import type { Bmv2Json, Operand } from "../../../bmv2/json/schema.ts";
import { crashRisks } from "../../../bmv2/json/validate.ts";
import { link } from "../../../bmv2/link/link.ts";
import { linkObstacles } from "../../../bmv2/link/obstacles.ts";
import { assign, constant, field, named, operation, set } from "../../../bmv2/link/syntax.ts";
import { testProgram } from "../../agent/assignments.ts";

const jsonOf = (name: string): Bmv2Json => parseBmv2Json(testProgram(name).deviceConfig);
const KEY = ["request", "key"] as [string, string];
const start = (json: Bmv2Json) => named(json.parsers[0].parse_states, "start");
const lastAction = (json: Bmv2Json) => json.actions[json.actions.length - 1];
const compute = (value: Operand) => (json: Bmv2Json) => lastAction(json).primitives.push(assign(KEY, value));
const belowZero = operation(field(KEY), "-", constant(8));

test("a program whose every risk is guarded has no obstacle, and links into a pipeline with no risk", () => {
  expect(crashRisks(jsonOf("risky"))).toHaveLength(3);
  expect(linkObstacles(jsonOf("risky"))).toEqual([]);
  const names = ["risky", "parsing", "matching", "stateful", "copying", "unruly", "truncating"];
  const linked = link(new Map(names.map((name, at) => [at + 1, testProgram(name)])));
  // The fabric takes a field list's id from a field, where only the linker's constants go. A digest's is its own or 0.
  const risks = crashRisks(parseBmv2Json(linked.deviceConfig));
  expect(
    risks.filter((risk) => !/^action fabric.* computes the field list|computes the learn list/i.test(risk)),
  ).toEqual([]);
});

test("all of a program's obstacles are named", () => {
  expect(linkObstacles(jsonOf("hazardous"))).toEqual([
    expect.stringContaining("assert"),
    "its parser can loop at state turn without taking a byte",
  ]);
});

test.each<[string, string, (json: Bmv2Json) => unknown, string]>([
  [
    "divides by a field",
    "risky",
    compute(operation(constant(9), "/", field(KEY))),
    "divides by a value that may be zero",
  ],
  [
    "hashes a whole header after part of a byte",
    "hashing",
    (json) => json.calculations[0].input.splice(0, 9, field(["data", "head"]), { type: "header", value: "data" }),
    "hash a whole header from within a byte",
  ],
  [
    "skips a length that may be negative",
    "risky",
    (json) => start(json).parser_ops.push({ op: "advance", parameters: [{ type: "expression", value: belowZero }] }),
    "uses a length that may be negative",
  ],
  [
    "shifts by tens of thousands of bits",
    "risky",
    compute(operation(field(KEY), "<<", operation(field(KEY), "*", constant(255)))),
    "values of over 16384 bits",
  ],
  [
    "reads the last element of an empty stack",
    "risky",
    (json) =>
      start(json).parser_ops.unshift(
        set(KEY, operation({ type: "stack_field", value: ["items", "value"] }, "+", constant(1))),
      ),
    "reads the last element of items, maybe empty",
  ],
  [
    "shares a profile between tables with different actions",
    "risky",
    (json) => json.actions.findLast(({ name }) => name.endsWith("mark"))?.primitives.pop(),
    "but not all its actions",
  ],
  [
    "looks past the end of the packet",
    "risky",
    (json) => start(json).parser_ops.push(set(KEY, { type: "lookahead", value: [8000, 8] })),
    "can look past the end of a packet",
  ],
  ["emits metadata", "risky", (json) => json.deparsers[0].order.push("scalars"), "its deparser emits metadata"],
  [
    "jumps backwards",
    "risky",
    (json) => lastAction(json).primitives.push({ op: "_jump", parameters: [constant(0)] }),
    "can loop",
  ],
  [
    "declares a table of ten million entries",
    "risky",
    (json) => Object.assign(named(json.pipelines[0].tables, "TestIngress.first"), { max_size: 10_000_000 }),
    "would take about 2596 MiB, and the most is 512",
  ],
  [
    "declares a register of ten million cells",
    "stateful",
    (json) => Object.assign(json.register_arrays[0], { size: 10_000_000 }),
    "and the most is 512",
  ],
  [
    "has thousands of fields",
    "risky",
    (json) =>
      json.header_types[0].fields.push(...Array.from({ length: 5000 }, (_, at): [string, number] => [`f${at}`, 8])),
    "fields, and the most is 4096",
  ],
  ["meters bytes", "stateful", (json) => Object.assign(json.meter_arrays[0], { type: "bytes" }), "counts bytes"],
])("a program that %s cannot share a switch", (_, name, edit, reason) => {
  const json = jsonOf(name);
  edit(json);
  expect(linkObstacles(json)).toEqual([expect.stringContaining(reason)]);
});
