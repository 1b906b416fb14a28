import { once } from "node:events";
import { status } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { hangUp, pipe } from "../../controller/server/tunnels/pipe.ts";
import { Update_Type as Change } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { entity, multicast } from "./entities.ts";
import { advisory, expectPacketIo, groupsOf, insertGroups, packetOut, startSubject, toCpu } from "./rig.ts";

test("a client that does not read loses packets, which are counted, and holds up nobody", async () => {
  const fleet = await startSubject();
  const forwarder = await fleet.forward();
  const client = await forwarder.primary();
  const losses = async () => (await fleet.inspect("NetworkFunction", "subject")).losses;
  const lost = async () => Object.values(await losses()).reduce((sum, count) => sum + count, 0);
  client.stream.call.pause();
  let sent = 0;
  await expect
    .poll(async () => {
      for (let burst = 0; burst < 32; burst++) fleet.send("s1:2", toCpu(sent++, 8000));
      return (await losses()).toController ?? 0;
    })
    .toBeGreaterThan(0);
  expect(await insertGroups(client, [1])).toBe("OK");
  expect(await advisory(forwarder.client().openStream({ low: 0n }))).toBe("ALREADY_EXISTS 1");

  let received = 0;
  client.stream.call.on("data", () => received++).resume();
  await expect.poll(async () => received + (await lost())).toBe(sent);
  for (let count = 0; count < received; count++) await client.stream.next();
  await expectPacketIo(fleet, client.stream);
});

test("a client that floods is made to wait and loses nothing, and its calls go on", async () => {
  const fleet = await startSubject();
  const client = await (await fleet.forward()).primary();
  const count = 3000;
  for (let number = 0; number < count; number++) client.stream.send("packet", packetOut(toCpu(number, 200)));
  const numbers = () =>
    fleet.frames.flatMap(({ port, frame }) => (port === "s1:1" && frame[0] === 0x60 ? frame.readUInt32BE(20) : []));
  expect(await insertGroups(client, [1])).toBe("OK");
  client.stream.call.end();
  expect(await once(client.stream.call, "status")).toMatchObject([{ code: status.OK }]);
  await expect.poll(() => numbers().length).toBe(count);
  expect(numbers()).toEqual([...Array(count).keys()]);
});

test("what is malformed or too large gets its error, and the forwarder goes on", async () => {
  const fleet = await startSubject();
  const forwarder = await fleet.forward();
  const client = await forwarder.primary();
  const same = (bytes) => bytes;
  const raw = (method, hex) =>
    new Promise((resolve) =>
      client.grpc.makeUnaryRequest(`/p4.v1.P4Runtime/${method}`, same, same, Buffer.from(hex, "hex"), (error) =>
        resolve(status[error?.code ?? 0]),
      ),
    );
  for (const method of ["Write", "Read", "SetForwardingPipelineConfig", "GetForwardingPipelineConfig"])
    expect(await raw(method, "ffffff"), method).toBe("INVALID_ARGUMENT");
  // The primary's election id, and then an update whose entity runs past its end.
  expect(await raw("Write", "1a021001 2202127f".replace(" ", ""))).toBe("INVALID_ARGUMENT");
  const huge = entity("tableEntry", { metadata: Buffer.alloc(300_000) });
  expect(await client.write(Change.INSERT, [multicast(1), huge])).toBe("RESOURCE_EXHAUSTED");
  expect(await insertGroups(client, [1], { atomicity: 1 })).toBe("UNIMPLEMENTED");
  expect(await groupsOf(client)).toEqual([]);

  client.stream.send("packet", { payload: toCpu(0), metadata: [{ metadataId: 9, value: Buffer.of(1) }] });
  client.stream.send("other", {});
  for (const details of ["packetOut", "other"])
    expect(await client.stream.next()).toMatchObject({ value: { canonicalCode: 3, details: { case: details } } });
  const other = client.openStream(null);
  other.send("packet", packetOut(Buffer.alloc(300_000)));
  await expect.poll(() => advisory(other)).toBe("end RESOURCE_EXHAUSTED");
  await expectPacketIo(fleet, client.stream);
});

test("the controller's pipe stops reading while the far end does not, and then delivers all in order", async () => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  onTestFinished(() => server.close());
  await once(server, "listening");
  async function pair() {
    const outer = new WebSocket(`ws://127.0.0.1:${server.address().port}`);
    onTestFinished(() => outer.terminate());
    const [[inner]] = await Promise.all([once(server, "connection"), once(outer, "open")]);
    return [outer, inner];
  }
  const [[sender, from], [reader, to]] = [await pair(), await pair()];
  const [count, received] = [512, []];
  let maxHeld = 0;
  pipe(from, to, () => {
    maxHeld = Math.max(maxHeld, to.bufferedAmount);
    return 0;
  });
  from.once("close", () => hangUp(to));
  reader.on("message", (message) => received.push(message.readUInt32BE(20))).pause();
  sender.send("only the controller may send text");
  for (let number = 0; number < count; number++) sender.send(toCpu(number, 64 << 10));
  sender.close();
  await expect.poll(() => from.isPaused).toBe(true);
  reader.resume();
  await once(reader, "close");
  expect(received).toEqual([...Array(count).keys()]);
  expect(maxHeld).toBeLessThan(1 << 20);
});
