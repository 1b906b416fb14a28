import { describe, expect, test } from "vitest";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { availableSwitchKinds } from "../../../bmv2/lab/local-switch.ts";
import { addStep } from "../../../bmv2/link/control-flow.ts";
import { assign, constant, field } from "../../../bmv2/link/syntax.ts";
import type { Program } from "../../../p4/program.ts";
import { chain, hex, resident, testProgram } from "../../agent/assignments.ts";
import { startRig } from "../../agent/rig.ts";

const RISKY = testProgram("risky");
const GROUPS = { multicastGroups: [{ id: 1, replicas: [2] }] };

/** risky.p4, but it multicasts, and its egress copies the varbit again and then sets `marks`. */
function copyingInReplicas(): Program {
  const json = parseBmv2Json(RISKY.deviceConfig);
  const [ingress, egress] = json.pipelines;
  const multicast = assign(["standard_metadata", "mcast_grp"], constant(1));
  const copy = { op: "assign_VL", parameters: [field(["spare", "bytes"]), field(["option", "bytes"])] };
  ingress.init_table = addStep(json, ingress, "early", [multicast], ingress.init_table);
  egress.init_table = addStep(json, egress, "late", [copy, assign(["result", "marks"], constant(7))], null);
  return { ...RISKY, deviceConfig: Buffer.from(JSON.stringify(json)) };
}

describe.each(availableSwitchKinds())("a copy of a varbit that the frame lacks, on %s", (kind) => {
  test.each([
    ["dedicated", "ingress", RISKY, "0a0000"],
    ["dedicated", "a replica's egress", copyingInReplicas(), "0a0007"],
    ["shared", "a replica's egress", copyingInReplicas(), "0a0007"],
  ] as const)("does not abort a %s switch in %s", async (mode, _, program, result) => {
    const rig = await startRig(kind, { mode });
    const residents = [resident("risky", 1, program, GROUPS)];
    await rig.controller.assign(mode === "shared" ? chain(residents) : { residents });
    // Key 4 brings a varbit. The frames after it find its value, in whichever of BMv2's buffers they get.
    for (const key of ["04", "06", "04", "06"]) {
      const left = await rig.pass(Array(8).fill(hex(`00 00 ${key} 0a0b0c ${"01".repeat(10)}`)));
      expect(left.map(({ frame }) => frame.toString("hex", 0, 3))).toEqual(Array(8).fill(result));
    }
  });
});
