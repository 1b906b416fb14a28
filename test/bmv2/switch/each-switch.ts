import { afterAll, beforeAll, describe } from "vitest";
import { availableSwitchKinds, type SwitchKind } from "../../../bmv2/lab/local-switch.ts";
import { type Rig, startRig } from "./rig.ts";

/** Defines the same tests for every kind of switch that this machine has. The tests of a kind share one switch. */
export function onEachSwitch(define: (rig: Rig, kind: SwitchKind) => void): void {
  describe.each(availableSwitchKinds())("the %s switch", (kind) => {
    const rig = {} as Rig;
    beforeAll(async () => {
      Object.assign(rig, await startRig(kind));
    });
    afterAll(() => rig.stop());
    define(rig, kind);
  });
}
