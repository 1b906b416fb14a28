import { expect, test } from "vitest";
import { follow } from "../../client/follow.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { apply } from "../../controller/engine/admission/apply.ts";
import { remove } from "../../controller/engine/admission/remove.ts";
import { Selection } from "../../controller/server/api/selection.ts";
import { watch } from "../../controller/server/api/watch.ts";
import { Scope } from "../../controller/server/security/scope.ts";
import { Fleet } from "../../controller/state/fleet.ts";
import { WatchCache } from "../../controller/store/watch-cache.ts";
import { nf } from "../support/manifests.ts";

const kind = "NetworkFunction";
const namesIn = ({ resources }) => resources.map((text) => JSON.parse(text).metadata.name);

function storedFleet() {
  const fleet = new Fleet(0);
  const watchCache = new WatchCache({ commit: async () => {} }, 0, new Map());
  async function commit(work) {
    const changes = [];
    fleet.onChange = (change) => changes.push(change);
    work();
    await watchCache.commit(fleet.revision, changes, fleet.programs);
  }
  const referenceTo = (name) => ({ kind, name, namespace: "default" });
  return {
    add: (...names) =>
      commit(() =>
        apply(
          fleet,
          names.map((name) => nf(name)),
        ),
      ),
    drop: (...names) => commit(() => remove(fleet, names.map(referenceTo), false)),
    open: (signal = new AbortController().signal) =>
      watch(watchCache, new Selection(new Scope({ role: "admin" }), { kind }), signal),
  };
}

const many = Array.from({ length: 800 }, (_, at) => `n${1000 + at}`);

test("a stalled watcher is owed only the difference from what it last saw", async () => {
  const { add, drop, open } = storedFleet();
  await add("seen");
  const pages = open();
  await pages.next();
  for (let round = 0; round < 200; round++) await add(`passing-${round}`).then(() => drop(`passing-${round}`));
  for (const change of [drop, add, drop]) await change("seen");
  await add("new");

  const { value } = await pages.next();
  expect(namesIn(value)).toEqual(["new"]);
  expect(value.deleted.map(({ name }) => name)).toEqual(["seen"]);
});

test("a long list comes in small pages, which show one state even if the fleet changes between them", async () => {
  const { add, drop, open } = storedFleet();
  await add(...many);
  const pages = open();
  const read = [(await pages.next()).value];
  await drop(many.at(-1));
  while (read.at(-1).more) read.push((await pages.next()).value);

  expect(Math.max(...read.map(({ resources }) => resources.join("").length))).toBeLessThan(70_000);
  expect(read.flatMap(namesIn)).toEqual(many);
  expect(new Set(read.map(({ revision }) => revision)).size).toBe(1);
  expect((await pages.next()).value).toMatchObject({ deleted: [{ name: many.at(-1) }], more: false });
});

test("a client shows no state between two pages", async () => {
  const { add, drop, open } = storedFleet();
  await add(...many);
  const sights = follow({ list: async () => {}, watch: () => open() }, { kind }, new AbortController().signal);
  expect((await sights.next()).value.changed).toHaveLength(many.length);
  await drop(...many);
  expect((await sights.next()).value.deleted).toHaveLength(many.length);
});

test("a client that has been cut off is told what was deleted meanwhile", async () => {
  const { add, drop, open } = storedFleet();
  await add("kept", "lost");
  async function* oneMessage() {
    for await (const page of open()) return yield page;
  }
  const sights = follow({ list: async () => {}, watch: oneMessage }, { kind }, new AbortController().signal);
  await sights.next();
  await drop("lost");
  const { resources, deleted } = (await sights.next()).value;
  expect(deleted.map(({ name }) => name)).toEqual(["lost"]);
  expect(resources.size).toBe(1);
});

test("a wait does not pass an NF that the scheduler has yet to reach", async () => {
  const { add, open } = storedFleet();
  await add("new");
  const client = { list: async () => ({ resources: [] }), watch: (_, { signal }) => open(signal) };
  const waiting = waitUntilInEffect(client, [{ kind, name: "new", namespace: "default" }], 200);
  await expect(waiting).rejects.toThrow(/is not Ready/);
});
