import { expect, test } from "vitest";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint, link, nf } from "../support/manifests.ts";
import { expectExactStamps, testProgram } from "../support/stamps.ts";

const [STAMP, STAMP_2] = ["stamp", "stamp-2"].map(testProgram);
const LONG = { timeout: 300_000 };

/** h1 is on s1 and h2 on s2, so an NF may be where its packets enter, where they leave, or on neither. */
async function startStamping(kind, counter, topology = undefined) {
  const fleet = await startFleet(kind, topology);
  fleet.programs.push(STAMP.packed, STAMP_2.packed);
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s2:2"), counter, chain("h1", "counter", "h2"));
  const places = async () => (await fleet.list("NetworkFunction")).map(({ status }) => status.placement?.target);
  return Object.assign(fleet, { places, during: (work) => expectExactStamps(fleet, "s1:1", "s2:2", work) });
}

const counterOn = (targetName) => nf("counter", { p4File: STAMP.p4File, targetName });
const counters = (replicas, { p4File } = STAMP) => deployment("counter", replicas, { p4File });

onEverySwitch("an NF with registers counts every packet once and in order", (kind) => {
  test("through 20 changes of targetName", LONG, async () => {
    const fleet = await startStamping(kind, counterOn("s1"));
    await fleet.during(async () => {
      for (let move = 0; move < 20; move++) {
        const target = ["s2", "s3", "s1", "s3", "s2", "s1"][move % 6];
        await fleet.apply(counterOn(target));
        await expect.poll(fleet.places).toEqual([target]);
      }
    });
    expect(await fleet.resets()).toEqual([]);
  });

  test("through drains, 5 rolling updates, and growth from 1 replica to 3", LONG, async () => {
    const fleet = await startStamping(kind, counters(1));
    const stamps = await fleet.during(async () => {
      for (let drain = 0; drain < 2; drain++) {
        const [target] = await fleet.places();
        expect(await fleet.cli(["drain", target])).toMatchObject({ status: 0 });
        expect(await fleet.places()).not.toContain(target);
        await fleet.cli(["uncordon", target]);
      }
      for (const program of [STAMP_2, STAMP, STAMP_2, STAMP]) await fleet.apply(counters(1, program));
      await fleet.apply(counters(3));
      await fleet.apply(counters(3, STAMP_2));
    });
    expect([stamps[0].version, stamps.at(-1).version]).toEqual([1, 2]);
    const owners = (await fleet.list("NetworkFunction")).filter(({ status }) => status.buckets !== "0");
    expect(owners).toHaveLength(3);
    for (const message of await fleet.resets()) expect(message).toMatch(/lost StampIngress.last_flow, and kept/);
  });

  test("through moves to, between and from Dedicated targets", LONG, async () => {
    const declared = ["d1", "d2"].flatMap((name, at) => [1, 2].map((end) => [`s${end}:${12 + at}`, `${name}:${end}`]));
    const fleet = await startStamping(kind, counterOn("s1"), {
      switches: { s1: {}, s2: {}, d1: { mode: "dedicated" }, d2: { mode: "dedicated" } },
      cables: [["s1:11", "s2:11"], ...declared],
    });
    await fleet.submit(declared.map(([a, b], at) => link(`cable-${at}`, a, b)));
    await fleet.during(async () => {
      for (const target of ["d1", "d2", "s2"]) {
        await fleet.apply(counterOn(target));
        await expect.poll(fleet.places).toEqual([target]);
      }
    });
    expect(await fleet.resets()).toEqual([]);
  });
});
