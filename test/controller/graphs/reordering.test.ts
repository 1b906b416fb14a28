import { expect, test } from "vitest";
import { isCurrentlyTrue } from "../../../resources/conditions.ts";
import { seeded } from "../../bmv2/switch/seeded.ts";
import { SimulatedFleet } from "../steering/simulated-fleet.ts";
import { endpoint, graph, wire } from "./rig.ts";

const TARGETS = { a: "s1", b: "s2", c: "s3", x: "s2" };

const chainOf = (names: string) =>
  graph("g", {
    functions: Object.fromEntries([...names].map((name) => [name, wire({ targetName: TARGETS[name] })])),
    chain: ["h1", ...names, "h2"],
  });

test.each([
  ["ab", "ba"],
  ["abc", "cab"],
  ["axb", "ba"],
  ["ab", "bxa"],
])("no packet skips a function while the chain %s becomes %s, whichever switch is first", async (before, after) => {
  const kept = [...before].filter((name) => after.includes(name));
  for (let seed = 0; seed < 4; seed++) {
    const world = new SimulatedFleet(Object.values(TARGETS).slice(0, 3), [
      ["s1:11", "s2:11"],
      ["s2:12", "s3:12"],
    ]);
    world.apply(endpoint("h1", "s1:1"), endpoint("h2", "s3:1"), chainOf(before));
    await world.settle();

    const { below } = seeded(seed);
    const deliveries = () =>
      [...world.fates("s1", 0, 1), ...world.fates("s3", 0, 1)].filter((fate) => /:1$/.test(fate));
    world.apply(chainOf(after));
    await world.settle(
      () => below(60),
      () => {
        for (const fate of deliveries()) for (const name of kept) expect(fate).toContain(`g-${name}`);
      },
    );
    expect(world.fates("s1", 0, 1)).toEqual([`${[...after].map((name) => `g-${name}`).join(" ")} s3:1`]);
    expect(isCurrentlyTrue(world.fleet.get("ServiceGraph", "g", "default"), "Ready")).toBe(true);
  }
});
