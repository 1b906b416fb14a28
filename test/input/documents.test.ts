import { truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readDocuments } from "../../input/documents.ts";
import { MAX_DEPTH, MAX_FILE_BYTES, MAX_TEXT_BYTES, MAX_YAML_TOKENS } from "../../input/limits.ts";
import { readSource } from "../../input/source.ts";
import { scratchFolder } from "../support/scratch.ts";

const read = (content) => readDocuments(Buffer.from(content), "f");
const values = (content) => read(content).map(({ value }) => value);
const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at)).join("\n");

const SAVED = {
  "with CRLF": (text) => text.replaceAll("\n", "\r\n"),
  "with CR alone": (text) => text.replaceAll("\n", "\r"),
  "with a byte-order mark": (text) => `\uFEFF${text}`,
  "as UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
  "as big-endian UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  "with Ctrl-Z at its end": (text) => `${text}\x1a`,
};

describe.each([
  ["YAML", "name: é\nports:\n  - 1\n  - 2\n"],
  ["JSON", '{"name": "é",\n\t"ports":\n\t[1,\n\t2]}\n'],
])("%s", (_, text) => {
  test.each(Object.entries(SAVED))("saved %s has the same values on the same lines", (_, save) => {
    const [document] = read(save(text));
    expect(document.value).toEqual({ name: "é", ports: [1, 2] });
    expect(document.locate(["ports", 1, "missing"])).toBe("f:4");
  });
});

test.each([
  ["empty documents are left out", "---\n---\n# none\n---\na: 1\n---\n", [{ a: 1 }]],
  ["joined files may each have a mark", "\uFEFFa: 1\n---\n\uFEFFa: 2\n", [{ a: 1 }, { a: 2 }]],
  ["JSON may have comments and last commas", '// x\n{"a": [1, /* y */ 2,],}', [{ a: [1, 2] }]],
  ["JSON may be indented with no-break spaces", '{\n\u00a0"a":\u00a0"b\u00a0c"}', [{ a: "b\u00a0c" }]],
  ["JSON values may follow each other", '{"a": 1}\n{"a": 2}', [{ a: 1 }, { a: 2 }]],
  [
    "YAML keeps integers above 2^53",
    "[9007199254740993, 0xffffffffffffffff]",
    [["9007199254740993", "0xffffffffffffffff"]],
  ],
  ["JSON keeps integers above 2^53", "[9007199254740993, 1e3]", [["9007199254740993", 1000]]],
  [
    "an all-digit MAC is text, even under %YAML 1.1",
    "%YAML 1.1\n---\n[12:34:56:10:20:30, no]",
    [["12:34:56:10:20:30", "no"]],
  ],
  ["leading zeros are kept", "007: [0800, 0, 0.5, 0x0800]", [{ "007": ["0800", 0, 0.5, 2048] }]],
  ["a label is what was typed", "labels: {version: 1.10, id: 1e3}", [{ labels: { version: "1.10", id: "1e3" } }]],
  [
    "so is a value of a selector or a toleration",
    "{matchExpressions: [{values: [1.10]}], tolerations: [{value: 1.10, tolerationSeconds: 5}]}",
    [{ matchExpressions: [{ values: ["1.10"] }], tolerations: [{ value: "1.10", tolerationSeconds: 5 }] }],
  ],
  [
    "a merge gives way to the mapping's own keys",
    "- &a {x: 1, y: 1}\n- {y: 2, <<: *a}",
    [
      [
        { x: 1, y: 1 },
        { x: 1, y: 2 },
      ],
    ],
  ],
  ["a comment may be in another encoding", Buffer.from("a: 1 # café", "latin1"), [{ a: 1 }]],
])("%s", (_, text, expected) => {
  expect(values(text)).toEqual(expected);
});

test("a key called __proto__ is only a key", () => {
  for (const [value] of [values('{"__proto__": {"a": 1}}'), values("__proto__: {a: 1}")]) {
    expect([Object.keys(value), value.a]).toEqual([["__proto__"], undefined]);
  }
});

