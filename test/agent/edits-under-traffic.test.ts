import { readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { readP4Info } from "../../p4/p4info/read.ts";
import { insert, wordsOf } from "../support/client-entities.ts";
import { prefixEntry } from "../support/large-table.ts";
import { onEverySwitch } from "../support/live-fleet.ts";
import { stampable, stampOf } from "../support/stamps.ts";
import { chain, deliver, dstPortOf, FIREWALL, handOver, resident, rule, testProgram, udp } from "./assignments.ts";
import { MATCHING, startClientRig } from "./client-rig.ts";
import { isReady, type Rig, startRig } from "./rig.ts";

const PATIENT = { timeout: 120_000 };
const [FIRST_DENIED, ALLOWED] = [1000, 80];

/** Denies `count` ports, each at a priority of its own, above an entry that allows all. */
const acl = (count: number, lowest: number) => ({
  tables: {
    acl: {
      entries: [
        { priority: lowest, action: "allow" },
        ...Array.from({ length: count }, (_, at) => ({
          match: { dstPort: FIRST_DENIED + at },
          priority: lowest + 1 + at,
          action: "deny",
        })),
      ],
    },
  },
});

/** The firewall is between ports 1 and 2, and any neighbour between 3 and 4. */
function plan(wall, neighbour?) {
  const base = chain([wall]);
  if (!neighbour) return base;
  const beside = [rule("beside-in", [0, 3], handOver(2, 1)), rule("beside-out", [2, 2], deliver(4))];
  return { ...base, residents: [wall, neighbour], rules: [...base.rules, ...beside] };
}
const wall = (count: number, lowest: number) => resident("wall", 1, FIREWALL, acl(count, lowest));

/**
 * Sends bursts of denied packets, each with an allowed one behind it, until `stop`. BMv2 with its ports on gRPC must
 * have none during a COMMIT.
 */
async function startWithTraffic(kind, count: number, options = {}) {
  let isPaused = false;
  const sent = { allowed: 0, denied: 0 };
  const passed = () => rig.device.left.filter(({ port }) => port === 2).map(({ frame }) => dstPortOf(frame));
  const drained = () => expect.poll(() => passed().length, { interval: 2 }).toBeGreaterThanOrEqual(sent.allowed);
  const all = {
    ...options,
    async aroundCommit(commit) {
      isPaused = true;
      await drained();
      await commit().finally(() => (isPaused = false));
    },
  };
  const rig = await startRig(kind, all);
  function sendBurst() {
    for (let left = 10; left > 0; left--) rig.device.inject(1, udp(FIRST_DENIED + ((7 * sent.denied++) % count)));
    rig.device.inject(1, udp(ALLOWED));
    sent.allowed++;
  }
  /** With `atWrites`, a burst goes only with each Write, for an NF that lets none through meanwhile. */
  function start({ atWrites = false } = {}) {
    if (atWrites) rig.relay.intercept = (call) => void (call === "Write" && sendBurst());
    const timer = setInterval(() => atWrites || isPaused || sent.allowed - passed().length > 2 || sendBurst(), 2);
    return async () => {
      clearInterval(timer);
      rig.device.inject(1, udp(ALLOWED + 1));
      await expect.poll(passed).toContain(ALLOWED + 1);
      const ports = passed();
      expect(sent.denied).toBeGreaterThan(0);
      return {
        leaked: ports.filter((port) => port >= FIRST_DENIED).length,
        lost: sent.allowed - ports.filter((port) => port === ALLOWED).length,
      };
    };
  }
  return { rig, start, restart: () => rig.startAgent(all) };
}

async function countOf(rig: Rig): Promise<number> {
  rig.device.inject(3, stampable(7, 0));
  const index = () => rig.device.left.findIndex(({ port }) => port === 4);
  await expect.poll(index).not.toBe(-1);
  return stampOf(rig.device.left.splice(index(), 1)[0].frame).inCount;
}

const reasons = (rig: Rig) => rig.controller.notices().map(({ reason }) => reason);

onEverySwitch("raising every priority of a firewall under traffic", (kind) => {
  test.each([
    ["in place, when old and new fit together", 400, 0, "shared"],
    ["by staging a pipeline, when they do not", 900, 3, "shared"],
    ["by staging a pipeline on a Dedicated target", 900, 3, "dedicated"],
  ])("passes no denied packet and loses no other: %s", PATIENT, async (_, count, pushes, mode) => {
    const { rig, start } = await startWithTraffic(kind, count, { mode });
    const planned = (lowest) => (mode === "shared" ? plan(wall(count, lowest)) : { residents: [wall(count, lowest)] });
    await rig.controller.assign(planned(1));
    const [commits, stop] = [rig.relay.count("COMMIT"), start()];
    for (const lowest of [2, 3, 1]) expect((await rig.controller.assign(planned(lowest))).residents[0].error).toBe("");
    expect(await stop()).toEqual({ leaked: 0, lost: 0 });
    expect(rig.relay.count("COMMIT") - commits).toBe(pushes);
    expect(reasons(rig)).toEqual([]);
  });

  test.each([
    ["is carried", false, []],
    ["cannot be carried, by dropping the firewall's packets meanwhile", true, ["Interrupted"]],
  ])("keeps a neighbour's state when that %s", PATIENT, async (_, discardsState, notices) => {
    const { rig, start } = await startWithTraffic(kind, 900);
    const counter = { ...resident("counter", 2, testProgram("stamp")), discardsState };
    await rig.controller.assign(plan(wall(900, 1), counter));
    expect(await countOf(rig)).toBe(1);
    const stop = start({ atWrites: discardsState });
    await rig.controller.assign(plan(wall(900, 2), counter));
    expect(await stop()).toMatchObject(discardsState ? { leaked: 0 } : { leaked: 0, lost: 0 });
    expect(await countOf(rig)).toBe(2);
    expect(reasons(rig)).toEqual(notices);
  });

  test.each(["shared", "dedicated"])(
    "holds its packets if a push would clear its registers: %s",
    PATIENT,
    async (mode) => {
      const { rig, start } = await startWithTraffic(kind, 900, { mode });
      const planned = (lowest) => {
        const own = {
          ...resident("wall", 1, builtinProgram("builtin:stateful-firewall"), acl(900, lowest)),
          discardsState: true,
        };
        return mode === "shared" ? plan(own) : { residents: [own] };
      };
      await rig.controller.assign(planned(1));
      const [commits, stop] = [rig.relay.count("COMMIT"), start({ atWrites: true })];
      expect((await rig.controller.assign(planned(2))).residents[0].error).toBe("");
      expect(await stop()).toEqual({ leaked: 0, lost: 0 });
      expect([rig.relay.count("COMMIT"), reasons(rig)]).toEqual([commits, []]);
    },
  );

  test.each(["VERIFY_AND_SAVE", "COMMIT"])("leaks nothing if the agent dies at its %s", PATIENT, async (call) => {
    const { rig, start, restart } = await startWithTraffic(kind, 900);
    await rig.controller.assign(plan(wall(900, 1)));
    const [calls, commits, stop] = [rig.relay.count(call), rig.relay.count("COMMIT"), start()];
    rig.relay.intercept = (each) => (each === call ? "hang" : undefined);
    rig.controller.offer(plan(wall(900, 2)));
    await expect.poll(() => rig.relay.count(call)).toBeGreaterThan(calls);
    await rig.stopAgent();
    rig.relay.intercept = () => undefined;
    await restart();
    await rig.controller.until(isReady);
    expect(await stop()).toEqual({ leaked: 0, lost: 0 });
    expect(rig.relay.count("COMMIT") - commits).toBe(call === "COMMIT" ? 2 : 1);
  });

  test("leaves a pipeline that an agent still knows after losing its records", PATIENT, async () => {
    const rig = await startRig(kind);
    for (const lowest of [1, 2]) await rig.controller.assign(plan(wall(900, lowest)));
    await rig.stopAgent();
    const file = join(rig.options.dataDir, "state.json");
    await writeFile(file, JSON.stringify({ ...JSON.parse(await readFile(file, "utf8")), pipeline: undefined }));
    const commits = rig.relay.count("VERIFY_AND_SAVE");
    await rig.startAgent();
    await rig.controller.until((report) => isReady(report) && report.residents.length === 1);
    expect(rig.relay.count("VERIFY_AND_SAVE")).toBe(commits);
  });
});

onEverySwitch("an edit that is staged", (kind) => {
  test("keeps what the NF's own controller wrote", PATIENT, async () => {
    const answer = (verdict) => ({ name: "answer", parameters: { verdict } });
    const exactly = (small) => ({ match: { small, valid: 1 }, action: answer(small) });
    const nf = (smalls, fallback) =>
      resident("nf", 1, MATCHING, {
        tables: { exacts: { entries: smalls.map(exactly), defaultAction: answer(fallback) } },
      });
    const rig = await startClientRig(kind, "shared", nf([1, 2, 3], 100));
    await rig.write(insert([wordsOf(MATCHING).entry("exacts", exactly(4))]));
    const commits = rig.relay.count("COMMIT");
    await rig.assign(nf([5, 6, 7], 101));
    expect(rig.relay.count("COMMIT")).toBe(commits + 1);
    const verdicts = [];
    for (const small of [1, 4, 7]) verdicts.push(await rig.verdict("exacts", { small }));
    expect([verdicts, rig.resets(), rig.drift()]).toEqual([[101, 4, 7], [], []]);
  });
});

onEverySwitch("an entry that comes with its multicast group", (kind) => {
  test("is not written before the group, so no packet is lost between any two writes", PATIENT, async () => {
    const read = (suffix) => readFileSync(packagePath("examples/learning-switch/compiled", `learning-switch${suffix}`));
    const program = { p4info: readP4Info(read(".p4info.txtpb")), deviceConfig: read(".json") };
    const bridging = (action, multicastGroups?) => {
      const entries = [{ match: { dst: "02:00:00:00:00:02" }, action }];
      return plan(resident("bridge", 1, program, { tables: { destinations: { entries } }, multicastGroups }));
    };
    const rig = await startRig(kind);
    for (let taken = 1; ; taken++) {
      let isDone = false;
      await rig.controller.assign(bridging({ name: "forward", parameters: { port: 2 } }));
      const last = rig.relay.count("Write") + taken;
      rig.relay.intercept = () => (rig.relay.count("Write") > last ? "hang" : undefined);
      const assigned = rig.controller.assign(bridging("flood", [{ id: 1, replicas: [2] }]));
      assigned.then(() => (isDone = true));
      await expect.poll(() => isDone || rig.relay.count("Write") > last).toBe(true);
      expect(await rig.pass([udp(ALLOWED)])).toEqual([{ port: 2, frame: udp(ALLOWED) }]);
      if (isDone) break;
      await rig.stopAgent();
      rig.relay.intercept = () => undefined;
      await rig.startAgent();
      await assigned;
    }
  });
});

onEverySwitch("a config in several chunks", (kind) => {
  test("is edited a chunk at a time, beside what a client has written", PATIENT, async () => {
    const exactly = (small, verdict = small) => ({
      match: { small, valid: 1 },
      action: { name: "answer", parameters: { verdict } },
    });
    const [routes] = resident("nf", 1, MATCHING, {
      tables: { prefixes: { entries: [1, 2, 3, 4, 5, 6].map((each) => prefixEntry(each)) } },
    }).entries;
    const nf = (...entries) => {
      const own = resident("nf", 1, MATCHING, { tables: { exacts: { entries } } });
      return { ...own, entries: [routes, ...own.entries] };
    };
    const rig = await startClientRig(kind, "shared", nf(exactly(1), exactly(2)));
    const write = (...smalls) =>
      rig.write(insert(smalls.map((small) => wordsOf(MATCHING).entry("exacts", exactly(small)))));
    expect(await write(3, 4, 5)).toEqual(["OK", "OK", "RESOURCE_EXHAUSTED"]);
    await rig.assign(nf(exactly(2, 20), exactly(3, 30)));
    expect(await write(5, 6)).toEqual(["OK", "RESOURCE_EXHAUSTED"]);
    await rig.assign(nf(exactly(2, 20)));
    const verdicts = [];
    for (const small of [1, 2, 3, 4, 5]) verdicts.push(await rig.verdict("exacts", { small }));
    await rig.restart();
    expect([verdicts, rig.resets(), rig.drift()]).toEqual([[0, 20, 0, 4, 5], [], []]);
  });
});
