import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Calendar } from "../../controller/state/calendar.ts";
import { defineIndex, derive, Fleet } from "../../controller/state/fleet.ts";
import { peakOf, reservedBy } from "../../controller/state/reservations.ts";

const window = fc
  .tuple(fc.nat(100), fc.oneof(fc.nat(4), fc.nat(100)))
  .map(([start, length]) => ({ start, end: start + length }));

test("a calendar finds what a look at every booking does", () => {
  const property = fc.property(fc.array(fc.oneof(window, fc.nat(9)), { maxLength: 40 }), window, (steps, asked) => {
    const [calendar, all] = [new Calendar(), []];
    for (const [id, step] of steps.entries()) {
      if (typeof step === "object") calendar.add(all[all.push({ ...step, id }) - 1]);
      else for (const gone of all.splice(step, 1)) calendar.remove(gone);
      const overlapping = all.filter(({ start, end }) => start < asked.end && asked.start < end);
      expect(calendar.during(asked).toSorted((a, b) => a.id - b.id)).toEqual(overlapping);
      const later = all.map(({ start }) => start).filter((start) => start > asked.start);
      expect([calendar.startAfter(asked.start), calendar.isEmpty]).toEqual([Math.min(...later), all.length === 0]);
    }
  });
  fc.assert(property, { numRuns: 200, seed: 1 });
});

test("the peak of some grants is the most that they reserve at any of their starts", () => {
  const grant = fc
    .tuple(window, fc.nat(3))
    .map(([times, instances]) => ({ ...times, instances, each: new Map([["cpu", 2]]) }));
  const property = fc.property(fc.array(grant), (grants) => {
    const at = (atMs) => reservedBy(grants.filter(({ start, end }) => start <= atMs && atMs < end)).get("cpu") ?? 0;
    expect(peakOf(grants).get("cpu") ?? 0).toBe(Math.max(0, ...grants.map(({ start }) => at(start))));
  });
  fc.assert(property, { numRuns: 200, seed: 1 });
});

const put = (fleet, name, mtu) => fleet.put({ kind: "Link", metadata: { name }, spec: { mtu } });

function readerOf(fleet, read) {
  const reader = { topics: [], wake: vi.fn() };
  fleet.tracker.track(reader, read);
  return reader;
}

test("a derived value is computed once for a run of writes, and is never seen out of date", () => {
  const fleet = new Fleet(0);
  const compute = vi.fn((each) => each.list("Link").length);
  const count = derive(compute);
  const isMany = derive((each) => count(each) > 100);
  const unrelated = derive((each) => each.list("Endpoint").length);
  const reader = readerOf(fleet, () => isMany(fleet));
  for (let at = 0; at < 100; at++) {
    put(fleet, `l${at}`);
    unrelated(fleet);
  }
  fleet.memos.refresh();
  expect(compute).toHaveBeenCalledTimes(2);
  expect(reader.wake).not.toHaveBeenCalled();

  put(fleet, "one-more");
  expect(isMany(fleet)).toBe(true);
  expect(reader.wake).toHaveBeenCalled();
});

test("a reader that asks whether an index has a key is woken by the first to come and the last to go", () => {
  const fleet = new Fleet(0);
  const byMtu = defineIndex("Link", ({ spec }) => [String(spec.mtu)]);
  const { wake } = readerOf(fleet, () => fleet.has(byMtu, "1500"));
  const links = ["a", "b", "c"].map((name) => put(fleet, name, 1500));
  expect(wake).toHaveBeenCalledTimes(1);
  for (const link of links) fleet.delete(link);
  expect(wake).toHaveBeenCalledTimes(2);
});
