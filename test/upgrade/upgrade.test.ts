import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { inSandbox, sandboxObstacle } from "../faults/sandbox.ts";
import type { Order, Outcome } from "./play-upgrade.ts";
import { buildRelease, isInHistory, RELEASES } from "./releases.ts";

/** The script's own waits end sooner, and say what they waited for. */
const OPTIONS = { timeout: 1_200_000 };

describe.each(RELEASES)("a fleet of release %s", (release) => {
  const obstacle = isInHistory(release) ? sandboxObstacle() : `it needs commit ${release} in git's history`;
  const note = obstacle ? ` (${obstacle})` : "";

  test.skipIf(obstacle && process.env.CI !== "true").each(availableSwitchKinds())(
    `upgrades under traffic on the %s switch, and loses no packet, resource or connection${note}`,
    OPTIONS,
    async (switchKind) => {
      expect(obstacle, "CI may not skip the upgrade").toBeUndefined();
      const order: Order = { releaseFolder: buildRelease(release), switchKind };
      let outcome: Outcome = { failure: "the script ended with no report", log: [] };
      for await (outcome of inSandbox<Outcome>("test/upgrade/play-upgrade.ts", order));
      expect(outcome.failure, `${outcome.log.slice(-200).join("\n")}\n`).toBeUndefined();
    },
  );
});
