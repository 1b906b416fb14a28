import { expect, test } from "vitest";
import { onEachSwitch } from "./each-switch.ts";
import { linkedChain, UDP_FRAME } from "./linked-chain.ts";
import { on } from "./rig.ts";

onEachSwitch((rig) => {
  test("takes a frame through three NFs that are linked into the fabric", async () => {
    const { program, entries } = linkedChain(3);
    await rig.load(program, entries);
    expect(await rig.exchange(1, UDP_FRAME)).toEqual([on(2, UDP_FRAME)]);
  });
});
