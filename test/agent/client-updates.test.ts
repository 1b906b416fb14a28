import { describe, expect, test } from "vitest";
import { createRandom } from "../../controller/scheduler/solver/random.ts";
import { toBytes } from "../../p4/bytes.ts";
import { entity, group, insert, modify, remove, session, wordsOf } from "../support/client-entities.ts";
import { resident } from "./assignments.ts";
import { asText, MATCHING, startClientRig, TARGETS } from "./client-rig.ts";

const SEEDS = Number(process.env.SEEDS ?? 1);
const { id, call } = wordsOf(MATCHING);
const EVERYTHING = [
  entity("tableEntry", { meterConfig: {}, counterData: {} }),
  entity("tableEntry", { isDefaultAction: true }),
  entity("actionProfileMember"),
  entity("actionProfileGroup"),
  group(0),
  session(0),
];

/** Updates from so few values that they often meet. Most are valid, and many are at an edge. */
function* updatesFrom(seed: number) {
  const random = createRandom(seed);
  const pick = <T>(...choices: T[]): T => choices[Math.floor(random() * choices.length)];
  const some = <T>(make: () => T): T[] => Array.from({ length: pick(0, 1, 1, 2, 3) }, make);
  const rarely = <T>(make: () => T): T | undefined => (random() < 0.2 ? make() : undefined);
  const bits = (...values: number[]) => Buffer.concat([Buffer.alloc(pick(0, 0, 3)), toBytes(BigInt(pick(...values)))]);
  const field = (fieldId: number, kind: string, value: object) => ({ fieldId, fieldMatchType: { case: kind, value } });
  const exact = (fieldId: number) => field(fieldId, "exact", { value: bits(0, 1, 15) });
  const action = () => call("answer", pick(0, 1, 0xdd, 255));
  const direct = () => ({ type: { case: "action", value: action() } });
  const weight = () => pick(1, 1, 3);
  const indirect = () => ({
    type: pick<object>(
      { case: "actionProfileMemberId", value: pick(1, 2, 3) },
      { case: "actionProfileGroupId", value: pick(1, 2) },
      {
        case: "actionProfileActionSet",
        value: { actionProfileActions: some(() => ({ action: action(), weight: weight() })) },
      },
    ),
  });
  const rates = () => ({
    cir: pick(0n, 1n, 999n),
    cburst: pick(0n, 7n),
    pir: pick(0n, 999n, 2n ** 48n),
    pburst: pick(0n, 2n ** 32n - 1n),
  });
  const notes = () => ({ metadata: rarely(() => bits(0, 7)), controllerMetadata: rarely(() => 9n) });
  const entry = (table: string, match: unknown[], more: object) =>
    entity("tableEntry", { tableId: id(table), match: match.filter(Boolean), ...notes(), ...more });
  const counts = () => ({ packetCount: pick(0n, 5n), byteCount: pick(0n, 500n) });
  const ports = () => some(() => pick(0, 1, 2, 255, 510, 511));
  const makers = [
    () => entry("exacts", [exact(1), exact(2)], { action: direct(), counterData: rarely(counts) }),
    () =>
      entry(
        "prefixes",
        [exact(2), rarely(() => field(1, "lpm", { value: bits(0, 2), prefixLen: pick(1, 127, 128) }))],
        { action: direct() },
      ),
    () => {
      const match = [
        rarely(() => field(1, "ternary", { value: bits(0, 1), mask: bits(1, 255) })),
        pick(undefined, field(2, "range", { low: bits(0, 1), high: bits(1, 255, 4095) })),
        rarely(() => field(3, "optional", { value: bits(0, 15) })),
      ];
      return entry("patterns", match, { priority: pick(1, 2 ** 31 - 1), action: direct() });
    },
    () => entry(pick("profiled", "selected"), [exact(1)], { action: indirect() }),
    () =>
      entry("policed", [exact(1)], {
        action: { type: { case: "action", value: call("police") } },
        meterConfig: pick(undefined, rates()),
      }),
    () => entry(pick("exacts", "prefixes", "fixed"), [], { isDefaultAction: true, action: pick(undefined, direct()) }),
    () =>
      entity("directMeterEntry", {
        tableEntry: { tableId: id("policed"), match: [exact(1)] },
        config: pick(undefined, rates()),
      }),
    () =>
      entity("actionProfileMember", {
        actionProfileId: id(pick("profile", "selector")),
        memberId: pick(1, 2, 3),
        action: action(),
      }),
    () => {
      const members = some(() => ({ memberId: pick(1, 2, 3), weight: weight() }));
      return entity("actionProfileGroup", {
        actionProfileId: id("selector"),
        groupId: pick(1, 2),
        members,
        maxSize: pick(0, 0, 1, 4),
      });
    },
    () => pick(group(pick(1, 32767), ports(), pick(0, 65535)), session(pick(1, 32767), ports())),
  ];
  for (;;) yield pick(insert, insert, modify, remove)(pick(...makers)());
}

describe.each(TARGETS)("random updates on a %s target, on %s", (mode, kind) => {
  test.each(Array.from({ length: SEEDS }, (_, at) => at + 1))(
    "with seed %i, the switch takes all that the agent accepts, and holds just that",
    async (seed) => {
      const rig = await startClientRig(kind, mode, resident("nf", 1, MATCHING));
      const empty = asText(await rig.read(...EVERYTHING));
      const updates = updatesFrom(seed);
      for (let round = 0; round < 3; round++) {
        const batch = Array.from({ length: 300 }, () => updates.next().value).flat();
        const verdicts = await rig.entities().write("nf", batch);
        // Only the switch says UNKNOWN.
        expect(asText(batch.flatMap(({ entity }, at) => (verdicts[at]?.code === 2 ? entity : [])))).toEqual([]);
        expect(verdicts.filter((verdict) => !verdict).length).toBeGreaterThan(30);
        const held = asText(await rig.read(...EVERYTHING));
        await rig.restart();
        expect([rig.drift(), rig.resets(), asText(await rig.read(...EVERYTHING))]).toEqual([[], [], held]);
      }
      await rig.entities().clear("nf", undefined);
      await rig.restart();
      expect([rig.drift(), asText(await rig.read(...EVERYTHING))]).toEqual([[], empty]);
    },
  );
});
