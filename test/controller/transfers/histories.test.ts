import { expect, test } from "vitest";
import { FleetError } from "../../../base/fleet-error.ts";
import { isTrue } from "../../../resources/conditions.ts";
import { nf } from "../../support/manifests.ts";
import { checkBuckets } from "../histories/invariants.ts";
import { createDice } from "../histories/operations.ts";
import { deployment, rolling } from "../workloads/rig.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

// Not quick: it plays long generated histories.

/** `HISTORY_SEEDS=1-2000` runs more of them, and `HISTORY_SEEDS=17` repeats one. */
const [first = 1, last = first] = (process.env.HISTORY_SEEDS ?? "1-10").split("-").map(Number);
const seeds = Array.from({ length: last - first + 1 }, (_, at) => first + at);
const HOSTS = ["s1", "s2", "s3"];
const ROUNDS = 8;

function workload(dice, isLone) {
  if (isLone) return nf("fw", { p4File: STATEFUL, targetName: dice.pick(HOSTS), priority: dice.pick([0, 1]) });
  return deployment("fw", {
    replicas: dice.pick([undefined, undefined, 1, 2, 4]),
    version: dice.pick(["1", "2", "3", "4", "broken"]),
    strategy: dice.pick([undefined, undefined, rolling(1, 0), rolling(2, 2), rolling(0, 1), { type: "Recreate" }]),
    standby: dice.pick([0, 0, 1, 2]),
    minReadySeconds: dice.pick([0, 0, 1]),
    nf: { p4File: STATEFUL },
  });
}

/** Each does something at a moment of its own, often in the middle of a transfer, and returns what it did. */
function operations(rig, dice, isLone) {
  const on = (targets, verb) => () => {
    const target = dice.pick(targets);
    rig[verb](target);
    return `${verb} ${target}`;
  };
  const change = () => {
    const manifest = workload(dice, isLone);
    rig.submit(manifest);
    return JSON.stringify(manifest.spec);
  };
  const drain = () => {
    const target = dice.pick(HOSTS);
    rig.edit("P4Target", target, { verb: "drain", force: false });
    return `drain ${target}`;
  };
  const restart = () => {
    rig.restartController(dice.pick([0, 5000]));
    return "restart";
  };
  const everyone = ["a", "b", ...HOSTS];
  const faults = [on(everyone, "silence"), on(everyone, "connect"), ...(dice.chance(0.3) ? [on(HOSTS, "kill")] : [])];
  return [change, change, change, drain, restart, ...faults];
}

test.each(seeds)("in history %i each count is exact, or an Event says that state was lost", async (seed) => {
  const dice = createDice(seed);
  const isLone = seed % 3 === 0;
  const rig = new StatefulFleet(Object.fromEntries(HOSTS.map((name) => [name, dice.pick([2, 3, 6])])));
  const pick = () => dice.pick([0, 1, 2, 3, 4, 5, 6]);
  const good = (spec) => (isLone ? nf("fw", { ...spec, targetName: "s1" }) : deployment("fw", { nf: spec }));
  await rig.apply(good({ p4File: STATEFUL }), THROUGH_FW);

  const story = [];
  try {
    for (let round = 0; round < ROUNDS; round++) {
      rig.startCounting();
      const resets = rig.count("StateReset");
      story.push("round");
      for (let left = dice.pick([1, 2, 4]); left > 0; left--) {
        try {
          story.push(dice.pick(operations(rig, dice, isLone))());
        } catch (error) {
          if (!(error instanceof FleetError)) throw error;
        }
        let steps = dice.pick([0, 3, 10, 30, 100]);
        const stage = dice.pick(["Copying", "Flipping", "Flipped", "none"]);
        const until = () => {
          checkBuckets(rig.fleet);
          return steps-- <= 0 || rig.heir()?.status.transfer.stage === stage;
        };
        await rig.settle({ pick, until });
        if (dice.chance(0.2)) rig.fleet.advanceTo(rig.fleet.now + dice.pick([1600, 15_000]));
      }

      for (const name of rig.switches.keys()) if (!rig.dispatch.sessionOf(name)) rig.connect(name);
      await rig.settle({ pick });
      // A switch that has failed takes no new NFs for a while.
      await rig.advance(300_000);
      for (const name of HOSTS) {
        rig.connect(name);
        rig.edit("P4Target", name, { verb: "cordon", unschedulable: false });
      }
      await rig.settle({ pick });
      if (rig.count("StateReset") === resets) expect(rig.broken, "counts that broke with no Event").toBe(0);
      expect(rig.heir(), "a transfer that does not end").toBeUndefined();
      // With no NF to count them, the packets cannot show a loss until the next round.
      if (rig.nfs().every((each) => !isTrue(each, "Serving")))
        await rig.apply(good({ p4File: STATEFUL, priority: round + 2 }));
    }

    await rig.apply(good({ p4File: STATEFUL, priority: 99 }));
    expect(isTrue(rig.get(isLone ? "NetworkFunction" : "NetworkFunctionDeployment", "fw"), "Ready")).toBe(true);
    expect(rig.nfs().filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
  } catch (error) {
    if (error instanceof Error) error.message += `\n${story.join("\n")}`;
    throw error;
  }
});
