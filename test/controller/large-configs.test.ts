import { describe, expect, test } from "vitest";
import { apply } from "../../controller/engine/admission/apply.ts";
import { applyEdit } from "../../controller/engine/admission/edit.ts";
import { createRandom } from "../../controller/scheduler/solver/random.ts";
import { entriesFor } from "../../controller/state/entries.ts";
import { Fleet } from "../../controller/state/fleet.ts";
import { backUp, readBackup } from "../../controller/store/backup.ts";
import { WatchCache } from "../../controller/store/watch-cache.ts";
import { encodeEntries, unpackEntities } from "../../p4/entries/encode.ts";
import { contentOf, identityOf } from "../../p4/entries/identity.ts";
import { prefixEntry, withLargeTable } from "../support/large-table.ts";
import { config, nf } from "../support/manifests.ts";

const COUNT = 4000;
const { p4info, packed, p4File } = withLargeTable(COUNT + 50);
const ROUTES = { kind: "NetworkFunctionConfig", name: "routes", namespace: "default" };
const routes = (entries, more = {}) => config("routes", { tables: { prefixes: { entries }, ...more } });
const firstEntries = () => Array.from({ length: COUNT }, (_, at) => prefixEntry(at));
const asText = (entities) => entities.map((each) => `${identityOf(each)} ${contentOf(each)}`).sort();

/** A fleet with a large config, on a store that is a Map. */
async function start(first = routes(firstEntries())) {
  const fleet = new Fleet(0);
  const [changes, records, header] = [[], new Map(), { format: 1 }];
  let writtenBytes = 0;
  const store = {
    id: "store",
    epoch: 1,
    load: async () => ({ revision: fleet.revision, records }),
    async commit(writes, change) {
      Object.assign(header, change);
      for (const [key, value] of writes) {
        if (value) records.set(key, value);
        else records.delete(key);
        writtenBytes += value?.length ?? 0;
      }
    },
  };
  const cache = new WatchCache(store, 0, records);
  fleet.onChange = (change) => changes.push(change);
  /** Returns how many bytes it wrote. */
  async function commit() {
    writtenBytes = 0;
    await cache.commit(fleet.revision, changes.splice(0), fleet.programs);
    return writtenBytes;
  }
  fleet.programs.add(packed);
  apply(fleet, [first, nf("router", { p4File, configRef: "routes" })]);
  return {
    fleet,
    store,
    records,
    header,
    commit,
    loadBytes: await commit(),
    stored: () => fleet.get(ROUTES.kind, "routes", "default"),
    chunks: () => entriesFor(fleet, fleet.programs.resolve(p4File).digest, "default", "routes"),
    edit: (verb, entry, table = "prefixes") => applyEdit(fleet, [ROUTES], { verb, table, entry }),
    reopened: () => new WatchCache(store, 0, records).get(ROUTES.kind, "routes", "default"),
  };
}

describe("a large config", () => {
  test.each([
    ["entry add", ({ edit }) => edit("addEntry", prefixEntry(COUNT))],
    ["entry delete", ({ edit }) => edit("deleteEntry", { match: prefixEntry(1234).match })],
    ["an apply", ({ fleet }) => apply(fleet, [routes(firstEntries().with(1234, prefixEntry(1234, 201)))])],
  ])("has one chunk encoded and one page stored by %s", async (_, change) => {
    const site = await start();
    const before = new Set(site.chunks().values());
    change(site);
    expect([...site.chunks().values()].filter((bytes) => !before.has(bytes))).toHaveLength(1);
    expect(await site.commit()).toBeLessThan(site.loadBytes / 5);
  });

  test("is encoded and stored as a fresh copy would be, after any edits", async () => {
    const site = await start();
    const random = createRandom(14);
    const pick = (count) => Math.floor(random() * count);
    for (let round = 0; round < 30; round++) {
      const { entries } = site.stored().spec.tables.prefixes;
      const fresh = prefixEntry(COUNT + round);
      if (round % 3 === 0) site.edit("addEntry", fresh);
      else if (round % 3 === 1) site.edit("deleteEntry", { match: entries[pick(entries.length)].match });
      else
        apply(site.fleet, [routes(entries.toSpliced(pick(entries.length), pick(300), fresh).toSpliced(pick(99), 1))]);
      await site.commit();
    }
    const { spec } = site.stored();
    const copy = await start(config("routes", structuredClone(spec)));
    expect([...site.chunks().keys()]).toEqual([...copy.chunks().keys()]);
    expect(asText([...site.chunks().values()].flatMap(unpackEntities))).toEqual(asText(encodeEntries(p4info, spec)));
    expect(JSON.stringify(site.reopened())).toBe(JSON.stringify(site.stored()));

    site.fleet.delete(site.stored());
    await site.commit();
    expect([...site.records.keys()].filter((key) => key.includes("routes"))).toEqual([]);
  });

  test("keeps the members that its entries share, and its small tables", async () => {
    const profiled = [1, 2].map((nibble) => ({ match: { nibble }, action: prefixEntry(7).action }));
    const site = await start(routes(firstEntries(), { profiled: { entries: profiled } }));
    site.edit("deleteEntry", { match: { nibble: 1 } }, "profiled");
    const encoded = encodeEntries(p4info, site.stored().spec);
    expect(asText([...site.chunks().values()].flatMap(unpackEntities))).toEqual(asText(encoded));
    expect(encoded).toHaveLength(COUNT + 2);
  });

  test("is refused at the line of an entry that repeats a distant one", async () => {
    const { fleet } = await start();
    const twice = routes([...firstEntries(), { ...prefixEntry(5), match: { address: "::5", nibble: "0x1" } }]);
    const path = [0, "spec", "tables", "prefixes", "entries", COUNT];
    expect(() => apply(fleet, [twice])).toThrow(
      expect.objectContaining({ path, message: expect.stringMatching(/same match/) }),
    );
  });

  test("is refused at the line of a misshapen entry among unchanged ones", async () => {
    const { fleet } = await start();
    const path = [0, "spec", "tables", "prefixes", "entries", 1234, "priority"];
    const misshapen = routes(firstEntries().with(1234, { ...prefixEntry(1234), priority: "high" }));
    expect(() => apply(fleet, [misshapen])).toThrow(expect.objectContaining({ path }));
  });

  test("raises the store's format, and is whole in a backup", async () => {
    expect((await start(routes([prefixEntry(1)]))).header.format).toBe(1);
    const { header, store, stored } = await start();
    expect(header.format).toBe(2);
    const { records } = await readBackup(await backUp(store), "backup");
    expect([...records.keys()].filter((key) => key.includes("routes"))).toHaveLength(1);
    expect(JSON.stringify(new WatchCache(store, 0, records).get(ROUTES.kind, "routes", "default"))).toBe(
      JSON.stringify(stored()),
    );
  });
});
