import { describe, expect, test } from "vitest";
import { encodeProbe } from "../../agent/probes/frame.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { denying, FIREWALL, hex, resident, testProgram, udp, WIRE } from "./assignments.ts";
import { isReady, startRig } from "./rig.ts";

const dedicated = { mode: "dedicated" as const };

describe.each(availableSwitchKinds())("a Dedicated target on %s", (kind) => {
  test("runs A, then B, then A on its own ports, and a restart pushes nothing", async () => {
    const rig = await startRig(kind, dedicated);
    expect((await rig.controller.until(isReady)).description).toMatchObject({
      dedicated: true,
      capacity: { slots: 1 },
    });
    expect(rig.relay.count("VERIFY_AND_SAVE")).toBe(0);
    const wall = resident("wall", 1, FIREWALL, denying(22));
    await rig.controller.assign({ residents: [wall] });
    expect(await rig.pass([udp(22), udp(80)], 1)).toEqual([{ port: 2, frame: udp(80) }]);
    await rig.controller.assign({ residents: [resident("cutter", 1, testProgram("hazardous"))] });
    expect(await rig.pass([hex(`00000000 08 ${"00".repeat(30)}`)])).toEqual([
      { port: 1, frame: hex("00000000 08 000000") },
    ]);
    await rig.controller.assign({ residents: [wall] });
    await rig.startAgent(dedicated);
    await rig.controller.until(isReady);
    expect(await rig.pass([udp(22), udp(80)], 1)).toEqual([{ port: 2, frame: udp(80) }]);
    expect(rig.relay.count("VERIFY_AND_SAVE")).toBe(3);
    const [{ entity }] = unpackEntities((await rig.controller.ask("wall")).entities);
    expect(entity.value).toMatchObject({ counterData: { packetCount: 1n, byteCount: 60n } });
  });

  test("forwards nothing once its NF has left", async () => {
    const rig = await startRig(kind, dedicated);
    await rig.controller.assign({ residents: [resident("wire", 1, WIRE)] });
    await rig.pass([udp(80)]);
    await rig.controller.assign({});
    // The idle pipeline echoes a probe, so that shows when the frame before it has been dealt with.
    const echoed = new Promise((resolve) => rig.device.cables.set(1, resolve));
    rig.device.inject(1, udp(81));
    rig.device.inject(1, encodeProbe({ kind: "ping", port: 1, token: "", number: 0 }));
    await echoed;
    expect(rig.device.left).toEqual([]);
  });

  test("makes one copy for each replica, however often the same group is pushed", async () => {
    const rig = await startRig(kind, dedicated);
    const config = { multicastGroups: [{ id: 1, replicas: [2] }], cloneSessions: [{ id: 1, replicas: [3] }] };
    for (const uid of ["one", "two", "three"]) {
      await rig.controller.assign({ residents: [resident(uid, 1, testProgram("copying"), config)] });
    }
    const ports = [];
    for (const request of ["03 01", "00 00", "00 00"]) {
      ports.push(
        ...(await rig.pass([hex(`${request} ${"00".repeat(30)}`)], ports.length ? 1 : 2)).map(({ port }) => port),
      );
    }
    expect(ports.sort()).toEqual([1, 1, 2, 3]);
  });
});
