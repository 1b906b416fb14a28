import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { fromBytes } from "../../p4/bytes.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { aliasOf, byId } from "../../p4/p4info/lookup.ts";
import { readP4Info } from "../../p4/p4info/read.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { compiled } from "../input/rig.ts";

const CELLS = readP4Info(compiled("cells").p4info);

const encoded = (registers, p4info = CELLS) =>
  encodeEntries(p4info, { registers }).map(({ entity: { value } }) => [
    aliasOf(byId(p4info.registers, value.registerId)),
    value.index?.index,
    fromBytes(value.data.data.value),
  ]);

test("a config's registers keep their order, without the writes that later ones undo", () => {
  expect(
    encoded([
      { name: "seen", index: 1, value: 1 },
      { name: "small", index: 0, value: 2 },
      { name: "CellsIngress.seen", value: 3 },
      { name: "seen", index: 2, value: 0 },
      { name: "small", index: 0, value: 4 },
    ]),
  ).toEqual([
    ["seen", undefined, 3n],
    ["seen", 2n, 0n],
    ["small", 0n, 4n],
  ]);
});

test.each([
  ["flags", true, 1n],
  ["small", "0b111111111", 511n],
  ["seen", "18446744073709551615", 2n ** 64n - 1n],
  ["seen", "02:00:00:00:00:01", 0x020000000001n],
  ["stamps", "10.0.0.1", 0x0a000001n],
  ["wide", `0x${"f".repeat(96)}`, 2n ** 384n - 1n],
  ["offsets", -32768, 0x8000n],
  ["offsets", "0xffff", 0xffffn],
])("register %s takes %s", (name, value, bits) => {
  expect(encoded([{ name, value }])).toEqual([[name, undefined, bits]]);
});

test.each([
  [{ name: "nothing" }, "name", "use one of flags, small, seen, wide, offsets, stamps"],
  [{ index: 40 }, "index", "register small has no index 40; use one from 0 to 39"],
  [{ index: -1 }, "index", "use one from 0 to 39"],
  [{ value: 512 }, "value", "512 is too wide: register small has 9 bits; use a value from 0 to 511"],
  [{ value: -1 }, "value", "-1 is negative, and register small has 9 bits; use a value from 0 to 511"],
  [{ value: "9".repeat(1e6) }, "value", "use a value from 0 to 511"],
  [{ value: "many" }, "value", "is no value for register small"],
  [{ name: "offsets", value: 32768 }, "value", "use a value from -32768 to 32767"],
  [{ name: "wide", value: `0x1${"0".repeat(96)}` }, "value", "use a value from 0 to 2^384 - 1"],
  [{ name: "stamps", value: "::1" }, "value", "write an IPv4 address"],
])("bad write %# is refused at its field, with what would be valid", (fault, field, remedy) => {
  const good = { name: "small", index: 0, value: 1 };
  expect(() => encoded([good, { ...good, ...fault }])).toThrow(
    expect.objectContaining({ path: ["registers", 1, field], message: expect.stringContaining(remedy) }),
  );
});

test("the width of a register of a named type comes from the P4Info, and one of structs is refused", () => {
  const register = (id, name, kind) => ({
    preamble: { id, name },
    size: 1,
    typeSpec: { typeSpec: { case: kind, value: { name } } },
  });
  const bits = { typeSpec: { case: "bitstring", value: { typeSpec: { case: "bit", value: { bitwidth: 21 } } } } };
  const p4info = create(P4InfoSchema, {
    registers: [
      register(1, "port", "newType"),
      register(2, "colour", "serializableEnum"),
      register(3, "pair", "struct"),
    ],
    typeInfo: {
      newTypes: { port: { representation: { case: "originalType", value: bits } } },
      serializableEnums: { colour: { underlyingType: { bitwidth: 3 } } },
    },
  });
  expect(() => encoded([{ name: "port", value: 2 ** 21 }], p4info)).toThrow("has 21 bits");
  expect(() => encoded([{ name: "colour", value: 8 }], p4info)).toThrow("has 3 bits");
  expect(() => encoded([{ name: "pair", value: 0 }], p4info)).toThrow("the cells of register pair are not numbers");
});
