import { expect, test } from "vitest";
import { issue } from "../support/lone-controller.ts";
import { nf } from "../support/manifests.ts";
import {
  advisory,
  expectPacketIo,
  groupsOf,
  insertGroups,
  packetOut,
  SPEC,
  STATEFUL,
  startSubject,
  toCpu,
} from "./rig.ts";

const as = (low) => ({ electionId: { low } });

test("an NF's clients are ranked across forwarders, and no backup takes over without a higher id", async () => {
  const fleet = await startSubject();
  const [near, far] = [(await fleet.forward()).client(7n), (await fleet.forward()).client(0n)];
  expect(await insertGroups(near, [1], { electionId: undefined })).toBe("PERMISSION_DENIED");

  const standby = far.openStream(null);
  expect(await advisory(standby)).toBe("NOT_FOUND none");
  const first = near.openStream({ low: 5n });
  expect(await first.next()).toMatchObject({ value: { deviceId: 7n, status: { code: 0 } } });
  expect(await advisory(standby)).toBe("ALREADY_EXISTS 5");
  expect(await advisory(far.openStream({ low: 5n }))).toBe("end INVALID_ARGUMENT");
  const second = far.openStream({ low: 3n });
  expect(await advisory(second)).toBe("ALREADY_EXISTS 5");
  expect([await insertGroups(near, [1], as(5n)), await insertGroups(far, [2], as(3n))]).toEqual([
    "OK",
    "PERMISSION_DENIED",
  ]);
  second.send("packet", packetOut(toCpu(0)));
  expect(await second.next()).toMatchObject({
    case: "error",
    value: { canonicalCode: 7, details: { case: "packetOut" } },
  });
  await expectPacketIo(fleet, first);

  first.close();
  expect([await advisory(second), await advisory(standby)]).toEqual(["NOT_FOUND 5", "NOT_FOUND 5"]);
  for (const id of [3n, 5n]) expect(await insertGroups(far, [2], as(id))).toBe("PERMISSION_DENIED");
  second.send("arbitration", { electionId: { high: 1n } });
  expect([await advisory(second), await advisory(standby)]).toEqual([`OK ${2n ** 64n}`, `ALREADY_EXISTS ${2n ** 64n}`]);
  expect(await insertGroups(far, [2], { electionId: { high: 1n } })).toBe("OK");
  await expectPacketIo(fleet, second);
  expect(await groupsOf(near)).toEqual([1, 2]);

  second.send("arbitration", as(1n));
  expect([await advisory(second), await advisory(standby)]).toEqual(Array(2).fill(`NOT_FOUND ${2n ** 64n}`));
  second.send("arbitration", { deviceId: 1n, ...as(1n) });
  expect(await advisory(second)).toBe("end FAILED_PRECONDITION");
});

test("each NF and each role has a primary of its own, and an NF takes 16 clients", async () => {
  const fleet = await startSubject();
  await fleet.apply(nf("neighbour", SPEC));
  const forwarder = await fleet.forward();
  const [own, neighbour] = [await forwarder.primary(), await (await fleet.forward({ nf: "neighbour" })).primary()];
  expect([await insertGroups(own, [1]), await insertGroups(neighbour, [1, 2])]).toEqual(["OK", "OK"]);
  expect([await groupsOf(own), await groupsOf(neighbour)]).toEqual([[1], [1, 2]]);

  const inRole = own.openStream({ low: 1n }, { role: { name: "other" } });
  expect(await inRole.next()).toMatchObject({ value: { role: { name: "other" }, status: { code: 0 } } });
  expect(await insertGroups(own, [3], { role: "other" })).toBe("OK");
  expect(await insertGroups(own, [4], { role: "unheard-of" })).toBe("PERMISSION_DENIED");
  const configured = own.openStream({ low: 1n }, { role: { name: "third", config: { typeUrl: "some/Scheme" } } });
  expect(await advisory(configured)).toBe("end INVALID_ARGUMENT");

  for (let count = 2; count < 16; count++) expect(await advisory(own.openStream(null))).toBe("ALREADY_EXISTS 1");
  expect(await advisory(own.openStream(null))).toBe("end RESOURCE_EXHAUSTED");
});

test("a viewer reads, and whatever it bids it neither writes, sends, receives nor unseats anyone", async () => {
  const fleet = await startSubject();
  const access = await issue(fleet.controller.admin, { name: "auditor", role: "viewer" });
  const viewer = (await fleet.forward({ access })).client();
  const [high, same] = [viewer.openStream({ low: 9n }), viewer.openStream({ low: 1n })];
  expect([await advisory(high), await advisory(same)]).toEqual(["NOT_FOUND none", "NOT_FOUND none"]);
  const writer = await (await fleet.forward()).primary();
  expect([await advisory(high), await advisory(same)]).toEqual(["ALREADY_EXISTS 1", "ALREADY_EXISTS 1"]);
  expect(await insertGroups(writer, [1])).toBe("OK");
  await expectPacketIo(fleet, writer.stream);

  // These carry the primary's own election id.
  expect([await insertGroups(viewer, [2]), await viewer.push(STATEFUL)]).toEqual([
    "PERMISSION_DENIED",
    "PERMISSION_DENIED",
  ]);
  const frame = toCpu(0);
  same.send("packet", packetOut(frame));
  expect(await same.next()).toMatchObject({ case: "error", value: { canonicalCode: 7 } });
  await expectPacketIo(fleet, writer.stream);
  expect([await groupsOf(viewer), fleet.portsOf(frame)]).toEqual([[1], []]);
  expect((await viewer.call("getForwardingPipelineConfig", {})).response.config.p4info).toEqual(STATEFUL.p4info);
});
