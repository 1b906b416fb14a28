import { create, toBinary } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { toHex } from "../../p4/bytes.ts";
import { isPlain, PackedUpdate, packEntity, packUpdates } from "../../p4/entries/pack.ts";
import { UpdateSchema, WriteRequestSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { seeded } from "../bmv2/switch/seeded.ts";

test("updates are packed into the very bytes that the protobuf library gives", () => {
  const { below, pick, bytes } = seeded(13);
  const id = () => pick([0, 1, 127, 128, 0x02000001, 2 ** 31, 2 ** 32 - 1]);
  const signed = () => (below(10) === 0 ? -1 : pick([0, 1, 128, 2 ** 31 - 1]));
  const value = () => bytes(pick([0, 1, 16, 127, 128, 300]));
  const some = (make) => Array.from({ length: below(4) }, make);
  const parts = () => ({ value: value(), mask: value(), low: value(), high: value(), prefixLen: signed() });
  const kind = () => pick(["exact", "ternary", "lpm", "range", "optional", undefined]);
  const match = (_, __, chosen = kind()) => ({
    fieldId: id(),
    fieldMatchType: chosen && { case: chosen, value: parts() },
  });
  const call = () => ({
    case: "action",
    value: { actionId: id(), params: some(() => ({ paramId: id(), value: value() })) },
  });
  const MORE = [
    { action: undefined },
    { action: {} },
    { action: { type: { case: "actionProfileMemberId", value: 0 } } },
    { controllerMetadata: 1n },
    { meterConfig: {} },
    { counterData: {} },
    { isDefaultAction: true },
    { idleTimeoutNs: 1n },
    { timeSinceLastHit: {} },
    { meterCounterData: {} },
    { isConst: true },
  ];
  const updates = Array.from({ length: 1000 }, () => {
    const entry = {
      tableId: id(),
      match: some(match),
      action: { type: call() },
      priority: signed(),
      metadata: value(),
    };
    const entity = { case: "tableEntry", value: { ...entry, ...(below(4) === 0 && pick(MORE)) } };
    return create(UpdateSchema, { type: below(4), entity: { entity } });
  });
  expect(updates.filter(({ entity }) => isPlain(entity.entity.value)).length).toBeGreaterThan(500);

  const expected = toHex(toBinary(WriteRequestSchema, create(WriteRequestSchema, { updates })));
  const packed = updates.map(({ type, entity }) => new PackedUpdate(type, packEntity(entity)));
  const unpacked = packed.map(({ type, entity }) => ({ type, entity }));
  expect([updates, packed, unpacked].map((each) => toHex(packUpdates(each)) === expected)).toEqual([true, true, true]);
});
