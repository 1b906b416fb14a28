import { expect, test } from "vitest";
import { allOnes, fromBytes, toHex, toPaddedBytes } from "../../../p4/bytes.ts";
import { onEachSwitch } from "./each-switch.ts";
import { on, testProgram } from "./rig.ts";
import { seeded } from "./seeded.ts";

/** What the P4 specification says that arithmetic.p4 computes at one width. */
function results(width: number, first: bigint, second: bigint, n: bigint): string {
  const [a, b] = [BigInt.asUintN(width, first), BigInt.asUintN(width, second)];
  const [x, y] = [BigInt.asIntN(width, a), BigInt.asIntN(width, b)];
  const sorted = (...values) => values.sort((p, q) => Number(p - q));
  const capped = (value) => sorted(0n, value, allOnes(width))[1];
  const signedCapped = (value) => sorted(~allOnes(width - 1), value, allOnes(width - 1))[1];
  const fields = [
    ...[a + b, a - b, a * b, (a & ~b) ^ (a | (b >> 3n)), a << n, a >> n, capped(a + b), capped(a - b)],
    ...[x + y, x * y, -x, x >> n, signedCapped(x + y), signedCapped(x - y), sorted(x, y)[0], sorted(a, b)[1]],
  ];
  const packed = fields.reduce((all, field) => (all << BigInt(width)) | BigInt.asUintN(width, field), 0n);
  return toHex(toPaddedBytes(packed, width * fields.length));
}

onEachSwitch((rig) => {
  test("computes every operator exactly, at narrow and wide widths", async () => {
    await rig.load(testProgram("arithmetic"));
    const random = seeded(1);
    for (let round = 0; round < 200; round++) {
      const [a, b, shift] = [random.bytes(9), random.bytes(9), Buffer.of(random.below(round % 2 ? 256 : 54))];
      const frame = toHex(Buffer.concat([a, b, shift]));
      const expected = [7, 32, 48, 53, 72].map((width) => results(width, fromBytes(a), fromBytes(b), fromBytes(shift)));
      expect(await rig.exchange(1, frame)).toEqual([on(1, frame + expected.join(""))]);
    }
  });

  test("gives each hash's standard check value, and verifies and updates checksums", async () => {
    await rig.load(testProgram("hashing"));
    const digits = toHex(Buffer.from("123456789"));
    const hashes = "cbf43926 cbf43926 bb3d bb3d f62a 3908 3132333435363738 68";
    expect(await rig.exchange(1, `f62a ${digits} 0102 03`)).toEqual([on(1, `${hashes} 00 05d3 f62a ${digits} 010203`)]);
    expect(await rig.exchange(1, `0000 ${digits}`)).toEqual([on(1, `${hashes} 01 09d5 f62a ${digits}`)]);
  });
});
