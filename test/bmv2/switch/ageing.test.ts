import { expect, test } from "vitest";
import { Update_Type as Change } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { asking, CONTROLLED, flowEntry } from "../../agent/controlled.ts";
import { onEachSwitch } from "./each-switch.ts";

const [SHORT_NS, LONG_NS] = [500_000_000n, 3_600_000_000_000n];

onEachSwitch((rig) => {
  const sinceLastHit = async ({ entity: { value } }): Promise<bigint> => {
    const [found] = await rig.read("tableEntry", { tableId: value.tableId, match: value.match, timeSinceLastHit: {} });
    return found.timeSinceLastHit.elapsedNs;
  };

  test("notifies of an idle entry again and again, leaves it in its table, and says when it was last hit", async () => {
    await rig.load(CONTROLLED);
    const [idle, young, ageless] = [SHORT_NS, LONG_NS, 0n].map((idleTimeoutNs, key) =>
      flowEntry(key, { idleTimeoutNs, controllerMetadata: 9n }),
    );
    expect(await rig.write(Change.INSERT, [idle, young, ageless])).toBe("OK");
    const { tableId } = idle.entity.value;
    for (let round = 0; round < 2; round++) {
      const { case: kind, value } = await rig.stream.next();
      expect(kind).toBe("idleTimeoutNotification");
      expect(value.tableEntry).toMatchObject([{ tableId, idleTimeoutNs: SHORT_NS, controllerMetadata: 9n }]);
      expect(value.tableEntry[0].action).toBeUndefined();
    }
    expect([await sinceLastHit(idle), await sinceLastHit(ageless)]).toEqual([SHORT_NS, 0n]);

    const hitAndRead = () => rig.exchange(1, asking("look up").toString("hex")).then(() => sinceLastHit(idle));
    await expect.poll(hitAndRead).toBeLessThan(SHORT_NS);
  });

  test("takes time_since_last_hit only in a read of entries that can age", async () => {
    await rig.load(CONTROLLED);
    const written = flowEntry(1, { timeSinceLastHit: {} });
    expect(await rig.write(Change.INSERT, [written, flowEntry(2, { idleTimeoutNs: -1n })])).toEqual([
      "INVALID_ARGUMENT",
      "INVALID_ARGUMENT",
    ]);
    const { tableId } = written.entity.value;
    expect(await rig.read("tableEntry", { tableId, isDefaultAction: true, timeSinceLastHit: {} })).toBe(
      "INVALID_ARGUMENT",
    );
  });
});
