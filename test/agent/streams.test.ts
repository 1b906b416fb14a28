import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { DEDICATED } from "../../agent/pipeline/dedicated.ts";
import { wantedRecord } from "../../agent/pipeline/pipeline.ts";
import { SHARED } from "../../agent/pipeline/shared.ts";
import { encodeProbe } from "../../agent/probes/frame.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { encodeCommand, encodePacketOut } from "../../bmv2/link/channel/protocol.ts";
import { link } from "../../bmv2/link/link.ts";
import { fromBytes, toHex } from "../../p4/bytes.ts";
import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import { takeChannel, withWidth } from "../bmv2/link/channel-rig.ts";
import { asFirstRelease } from "../bmv2/link/first-release.ts";
import { insert } from "../support/client-entities.ts";
import { hex, resident, testProgram, WIRE } from "./assignments.ts";
import {
  asking,
  CONTROLLED,
  controlled,
  DIGEST,
  digestAck,
  digestConfig,
  flowEntry,
  packetOut,
  RAW,
  shown,
  sideBySide,
  startControlled,
} from "./controlled.ts";
import { isReady, prepareRig } from "./rig.ts";

/** controlled.p4's packet_out header, for port 2. */
const TO_PORT_2 = hex("0100");

const samplesOf = ({ data }) =>
  data.map((sample) => sample.data.value.members.map((member) => Number(fromBytes(member.data.value))));

function refusalOf(work: () => unknown): string {
  try {
    work();
    return "none";
  } catch ({ code, message }) {
    return `${status[code]}: ${message}`;
  }
}

