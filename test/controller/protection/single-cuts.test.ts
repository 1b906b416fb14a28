import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeSelect } from "../../../agent/probes/frame.ts";
import { Narrator } from "../../../cli/trace/narrator.ts";
import { standInFor } from "../../../cli/trace/stand-in.ts";
import { LAST_PORT } from "../../../p4/fabric/constants.ts";
import { AssignmentSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { udp } from "../../agent/assignments.ts";
import { chain, endpoint, nf } from "../../support/manifests.ts";
import { ProtectedFleet } from "./protected-fleet.ts";

const RUNS = Number(process.env.P4FLEET_RUNS ?? 25);

/** A random tree with more links added, parallel ones too, and a chain through some of its switches. */
const networks = fc.integer({ min: 2, max: 8 }).chain((size) => {
  const node = fc.nat(size - 1);
  return fc.record({
    size: fc.constant(size),
    parents: fc.array(fc.nat(), { minLength: size - 1, maxLength: size - 1 }),
    extra: fc.array(fc.tuple(node, node), { minLength: 1, maxLength: size + 2 }),
    speeds: fc.infiniteStream(fc.constantFrom("1Gbps", "1Gbps", "100Mbps", "10Gbps")),
    hosts: fc.tuple(node, node),
    functions: fc.array(node, { maxLength: 3 }),
  });
});

/** Each target's real fabric, on the embedded engine, with the entries that its agent would derive. */
function fabricsOf(simulated) {
  const { fleet, held } = simulated;
  const legend = { mode: "Shared", functions: fleet.list("NetworkFunction"), rules: fleet.list("FlowRule") };
  const fabrics = [...held].map(([target, { assignment, blobs }]) => {
    const survey = { assignment: create(AssignmentSchema, assignment), blobs: Object.fromEntries(blobs) };
    return [target, new Narrator(standInFor(target, legend, survey, fleet.now), { passes: Infinity }, new Map())];
  });
  return new Map(fabrics);
}

/** The NFs that a frame from `start` passes, and where it ends, while the links at `cut` carry nothing. */
function follow(fabrics, peers, start, cut) {
  const steps = [];
  let [at, frame] = [start, udp(53)];
  for (let hops = 0; hops < 200; hops++) {
    const [target, port] = at.split(":");
    const [out, ...copies] = fabrics.get(target).run({ port: Number(port), frame, steps, depth: 0 }, at);
    expect(copies).toEqual([]);
    const passed = steps.flatMap(({ kind, name }) => (kind === "function" ? name : []));
    const left = out && `${target}:${out.port}`;
    if (!out || cut.includes(left)) return { passed, end: "lost" };
    if (!peers.has(left)) return { passed, end: left, frame: Buffer.from(out.frame) };
    [at, frame] = [peers.get(left), out.frame];
  }
  throw new Error("the frame loops");
}

function select(fabrics, held, ends, isOn) {
  for (const [target, port] of ends.map((end) => end.split(":"))) {
    const detour = held.get(target).assignment.detours.find(({ link }) => link === Number(port));
    const frame = encodeSelect({ port: Number(port), token: "", number: 0 }, isOn ? detour : undefined);
    fabrics.get(target).run({ port: LAST_PORT, frame, steps: [], depth: 0 }, "the agent");
  }
}

function isBridge(cables, cable) {
  const others = cables
    .filter((each) => each !== cable)
    .map((ends) => ends.slice(0, 2).map((end) => end.split(":")[0]));
  const reached = new Set([cable[0].split(":")[0]]);
  for (const here of reached)
    for (const ends of others) if (ends.includes(here)) for (const end of ends) reached.add(end);
  return !reached.has(cable[1].split(":")[0]);
}

test("after any single cut a protected path reaches its end through all of its functions, and two cuts make no loop", async () => {
  let detoured = 0;
  const property = fc.asyncProperty(networks, async ({ size, parents, extra, speeds, hosts, functions }) => {
    const pairs = [...parents.map((parent, at) => [parent % (at + 1), at + 1]), ...extra.filter(([a, b]) => a !== b)];
    const cables = pairs.map(([a, b], at) => [
      `s${a}:${10 + at}`,
      `s${b}:${40 + at}`,
      { bandwidth: speeds.next().value },
    ]);
    const simulated = new ProtectedFleet(
      Array.from({ length: size }, (_, at) => `s${at}`),
      cables,
    );
    const [from, to, names] = [`s${hosts[0]}:1`, `s${hosts[1]}:2`, functions.map((_, at) => `f${at}`)];
    const nfs = names.map((name, at) => nf(name, { targetName: `s${functions[at]}` }));
    simulated.apply(endpoint("h1", from), endpoint("h2", to), nfs, chain("h1", ...names, "h2"));
    await simulated.rest();

    const [fabrics, whole] = [fabricsOf(simulated), { passed: names, end: to, frame: udp(53) }];
    const afterCutting = (...some) => {
      const ends = some.flatMap((cable) => cable.slice(0, 2));
      select(fabrics, simulated.held, ends, true);
      const fate = follow(fabrics, simulated.peers, from, ends);
      select(fabrics, simulated.held, ends, false);
      return fate;
    };
    const isProtected = ["h1", ...names].every((name) => simulated.protection("FlowRule", `from-${name}`) === "True");
    const fatal = cables.filter((cable) => afterCutting(cable).end === "lost");
    expect(isProtected).toBe(fatal.length === 0);
    // Only a link with no way round it may go without a detour.
    expect(fatal.filter((cable) => !isBridge(cables, cable))).toEqual([]);
    for (const [at, cable] of cables.entries()) {
      if (!fatal.includes(cable)) expect(afterCutting(cable)).toEqual(whole);
      const { passed, end } = afterCutting(cable, cables[(at + 1) % cables.length]);
      expect(passed).toEqual(end === to ? names : names.slice(0, passed.length));
    }
    expect(afterCutting()).toEqual(whole);
    detoured += Object.keys(simulated.detours()).length;
  });
  await fc.assert(property, { seed: 15, numRuns: RUNS, endOnFailure: true });
  expect(detoured).toBeGreaterThan(RUNS);
});
