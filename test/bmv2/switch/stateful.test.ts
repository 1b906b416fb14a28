import { beforeEach, expect, test } from "vitest";
import { toHex } from "../../../p4/bytes.ts";
import { idOf } from "../../../p4/p4info/lookup.ts";
import { Update_Type as Change } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { onEachSwitch } from "./each-switch.ts";
import { bytes, on, testProgram } from "./rig.ts";

const program = testProgram("stateful");
const frame = (request: string, value = ""): string => request + value.padStart(18, "0");

onEachSwitch((rig) => {
  beforeEach(() => rig.load(program));
  const expectReply = async (request: string, value: string, result: string) =>
    expect(await rig.exchange(2, frame(request, value))).toEqual([on(1, frame(request, result))]);

  test("keeps registers between packets, wraps them at their width, and clears them on a push", async () => {
    await expectReply("01", "fff", "fff");
    await expectReply("01", "2", "1");
    await expectReply("02", "2", "2");
    await expectReply("11", "ffffffffffffffffff", "ffffffffffffffffff");
    await expectReply("11", "800000000000000002", "800000000000000001");
    await rig.load(program);
    await expectReply("01", "5", "5");
  });

  test("counts packets and bytes, and ignores a cell past the end", async () => {
    for (const request of ["23", "23", "27", "07"]) await expectReply(request, "", "");
    const counterId = idOf(program.p4info.counters[0]);
    const cells = await rig.read("counterEntry", { counterId });
    expect(cells.map(({ data }) => `${data.packetCount}/${data.byteCount}`).join(" ")).toBe("0/0 0/0 0/0 2/20 0/0 0/0");
  });

  test("leaves a meter green until it has rates, and again when they are taken away", async () => {
    await expectReply("31", "9", "0");
    await rig.fill(program, { meters: [{ name: "limits", index: 1, cir: 0, cburst: 1, pir: 0, pburst: 2 }] });
    for (const colour of ["0", "1", "2"]) await expectReply("31", "9", colour);
    const value = { meterId: idOf(program.p4info.meters[0]), index: { index: 1n } };
    expect(await rig.read("meterEntry", value)).toMatchObject([{ config: { cburst: 1n, pburst: 2n } }]);
    expect(await rig.write(Change.MODIFY, [{ entity: { case: "meterEntry", value } }])).toBe("OK");
    await expectReply("31", "9", "0");
  });

  test("keeps random numbers within their bounds", async () => {
    for (let round = 0; round < 30; round++) await expectReply("40", "", "1");
  });

  test("sends a digest once, however often it recurs before it is acknowledged", async () => {
    const digestId = idOf(program.p4info.digests[0]);
    const config = { maxListSize: 1, maxTimeoutNs: 0n, ackTimeoutNs: 60_000_000_000n };
    expect(await rig.write(Change.INSERT, [{ entity: { case: "digestEntry", value: { digestId, config } } }])).toBe(
      "OK",
    );
    const nextSample = async () => {
      const { value: list } = await rig.stream.next();
      expect(list.digestId).toBe(digestId);
      return list.data.flatMap(({ data }) => data.value.members.map((member) => toHex(member.data.value)));
    };
    await expectReply("53", "1234", "1234");
    expect(await nextSample()).toEqual(["03", "1234"]);
    await expectReply("53", "1234", "1234");
    await expectReply("54", "1", "1");
    expect(await nextSample()).toEqual(["04", "01"]);
  });

  test("turns the controller headers into packet-in and packet-out metadata", async () => {
    await rig.exchange(300, frame("65", "ab"), 0);
    const { value: packet } = await rig.stream.next();
    expect(packet.metadata.map(({ value }) => toHex(value))).toEqual(["012c", "05"]);
    expect(toHex(packet.payload)).toBe(frame("65", "ab"));

    rig.stream.send("packet", { payload: bytes("01"), metadata: [{ metadataId: 9, value: bytes("07") }] });
    rig.stream.send("packet", { payload: bytes("02"), metadata: [{ metadataId: 1, value: bytes("0207") }] });
    rig.stream.send("packet", { payload: bytes("03"), metadata: [{ metadataId: 1, value: bytes("07") }] });
    expect(await rig.sent(1)).toEqual([on(7, "03")]);
  });

  test("passes frames to and from the controller raw when the P4Info has no such headers", async () => {
    await rig.load({ ...program, p4info: { ...program.p4info, controllerPacketMetadata: [] } });
    await rig.exchange(1, frame("65"), 0);
    const { value: packet } = await rig.stream.next();
    expect([packet.metadata, toHex(packet.payload)]).toEqual([[], `0085${frame("65")}`]);
    rig.stream.send("packet", { payload: bytes("0380 ab") });
    expect(await rig.sent(1)).toEqual([on(7, "ab")]);
  });
});
