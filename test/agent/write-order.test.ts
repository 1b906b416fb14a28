import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { allocate } from "../../agent/fabric/numbering.ts";
import { ecmpKeys, restrictTo, steeringEntries } from "../../agent/fabric/steering.ts";
import { FABRIC_SECTION } from "../../agent/fabric/vocabulary.ts";
import { diff } from "../../agent/tables/diff.ts";
import { indexItems, itemOf, renumber } from "../../agent/tables/section.ts";
import { decodeEntry } from "../../p4/entries/table-entry.ts";
import { AssignmentSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { chain, deliver, handOver, resident, rule, toPort, WIRE } from "./assignments.ts";
import type { Plan } from "./fake-controller.ts";

const NONE = { next: 0, ids: {} };

function itemsOf(plan: Plan) {
  const assignment = create(AssignmentSchema, plan);
  const steering = restrictTo(assignment.residents, assignment);
  const tallies = allocate(
    NONE,
    steering.rules.map(({ uid }) => uid),
    100,
  );
  const numbering = { tallies, spreads: allocate(NONE, ecmpKeys(steering), 100), replication: NONE };
  return indexItems(
    [...steeringEntries(steering, numbering, { number: 510, hasPacketIo: false }).keys()].map((entity) =>
      itemOf(entity),
    ),
  );
}

/** The steps between two Assignments, each as its distinct changes. */
function stepsBetween(before: Plan, after: Plan): string[] {
  const { upserts, removals } = diff(itemsOf(before), itemsOf(after), FABRIC_SECTION);
  return [...upserts, ...removals].map((step) => {
    const changes = step.map(({ item, removes }) => {
      const { entity } = renumber(structuredClone(item.entity), FABRIC_SECTION.toProgram);
      const { table, action } = decodeEntry(FABRIC_SECTION.p4info, entity.value);
      return `${removes ? "-" : "+"}${table}:${action.name}`;
    });
    return [...new Set(changes)].join(" ");
  });
}

const plan = chain([resident("wire", 1, WIRE)]);

test("a path is written from its end back to its Endpoint, and removed the other way", () => {
  const bare = { ...plan, rules: [] };
  const full = {
    ...plan,
    rules: [rule("in", [0, 1], handOver(1, 1)), rule("out", [1, 2], deliver(2), deliver(3))],
    arrivals: [{ shim: { link: 5, path: 1, slot: 1, port: 1 }, hop: handOver(1, 1) }],
  };
  const steps = ["buckets:deliver", "rules:spread", "arrivals:enter"];
  expect(stepsBetween(bare, full)).toEqual([
    ...steps.map((step) => `+${step}`),
    "+rules:hand_over +entrances:hand_over",
  ]);
  expect(stepsBetween(full, bare)).toEqual([
    "-entrances:hand_over -rules:hand_over",
    ...steps.map((step) => `-${step}`).reverse(),
  ]);
});

test("a rule whose priority or match changes is written anew before the old one goes", () => {
  const [entry, exit] = plan.rules;
  expect(stepsBetween(plan, { ...plan, rules: [{ ...entry, priority: 7 }, exit] })).toEqual([
    "+rules:hand_over",
    "-rules:hand_over",
  ]);
  expect(stepsBetween(plan, { ...plan, rules: [entry, { ...exit, match: toPort(80) }] })).toEqual([
    "+rules:deliver",
    "+exits:classify",
    "-rules:deliver",
  ]);
  expect(stepsBetween(plan, { ...plan, rules: [{ ...entry, match: toPort(80) }, exit] })).toEqual([
    "+rules:hand_over",
    "-entrances:hand_over -rules:hand_over",
  ]);
});

test("keys keep their numbers, and a number is never shared or handed on in the step that frees it", () => {
  const keys = fc.subarray(["a", "b", "c", "d", "e", "f", "__proto__", "constructor"]);
  fc.assert(
    fc.property(fc.array(keys), (rounds) => {
      let previous = NONE;
      for (const round of rounds) {
        const next = allocate(previous, round, 6);
        const [before, after] = [previous, next].map(({ ids }) => new Map(Object.entries(ids)));
        for (const [key, id] of after)
          expect(before.has(key) ? before.get(key) === id : ![...before.values()].includes(id)).toBe(true);
        expect(new Set(after.values()).size).toBe(after.size);
        expect(after.size).toBe(
          Math.min(round.length, 6 - [...before.keys()].filter((key) => !round.includes(key)).length),
        );
        previous = next;
      }
    }),
  );
});
