import { afterAll, describe, expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { createComparer } from "./compare.ts";
import { namesIn, readSubject } from "./folder.ts";

const PACKETS = 60;
const subjects = ["p4", "test"].flatMap((top) => {
  const folder = packagePath(top, "programs", "compiled");
  return namesIn(folder).flatMap((name) => (name === "fabric" ? [] : [readSubject(folder, name)]));
});

describe(`alone, linked and across a push, on ${availableSwitchKinds().join(" and ")}`, () => {
  const comparer = createComparer({ seed: 1, packets: PACKETS, isBrief: true });
  afterAll(comparer.stop);

  test.each(subjects)(
    "$name gives the same frames, counts and registers, or is refused with a reason",
    async (subject) => {
      const verdict = await comparer.compare(subject);
      if (subject.name === "hazardous") {
        expect(verdict).toEqual({ outcome: "refused", reason: expect.stringContaining("it calls assert") });
        return;
      }
      expect(verdict.outcome, verdict.reason).toBe("agrees");
      expect(verdict.totals.outputs).toBeGreaterThan(5);
      if (["stateful-firewall", "stamp", "tangled"].includes(subject.name))
        expect(verdict.totals.cells).toBeGreaterThan(0);
    },
  );
});
