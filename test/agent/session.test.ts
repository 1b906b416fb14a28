import { connect, createServer, type Socket } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openSession } from "../../agent/p4runtime/session.ts";
import { describeRefusal } from "../../agent/p4runtime/write.ts";
import { availableSwitchKinds, type SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { idOf } from "../../p4/p4info/lookup.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { testProgram, WIRE } from "./assignments.ts";
import { isBlockedBy, isReady, isUnreachable, prepareRig } from "./rig.ts";
import { startSwitch } from "./site.ts";

const MATCHING = testProgram("matching");

function prefixes(count: number) {
  const entries = Array.from({ length: count }, (_, at) => ({
    match: { address: `${at}/128`, nibble: 1 },
    action: { name: "answer", parameters: { verdict: 1 } },
  }));
  return encodeEntries(MATCHING.p4info, { tables: { prefixes: { entries } } });
}

async function startSession(kind: SwitchKind) {
  const device = await startSwitch(kind);
  onTestFinished(device.stop);
  const session = await openSession({ address: device.address, deviceId: 0n });
  onTestFinished(session.close);
  return session;
}

/** A TCP hop. Connections that it swallows stay open at both ends and carry nothing, for good. */
async function startHop(target: string) {
  const sockets: Socket[] = [];
  const heard: Buffer[] = [];
  let isSwallowing = false;
  const server = createServer((near) => {
    const far = connect(Number(target.split(":")[1]), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    if (!isSwallowing)
      near
        .on("data", (bytes) => heard.push(bytes))
        .pipe(far)
        .pipe(near);
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    address: `127.0.0.1:${server.address().port}`,
    connections: () => sockets.length / 2,
    /** The HTTP/2 frames that the client has sent, as type and flags. */
    frames() {
      const bytes = Buffer.concat(heard).subarray("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".length);
      const frames = [];
      for (let at = 0; at + 9 <= bytes.length; at += 9 + bytes.readUIntBE(at, 3))
        frames.push({ type: bytes[at + 3], flags: bytes[at + 4] });
      return frames;
    },
    swallow(now: boolean) {
      isSwallowing = now;
      if (now) for (const socket of sockets) socket.unpipe();
    },
  };
}

describe.each(availableSwitchKinds())("a P4Runtime session with %s", (kind) => {
  test("matches each of 10,000 refusals to its update, and names it", async () => {
    const session = await startSession(kind);
    await session.push(MATCHING, 7n);
    const updates = prefixes(10_100).map((entity) => ({ type: Update_Type.MODIFY, entity }));
    const present = updates.filter((_, at) => at % 101 === 0);
    expect(await session.write(present.map(({ entity }) => ({ type: Update_Type.INSERT, entity })))).toEqual([]);
    const refusals = await session.write(updates);
    const absent = updates.filter((_, at) => at % 101 !== 0);
    expect(refusals).toHaveLength(10_000);
    expect(refusals.every(({ update, reason }, at) => update === absent[at] && reason.includes("NOT_FOUND"))).toBe(
      true,
    );
    expect(describeRefusal(session.address, MATCHING.p4info, refusals[0])).toContain(
      `switch ${session.address} refused to modify entry {address=::1/128, nibble=1} -> answer(verdict=1) of table prefixes: `,
    );
  });

  test("pushes a 20 MB pipeline, and tells no pipeline from one with no cookie", async () => {
    const session = await startSession(kind);
    expect(await session.cookie()).toBeUndefined();
    await session.push({ ...WIRE, deviceConfig: Buffer.concat([WIRE.deviceConfig, Buffer.alloc(20 << 20, " ")]) }, 0n);
    expect(await session.cookie()).toBe(0n);
  });

  test("reads a reply of over 4 MB", async () => {
    const session = await startSession(kind);
    await session.push(MATCHING, 1n);
    const metadata = Buffer.alloc(1 << 20);
    const entities = prefixes(5);
    for (const { entity } of entities) entity.value.metadata = metadata;
    await session.write(entities.map((entity) => ({ type: Update_Type.INSERT, entity })));
    const read = await session.read([
      { entity: { case: "tableEntry", value: { tableId: idOf(MATCHING.p4info.tables[1]) } } },
    ]);
    expect(read.map(({ entity }) => entity.value.metadata.length)).toEqual(Array(5).fill(1 << 20));
  });

  test("connects with proxy variables set", async () => {
    const proxy = await startHop((await startSession(kind)).address);
    proxy.swallow(true);
    for (const name of ["grpc_proxy", "https_proxy", "http_proxy"]) vi.stubEnv(name, `http://${proxy.address}`);
    for (const name of ["no_grpc_proxy", "no_proxy"]) vi.stubEnv(name, "");
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await (await startSession(kind)).cookie()).toBeUndefined();
    expect(proxy.connections()).toBe(0);
  });

  test("stays alive while idle by calls, and never by the pings that earn a GOAWAY", async () => {
    const { device } = await prepareRig(kind);
    const hop = await startHop(device.address);
    const session = await openSession({ address: hop.address, deviceId: 0n, silenceMs: 2000 });
    onTestFinished(session.close);
    const [HEADERS, PING, ACK] = [1, 6, 1];
    await expect.poll(() => hop.frames().filter(({ type }) => type === HEADERS).length).toBeGreaterThan(2);
    expect(hop.frames().filter(({ type, flags }) => type === PING && flags !== ACK)).toEqual([]);
    expect([session.ended.aborted, hop.connections()]).toEqual([false, 1]);
  });

  test("notices a black hole, and afterwards outbids its own dead stream", async () => {
    const rig = await prepareRig(kind);
    const hop = await startHop(rig.device.address);
    await rig.startAgent({ switch: { address: hop.address, deviceId: 0n }, silenceMs: 500 });
    await rig.controller.until(isReady);
    hop.swallow(true);
    expect((await rig.controller.until(isUnreachable)).health.message).toContain("has not answered for 0.5 s");
    hop.swallow(false);
    await rig.controller.until(isReady);
  });

  test("leaves a live client with the same election id alone, and takes over when it goes", async () => {
    const rig = await prepareRig(kind);
    const tutorial = await rig.intrude(1n);
    await rig.startAgent();
    expect((await rig.controller.until(isBlockedBy("RivalPrimary"))).health.message).toContain("uses election id 1");
    expect(tutorial.ended.aborted).toBe(false);
    tutorial.close();
    await rig.controller.until(isReady);
  });
});
