import { beforeAll, expect, test } from "vitest";
import { onEachSwitch } from "./each-switch.ts";
import { on, testProgram } from "./rig.ts";

onEachSwitch((rig) => {
  beforeAll(() => rig.load(testProgram("parsing")));

  test.each([
    ["fills a stack until its last element says so", "00 02 05 ff", "0000 00 02 05 ff"],
    ["reports a frame that ends inside a header, and keeps its bytes", "02 80 01", "0100 02 80 01"],
    ["reports a stack that overflows", "00 02 04 06 08", "0200 00 02 04 06 08"],
    ["reports the program's own error", "00 fe 01", "0500 00 fe 01"],
    ["compares headers", "00 02 02 03", "0001 00 02 02 03"],
    ["pushes onto a stack, losing its last element", "10 02 04 07 ff", "0000 10 aa 02 04 ff"],
    ["pops a stack", "20 02 04 07 ff", "0000 20 07 ff"],
    ["copies a stack", "30 02 05 ff", "0000 30 02 05 02 05 ff"],
    ["indexes a stack by a field", "48 02 05 ff", "0000 48 02 23 ff"],
    ["chooses a union's member by looking ahead", "02 80 01 02 ff", "0002 02 80 01 02 ff"],
    ["invalidates a union's member when another becomes valid", "52 7f ff", "0002 52 abcdef ff"],
    ["copies a union", "72 80 01 02 ff", "0002 72 80 01 02 80 01 02 ff"],
    ["copies an empty union over an element of a stack of unions", "73 01 020304 ff", "0000 73 020304 ff"],
    ["copies a header with its varbit", "64 14 aabb ff", "0000 64 14 aabb 14 aabb ff"],
    ["copies a header whose varbit is empty", "64 10 ff", "0000 64 10 10 ff"],
    ["reports a varbit that is too long", "04 1a 0102030405", "0300 04 1a 0102030405"],
    ["reports a varbit that is not whole bytes", "04 11 01", "0400 04 11 01"],
    ["drops the bytes that the parser skips", "05 04 aa ff", "0000 05 ff"],
    ["reports a skip past the end", "05 06 aa", "0100 05 06 aa"],
    ["never matches an empty value set", "06 02", "0000 06 02"],
  ])("%s", async (_, frame, expected) => {
    expect(await rig.exchange(2, frame)).toEqual([on(1, expected)]);
  });
});
