import { beforeAll, expect, test } from "vitest";
import { Update_Type as Change } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { onEachSwitch } from "./each-switch.ts";
import { on, testProgram } from "./rig.ts";

const program = testProgram("copying");
const replicas = [
  { port: 3, instance: 7 },
  { port: 4, instance: 8 },
];

onEachSwitch((rig) => {
  beforeAll(() =>
    rig.load(program, { multicastGroups: [{ id: 1, replicas }], cloneSessions: [{ id: 1, replicas: [5] }] }),
  );

  // A report is: instance_type in egress and in ingress, ingress_port, egress_rid, packet_length, kept, lost.
  const original = (request) => on(1, `00 00 02 00 03 01 01 ${request} 11`);
  test.each([
    ["sends a plain frame once", "00 01", [original("00 01")]],
    [
      "gives each multicast replica all the metadata, and its instance",
      "01 01",
      [on(3, "05 00 02 07 03 01 01 01 01 11"), on(4, "05 00 02 08 03 01 01 01 01 11")],
    ],
    [
      "makes an ingress clone from the frame as it came, with only the field list",
      "02 01",
      [original("02 01"), on(5, "01 00 00 00 03 01 00 02 01 10")],
    ],
    ["clones a frame that ingress drops", "22 01", [on(5, "01 00 00 00 03 01 00 22 01 10")]],
    [
      "makes an egress clone from the headers, and the length, as egress left them",
      "04 01",
      [on(1, "00 00 02 00 03 01 01 04 01 11"), on(5, "02 00 00 00 0a 01 00 04 01 21")],
    ],
    ["ignores a clone to a session that does not exist", "02 02", [original("02 02")]],
    ["resubmits the frame as it came, in place of multicast", "09 01", [on(1, "00 06 00 00 03 02 01 09 01 11")]],
    ["recirculates the deparsed frame", "10 01", [on(1, "00 04 00 00 03 02 01 10 01 22")]],
  ])("%s", async (_, request, expected) => {
    expect(await rig.exchange(2, `${request} 00`, expected.length)).toEqual(expected);
  });

  test("sends nothing for a dropped frame or an unknown group", async () => {
    await rig.exchange(2, "20 01 00", 0);
    await rig.exchange(2, "01 02 00", 0);
    expect(await rig.exchange(2, "00 01 00")).toEqual([original("00 01")]);
  });

  test("keeps replicating to a group that a push made it forget, until the group is written and deleted", async () => {
    const group = { type: { case: "multicastGroupEntry", value: { multicastGroupId: 1 } } };
    const ports = async (count) => (await rig.exchange(2, "01 01 00", count)).map((frame) => frame[0]);
    await rig.load(program);
    expect(await rig.read("packetReplicationEngineEntry", group)).toBe("NOT_FOUND");
    expect(await ports(2)).toEqual(["3", "4"]);
    await rig.fill(program, { multicastGroups: [{ id: 1, replicas: [3] }] });
    expect(await ports(3)).toEqual(["3", "3", "4"]);
    await rig.write(Change.DELETE, [{ entity: { case: "packetReplicationEngineEntry", value: group } }]);
    await rig.fill(program, { multicastGroups: [{ id: 1, replicas: [6] }] });
    expect(await ports(1)).toEqual(["6"]);
  });
});