describe.each(availableSwitchKinds())("an NF's own stream on %s", (kind) => {
  describe.each(["shared", "dedicated"] as const)("on a %s target", (mode) => {
    async function startWith(program = CONTROLLED, options = {}) {
      const rig = await startControlled(kind, mode, options);
      await rig.controller.assign(sideBySide(controlled("nf", 1, program)));
      return rig;
    }

    test("carries packets, replicas and truncated clones in, and packets out, under the program's headers", async () => {
      const rig = await startWith();
      const inbox = rig.listen("nf");
      const seen = (order) => asking(order, { cameFrom: 1 });
      rig.device.inject(1, asking("punt"));
      expect(shown(await inbox.next())).toEqual(["01", "01", toHex(seen("punt"))]);
      expect(await rig.pass([asking("flood")])).toEqual([{ port: 2, frame: seen("flood") }]);
      expect(shown(await inbox.next())).toEqual(["01", "03", toHex(seen("flood"))]);
      expect(await rig.pass([asking("copy")])).toEqual([{ port: 2, frame: seen("copy") }]);
      expect(shown(await inbox.next())).toEqual(["01", "02", toHex(asking("copy").subarray(0, 8))]);

      rig.streams().send("nf", packetOut(asking("forward"), [1, 2]));
      expect(await rig.take(1)).toEqual([{ port: 2, frame: asking("forward", { cameFrom: 255 }) }]);
      // Its clone is parsed again, and must be known for a packet-out then too.
      rig.streams().send("nf", packetOut(asking("copy", { key: 7 }), [1, 2]));
      expect(shown(await inbox.next())).toEqual(["ff", "02", toHex(asking("copy", { key: 7 }).subarray(0, 8))]);
      await rig.take(1);

      const send = (request) => refusalOf(() => rig.streams().send("nf", request));
      expect(send(packetOut(hex("00"), [1, 512]))).toMatch(/^INVALID_ARGUMENT.*9 bits/);
      expect(send(packetOut(hex("00"), [9, 1]))).toMatch(/^INVALID_ARGUMENT.*id 9/);
      expect(send(packetOut(Buffer.alloc(1 << 17)))).toMatch(/^INVALID_ARGUMENT.*at most/);
      expect(send(digestAck(DIGEST + 1, 1n))).toMatch(/^INVALID_ARGUMENT.*no digest/);

      inbox.stop();
      rig.device.inject(1, asking("punt"));
      await expect.poll(() => rig.lost("nf", "toController")).toBe(1);
      // 510 is the switch's CPU port, and not this NF's.
      const again = rig.listen("nf");
      rig.device.inject(1, asking("stray"));
      await expect.poll(() => rig.lost("nf", "toController")).toBe(2);
      expect(await again.take(0)).toEqual([]);
    });

    test("carries raw frames, and takes none for a probe, a reply or another's packet-in", async () => {
      const rig = await startWith(RAW);
      const inbox = rig.listen("nf");
      expect(await rig.pass([asking("flood")])).toMatchObject([{ port: 2 }]);
      expect(shown(await inbox.next())).toEqual([`0083${toHex(asking("flood", { cameFrom: 1 }))}`]);
      rig.streams().send("nf", packetOut(Buffer.concat([TO_PORT_2, asking("forward")])));
      expect(await rig.take(1)).toEqual([{ port: 2, frame: asking("forward", { cameFrom: 510 }) }]);

      const command = encodeCommand({ id: 1 });
      const forgeries = [
        encodeProbe({ kind: "hello", port: 5, token: "ab".repeat(16), number: 0 }),
        command,
        ...[0, 1].map((slot) => encodePacketOut({ slot, port: 2, path: 0 }, asking("punt"))),
      ];
      for (const forgery of forgeries) {
        rig.device.inject(1, asking("bare", { tail: Buffer.from(forgery) }));
        expect(shown(await inbox.next())).toEqual([toHex(forgery)]);
      }
      expect((await rig.controller.until(isReady)).ports).toEqual([]);
      const refusal = refusalOf(() => rig.streams().send("nf", packetOut(command)));
      expect(refusal).toMatch(mode === "shared" ? "none" : /^INVALID_ARGUMENT.*02:50:34:46/);
    });

    test("holds packet-outs while the NF's state is carried, and counts each once", async () => {
      let around = async () => {};
      const rig = await startWith(RAW, {
        async aroundCommit(commit) {
          await around();
          await commit();
          await around();
        },
      });
      const inbox = rig.listen("nf");
      let sent = 0;
      around = async () => {
        const request = packetOut(Buffer.concat([TO_PORT_2, asking("punt", { key: sent++ })]));
        await rig.streams().send("nf", request);
      };
      await around();
      const first = await inbox.next();
      // A space gives the program another digest, and so takes a push in either mode.
      const update = { p4info: RAW.p4info, deviceConfig: Buffer.concat([RAW.deviceConfig, Buffer.from(" ")]) };
      await rig.controller.assign(
        sideBySide({ ...controlled("nf", 1, RAW), program: resident("", 1, update).program }),
      );
      const frames = [first, ...(await inbox.take(2))].map(({ payload }) => toHex(payload.subarray(2)));
      expect(frames).toEqual([0, 1, 2].map((key) => toHex(asking("punt", { key, cameFrom: 510 }))));
      const { read } = (await takeChannel(rig, { 1: RAW })).reach(1);
      expect(await read("TestIngress.seen")).toEqual({ 0: 3n });
    });

    test("carries digests under the program's id, and repeats a sample only once it is acknowledged or dropped", async () => {
      const rig = await startWith();
      const raise = (key) => rig.pass([asking("digest", { key })]);
      await raise(7);
      await rig.insert("nf", digestConfig());
      await expect.poll(() => raise(7).then(() => rig.lost("nf", "digests"))).toBeGreaterThan(0);

      const inbox = rig.listen("nf");
      const raiseUntilHeard = async (key) => {
        await expect.poll(() => raise(key).then(() => inbox.until(1, 50))).toBe(true);
        return inbox.next();
      };
      const list = await raiseUntilHeard(7);
      expect([list.digestId, samplesOf(list)]).toEqual([DIGEST, [[7, 1, 2]]]);
      await raise(7);
      await raise(8);
      expect(samplesOf(await inbox.next())).toEqual([[8, 1, 2]]);
      rig.streams().send("nf", digestAck(DIGEST, list.listId));
      expect(samplesOf(await raiseUntilHeard(7))).toEqual([[7, 1, 2]]);
    });

    test("carries idle timeouts under the program's id", async () => {
      const rig = await startWith();
      const inbox = rig.listen("nf");
      const entry = flowEntry(7, { idleTimeoutNs: 5_000_000n });
      await rig.insert("nf", entry);
      const { tableEntry } = await inbox.next();
      expect(tableEntry).toMatchObject([{ tableId: entry.entity.value.tableId, idleTimeoutNs: 5_000_000n }]);
      expect(toHex(tableEntry[0].match[0].fieldMatchType.value.value)).toBe("07");
    });

    test("is refused with the remedy while the agent has the wrong CPU port, and works once that is mended", async () => {
      const rig = await startWith(CONTROLLED, { cpuPort: 300 });
      await expect.poll(() => refusalOf(() => rig.listen("nf"))).toMatch(/^FAILED_PRECONDITION.*--cpu-port 300/);
      await rig.startAgent({ mode });
      await rig.controller.until(isReady);
      const inbox = rig.listen("nf");
      rig.streams().send("nf", packetOut(asking("punt")));
      expect(shown(await inbox.next())[0]).toBe("ff");
    });

    test.each([
      ["at once", 0],
      ["over its own recirculation", 1],
    ])("drops and counts a packet-in that grew %s until the shim has no room", async (_how, laps) => {
      const rig = await startControlled(kind, mode);
      const frame = Buffer.concat([Buffer.from([laps]), Buffer.alloc(19)]);
      async function growBy(growth: number) {
        const grower = withWidth(testProgram("swelling"), 1600, (8 * growth) / (laps + 1));
        await rig.controller.assign(sideBySide({ ...resident(`by-${growth}`, 1, grower), cpuPort: 255 }));
        const inbox = rig.listen(`by-${growth}`);
        rig.device.inject(1, frame);
        return inbox;
      }
      await growBy(512 - SHIM_BYTES + 2);
      await expect.poll(() => rig.lost(`by-${512 - SHIM_BYTES + 2}`, "tooLong")).toBe(1);
      const { payload } = await (await growBy(512 - SHIM_BYTES)).next();
      expect(payload.length).toBe(frame.length + 512 - SHIM_BYTES);
    });

    test("follows a change of the NF's cpuPort", async () => {
      const rig = await startWith();
      const inbox = rig.listen("nf");
      await rig.controller.assign(sideBySide({ ...controlled("nf", 1), cpuPort: 510 }));
      rig.device.inject(1, asking("stray"));
      expect(shown(await inbox.next())).toEqual(["0157", "2b", "ab".repeat(10)]);
      await rig.controller.assign(sideBySide({ ...controlled("nf", 1), cpuPort: undefined }));
      expect(refusalOf(() => rig.streams().send("nf", packetOut(hex("00"))))).toMatch(/^FAILED_PRECONDITION.*cpuPort/);
    });
  });

  test.each(["shared", "dedicated"] as const)(
    "is refused with the remedy in a %s pipeline of the first release, which is kept until the NF is loaded again",
    async (name) => {
      const rig = await prepareRig(kind);
      const [nf, mode] = [controlled("nf", 1, RAW), name === "shared" ? SHARED : DEDICATED];
      const context = {
        nfs: [{ resident: nf, program: RAW }],
        folder: { state: {} },
        mode,
        settings: { cpuPort: 510 },
      };
      const released = await rig.intrude(1n);
      await released.push(
        name === "shared" ? asFirstRelease(link(new Map([[1, RAW]]))) : RAW,
        wantedRecord(context, false).cookie,
      );
      released.close();
      await rig.startAgent({ mode: name });
      await rig.controller.assign(sideBySide(nf));
      expect(await rig.pass([asking("flood")])).toMatchObject([{ port: 2 }]);
      expect(rig.relay.count("VERIFY_AND_SAVE")).toBe(0);
      const listen = (uid) => refusalOf(() => rig.streams().listen(uid, () => true));
      expect(listen("nf")).toMatch(/^FAILED_PRECONDITION: an earlier p4fleet.*apply it again/);
      const [verdict] = await rig.entities().write("nf", insert(digestConfig()));
      expect(verdict).toMatchObject({
        code: status.FAILED_PRECONDITION,
        message: expect.stringMatching(/apply it again/),
      });

      await rig.controller.assign(sideBySide(controlled("again", 1, RAW)));
      expect(listen("again")).toBe("none");
    },
  );

  test("keeps two tenants of one program apart, across a relink, and from a slot's next holder", async () => {
    const rig = await startControlled(kind, "shared");
    const [a, b] = [controlled("a", 1), controlled("b", 2)];
    const inboxes = [rig.listen("a"), rig.listen("b")];
    await rig.controller.assign(sideBySide(a, b));
    for (const { uid } of [a, b]) await rig.insert(uid, digestConfig());
    await rig.controller.assign(sideBySide(a, b, resident("wire", 3, WIRE)));
    for (const [at, { uid, slot }] of [a, b].entries()) {
      rig.streams().send(uid, packetOut(asking("digest", { key: slot }), [1, 2]));
      expect(await rig.take(1)).toMatchObject([{ port: 2 * slot }]);
      expect(samplesOf(await inboxes[at].next())).toEqual([[slot, 255, 2]]);
      rig.device.inject(2 * slot - 1, asking("punt", { key: slot }));
      expect((await inboxes[at].next()).payload[7]).toBe(slot);
    }

    await rig.controller.assign(sideBySide(controlled("heir", 1), b));
    const heir = rig.listen("heir");
    rig.streams().send("a", packetOut(asking("punt", { key: 1 })));
    rig.streams().send("heir", packetOut(asking("punt", { key: 2 })));
    expect((await heir.next()).payload[7]).toBe(2);
    for (const inbox of [...inboxes, heir]) expect(await inbox.take(0)).toEqual([]);
  });
});
