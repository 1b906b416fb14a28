import { expect, test } from "vitest";
import { FleetError } from "../../base/fleet-error.ts";
import { formatTime } from "../../resources/resource.ts";
import {
  checkBuckets,
  checkCables,
  checkLeases,
  checkRest,
  checkTargets,
  watchOwners,
  watchPlans,
  watchRollouts,
} from "./histories/invariants.ts";
import { CROWDING_OPERATIONS, createDice, OPERATIONS, TARGETS, withNetwork } from "./histories/operations.ts";

/** `HISTORY_SEEDS=1-2000` runs more of them, and `HISTORY_SEEDS=17` repeats one. */
const [first = 1, last = first] = (process.env.HISTORY_SEEDS ?? "1-20").split("-").map(Number);
const STEPS = 50;
const MINUTE_MS = 60_000;

const seeds = Array.from({ length: last - first + 1 }, (_, at) => first + at);

test.each(seeds)("history %i overbooks nothing, breaks no lease or bound, and settles", (seed) =>
  play(seed, OPERATIONS),
);

// In seed 146, a replica that is left from an earlier handover looks like a mover's replacement.
test.each([...seeds, 146])("history %i does the same with moves for room, preemption and rebalancing", (seed) =>
  play(seed, CROWDING_OPERATIONS),
);

async function play(seed: number, operations: typeof OPERATIONS): Promise<void> {
  const dice = createDice(seed);
  const rig = await withNetwork(dice);
  const checkRollouts = watchRollouts(rig);
  const owners = watchOwners(rig);
  const checkPlans = watchPlans(rig);
  rig.onCommit = () => {
    for (const check of [checkTargets, checkCables, checkLeases, checkBuckets]) check(rig.fleet);
    owners.check();
    checkRollouts();
    checkPlans();
  };

  const story: string[] = [];
  try {
    for (let step = 0; step < STEPS; step++) {
      const [name, operation] = dice.pick(Object.entries(operations));
      const { fleet } = rig;
      const before = new Set(fleet.everything());
      story.push(`${formatTime(fleet.now)} ${name}`);
      try {
        story.push(`  ${JSON.stringify(await operation(rig, dice))}`);
      } catch (error) {
        if (!(error instanceof FleetError)) throw error;
        story.push(`  refused: ${error.message}`);
        expect(fleet.everything().filter((each) => !before.delete(each))).toEqual([]);
        expect([...before]).toEqual([]);
      }
      if (name === "delete") owners.excuse();
      // The next operation often comes while the switches are still catching up with this one.
      await rig.decide();
      for (let steps = dice.pick([0, 1, 2, 4]); steps > 0; steps--) await rig.step();
      if (dice.chance(0.3)) await rig.settle();
    }

    story.push("all is repaired");
    for (const target of TARGETS) await rig.revive(target);
    for (const target of TARGETS) await rig.edit("P4Target", target, { verb: "cordon", unschedulable: false });
    await rig.advance(90 * MINUTE_MS);
    checkRest(rig.fleet);
    const placements = () =>
      new Map(rig.fleet.list("NetworkFunction").map((nf) => [nf.metadata.uid, nf.status.placement]));
    const settled = placements();
    await rig.restart();
    expect(placements(), "a new controller finds nothing to move").toEqual(settled);
  } catch (error) {
    if (error instanceof Error) error.message += `\n${story.join("\n")}`;
    throw error;
  }
}
