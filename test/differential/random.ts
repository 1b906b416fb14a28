import { fromBytes } from "../../p4/bytes.ts";
import { seeded } from "../bmv2/switch/seeded.ts";

/** Repeatable choices, of field values too. */
export function createRandom(seed: number) {
  const random = seeded(seed);
  return { ...random, bits: (width: number) => BigInt.asUintN(width, fromBytes(random.bytes(Math.ceil(width / 8)))) };
}

export type Random = ReturnType<typeof createRandom>;
