import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { deliver, handOver, hex, resident, rule, testProgram, WIRE } from "./assignments.ts";
import { startRig } from "./rig.ts";

const COPYING = testProgram("copying");
const PATIENT = { timeout: 180_000 };

const quiet = (replicas = [2, 3]) => ({
  ...resident(
    "quiet",
    1,
    COPYING,
    { multicastGroups: [{ id: 1, replicas }], cloneSessions: [{ id: 1, replicas: [4] }] },
    [1, 2, 3, 4],
  ),
  name: "quiet/nf",
});

/** Each group takes two nodes, and differs from every other of any `version`. Its name comes before the quiet NF's. */
function greedy(count, version = 0) {
  const replicasOf = (at) => [0, 1].map((each) => ({ port: 1, instance: 2048 * version + 2 * at + each }));
  const multicastGroups = Array.from({ length: count }, (_, at) => ({ id: at + 1, replicas: replicasOf(at) }));
  return { ...resident("greedy", 2, COPYING, { multicastGroups }), name: "greedy/nf" };
}

const neighbour = (round) => resident(`wire-${round}`, 3, WIRE);

describe.each(availableSwitchKinds())("multicast groups and clone sessions on %s", (kind) => {
  async function start() {
    const rig = await startRig(kind);
    const rules = [
      rule("in", [0, 1], handOver(1, 1)),
      ...[2, 3, 4].map((port) => rule(`out-${port}`, [1, port], deliver(port))),
    ];
    return {
      rig,
      /** Resolves to the errors of the residents that have one. */
      async assign(...residents) {
        const generation = rig.controller.offer({ residents, endpointPorts: [1, 2, 3, 4], rules });
        const report = await rig.controller.until((each) => each.generation === generation);
        return Object.fromEntries(report.residents.flatMap(({ uid, error }) => (error ? [[uid, error]] : [])));
      },
      copies: async (count) =>
        (await rig.pass([hex(`03 01 ${"00".repeat(30)}`)], count)).map(({ port }) => port).sort(),
    };
  }

  test("relinks spend no replication nodes, and a group can still be changed after them", PATIENT, async () => {
    const { rig, assign, copies } = await start();
    for (const round of [1, 2, 3, 4]) {
      expect(await assign(greedy(1000), quiet(), neighbour(round))).toEqual({});
      expect(await copies(3)).toEqual([2, 3, 4]);
      if (round === 2) await rig.startAgent();
    }
    expect(await assign(greedy(1000), quiet([3]), neighbour(4))).toEqual({});
    expect(await copies(2)).toEqual([3, 4]);
  });

  test("the nodes that a tenant has left behind count against it, and against no other", PATIENT, async () => {
    const { assign, copies } = await start();
    await assign(greedy(1000), quiet());
    await assign(greedy(1000), quiet(), neighbour(1));
    expect(await assign(greedy(1000, 1), quiet(), neighbour(1))).toEqual({
      greedy: expect.stringMatching(/namespace to 4000 of the switch's 4096 replication nodes.*restart the switch/),
    });
    expect(await assign(greedy(1000), quiet([3]), neighbour(2))).toEqual({});
    expect(await copies(2)).toEqual([3, 4]);
  });

  test("an edit that needs more groups than are free fails, and takes none of a neighbour's", PATIENT, async () => {
    const { assign, copies } = await start();
    await assign(greedy(1), quiet());
    expect(await assign(greedy(1024), quiet(), neighbour(1))).toEqual({
      greedy: "it has 1024 multicast groups, and its switch has room for 1023; use fewer",
    });
    expect(await copies(3)).toEqual([2, 3, 4]);
  });
});