test.each([
  ["a repeated YAML key", "a: 1\nb: 2\na: 3", /^f:3: a is given on line 1 too/],
  ["a repeated JSON key", '{"a": 1,\n"a": 2}', /^f:2: a is given on line 1 too/],
  ["a missing comma", '{"a": "x"\n"b": 2}', /^f:2: JSON needs a comma or \}/],
  ["a file that was cut short", '{"a": [1,\n', /^f:2: .*the end of the file/],
  ["a tab", "a:\n\tb: 1", /^f:2: .*indent with spaces/],
  ["a no-break space", "a: 1\nb:\u00a02", /^f:2: .*no-break space/],
  ["a Markdown fence", "```yaml\na: 1\n```", /^f:1: .*code fence/],
  ["an unfilled template", "a: {{ name }}", /^f:1: .*template/],
  ["a tag", "a: !include other.yaml", /^f:1: the tag !include/],
  ["a bare star", "a: *", /^f:1: .*put quotes around/],
  ["an alias inside its own anchor", "a: &a [*a]", /^f:1: no &a ends before \*a/],
  ["a value in another encoding", Buffer.from("a: 1\nb: café", "latin1"), /^f:2: this text is not UTF-8/],
  ["UTF-16 with no mark", Buffer.from("name: a", "utf16le"), /^f is UTF-16 with no byte-order mark/],
  ["big-endian UTF-16 with no mark", Buffer.from("name: a", "utf16le").swap16(), /^f is UTF-16 with no byte-order/],
  ["a bare address in JSON", '{"a":\n10.0.0.1]', /^f:2: JSON needs a value here, not "10.0.0.1/],
  ["a lone backslash in JSON", '{"a": 1}\n{"a": "c:\\dir"}', /^f:2: JSON needs text that ends on its line/],
  ["a binary file", Buffer.from([0x7f, 0x45, 0, 0]), /not a text file/],
])("%s is refused by name", (_, text, cause) => {
  expect(() => read(text)).toThrow(cause);
});

describe("limits", () => {
  test.each([
    ["JSON lists", (depth) => `${"[".repeat(depth)}1${"]".repeat(depth)}`],
    ["flow mappings", (depth) => `${"{a: ".repeat(depth)}1${"}".repeat(depth)}`],
    ["block lists", (depth) => `${"- ".repeat(depth)}1`],
    ["aliases", (depth) => `a0: &a0 1\n${lines(depth - 1, (at) => `a${at + 1}: &a${at + 1} [*a${at}]`)}`],
  ])("%s nest to the limit, and no further", (_, nested) => {
    expect(read(nested(MAX_DEPTH))).toHaveLength(1);
    for (const depth of [MAX_DEPTH + 1, 2000]) expect(() => read(nested(depth))).toThrow(/nests more than 64/);
  });

  test("nesting that would overflow the parser's stack is refused", () => {
    for (const step of ["[", "- ", "? ", "{a: "]) expect(() => read(step.repeat(100_000))).toThrow(/nests more/);
  });

  test.each([
    ["of lists", `a0: &a0 [x]\n${lines(40, (at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`)}`],
    ["of one long text", `a: &a ${"x".repeat(1 << 16)}\nb: [${"*a,".repeat(1000)}]`],
  ])("an alias bomb %s is refused", (_, text) => {
    expect(() => read(text)).toThrow(/aliases stand for over 32 MB/);
  });

  test("a file past a limit of size is refused", async () => {
    expect(() => readDocuments(new Uint8Array(MAX_TEXT_BYTES + 1), "f")).toThrow(/f is over 64 MB/);
    expect(() => read(`a: [${"1,".repeat(MAX_YAML_TOKENS / 2)}]`)).toThrow(/at most 4000000 words/);
    const file = join(scratchFolder({ sparse: "" }), "sparse");
    truncateSync(file, MAX_FILE_BYTES + 1);
    await expect(readSource(file)).rejects.toThrow(/is over 200 MB/);
  });

  test.each([
    ["a wide mapping of aliases", `first: &a {x: 1}\n${lines(50_000, (at) => `k${at}: *a`)}`],
    ["a wide JSON mapping", `{\n${lines(50_000, (at) => `"k${at}": {"x": 1},`)}}`],
  ])("%s is read, and each of its keys is found", (_, text) => {
    const [document] = read(text);
    const places = Array.from({ length: 50_000 }, (_, at) => document.locate([`k${at}`]));
    expect([document.value.k49999, places.at(-1)]).toEqual([{ x: 1 }, "f:50001"]);
  });
});
