import { describe, expect, onTestFinished, test } from "vitest";
import { availableSwitchKinds } from "../../../bmv2/lab/local-switch.ts";
import { linkedChain, UDP_FRAME } from "./linked-chain.ts";
import { on, startRig } from "./rig.ts";

describe.each(availableSwitchKinds())("the %s switch", (kind) => {
  test("takes a frame through three NFs that are linked into the fabric", async () => {
    const rig = await startRig(kind);
    onTestFinished(rig.stop);
    const { program, entries } = linkedChain(3);
    await rig.load(program, entries);
    expect(await rig.exchange(1, UDP_FRAME)).toEqual([on(2, UDP_FRAME)]);
  });
});
