import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { apply } from "../../../controller/engine/admission/apply.ts";
import { remove } from "../../../controller/engine/admission/remove.ts";
import { Dispatch } from "../../../controller/server/agents/dispatch.ts";
import { Writer } from "../../../controller/server/writer.ts";
import { Fleet } from "../../../controller/state/fleet.ts";
import { WatchCache } from "../../../controller/store/watch-cache.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import { digestOf, packProgram } from "../../../p4/program.ts";
import { endpoint, nf, rule } from "../../support/manifests.ts";

function startWriter() {
  const disk = { records: new Map(), isFull: false, commits: 0 };
  const store = {
    id: "store",
    epoch: 1,
    lost: new AbortController().signal,
    async commit(writes) {
      if (disk.isFull) throw new Error("No space left on device");
      disk.commits++;
      for (const [key, value] of writes) disk.records[value ? "set" : "delete"](key, value);
    },
  };
  const [fleet, watchCache] = [new Fleet(0, [], 1), new WatchCache(store, 1, new Map())];
  const dispatch = new Dispatch(fleet, store);
  const writer = new Writer(fleet, watchCache, dispatch, {
    log: pino({ level: "silent" }),
    now: Date.now,
  });
  onTestFinished(() => writer.stop());
  const keys = (prefix) => [...disk.records.keys()].filter((key) => key.startsWith(prefix));
  return { writer, fleet, dispatch, disk, keys };
}

test("a write that the disk refuses is undone, says so, and can be made again", async () => {
  const { writer, fleet, disk, keys } = startWriter();
  disk.isFull = true;
  await expect(writer.write((each) => apply(each, [endpoint("h", "s1:1")]))).rejects.toThrow(
    /No space left.*nothing was changed/,
  );
  expect(fleet.list("Endpoint")).toEqual([]);

  disk.isFull = false;
  const { results } = await writer.write((each) => apply(each, [endpoint("other", "s1:1")]));
  expect(results).toMatchObject([{ outcome: "created" }]);
  expect(keys("resource/Endpoint")).toEqual(["resource/Endpoint/default/other"]);
});

test("writes that come together share one commit", async () => {
  const { writer, disk, keys } = startWriter();
  await Promise.all(
    Array.from({ length: 50 }, (_, at) => writer.write((each) => apply(each, [endpoint(`h${at}`, `s1:${at}`)]))),
  );
  expect(keys("resource/Endpoint")).toHaveLength(50);
  expect(disk.commits).toBe(1);
});

test("a program is kept for as long as a resource names it", async () => {
  const { writer, keys } = startWriter();
  const packed = packProgram(builtinProgram("builtin:wire"));
  await writer.write((fleet) => {
    fleet.programs.add(packed);
    apply(
      fleet,
      ["a", "b"].map((name) => nf(name, { p4File: `wire.json@${digestOf(packed)}` })),
    );
  });
  const drop = (name) =>
    writer.write((fleet) => remove(fleet, [{ kind: "NetworkFunction", name, namespace: "default" }], false));
  await drop("a");
  expect(keys("program/")).toEqual([`program/${digestOf(packed)}`]);
  await drop("b");
  expect(keys("program/")).toEqual([]);
});

test("a program that comes with a refused or idle write is not kept in memory", async () => {
  const { writer, fleet } = startWriter();
  const upload = (manifests) =>
    writer.write((each) => {
      each.programs.add(packProgram(builtinProgram("builtin:wire")));
      apply(each, manifests);
    });
  await expect(upload([{ kind: "Nonsense" }])).rejects.toMatchObject({ code: "invalid_argument" });
  expect(fleet.programs.packed.size).toBe(0);
  await upload([]);
  expect(fleet.programs.packed.size).toBe(0);
});

test("a small write is answered while another namespace's large one is reconciled, and Assignments wait for both", async () => {
  const { writer, fleet, dispatch } = startWriter();
  // Each look at the clock ends a slice.
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (nowMs += 1000));
  onTestFinished(() => clock.mockRestore());
  const isReconciled = (namespace) =>
    fleet.list("FlowRule").every((each) => each.metadata.namespace !== namespace || each.status.conditions.length > 0);
  const prepare = dispatch.prepare.bind(dispatch);
  const prepared = [];
  dispatch.prepare = () => {
    prepared.push(isReconciled("greedy"));
    return prepare();
  };
  const write = (namespace, count) => {
    const rules = Array.from({ length: count }, (_, at) => ({
      ...rule("", "h1", "h2", { protocol: 6, tpDst: at }),
      metadata: { name: `r${at}`, namespace },
    }));
    return writer.write((each) => apply(each, rules)).then(() => [isReconciled("quiet"), isReconciled("greedy")]);
  };

  expect(await Promise.all([write("greedy", 2000), write("quiet", 1)])).toEqual([
    [true, true],
    [true, false],
  ]);
  expect(new Set(prepared)).toEqual(new Set([true]));
});
