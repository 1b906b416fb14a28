import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { pino } from "pino";
import { generate } from "selfsigned";
import { expect, onTestFinished, test } from "vitest";
import { connectTo } from "../../client/rpc.ts";
import { createHandler } from "../../controller/server/http/handler.ts";
import { listen } from "../../controller/server/http/listener.ts";
import { FleetService } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";

test("a watch whose connection is cut as it sends is not logged as the controller's failure", async () => {
  const lines: string[] = [];
  let hasEnded = false;
  async function* watch() {
    try {
      listener.hangUp();
      await new Promise((resolve) => setImmediate(resolve));
      await new Promise((resolve) => setImmediate(resolve));
      yield {};
    } finally {
      setImmediate(() => (hasEnded = true));
    }
  }
  const handler = createHandler({
    log: pino({}, { write: (line) => lines.push(line) }),
    pages: new Map(),
    admit() {},
    routes: (router) => router.rpc(FleetService.method.watch, watch),
  });
  const listener = await listen({ host: "127.0.0.1", port: 0 }, undefined, handler);
  onTestFinished(listener.close);

  const news = connectTo({ address: listener.address, token: "any" }).watch({});
  await expect(news[Symbol.asyncIterator]().next()).rejects.toThrow(/cannot reach the controller/);
  await expect.poll(() => hasEnded).toBe(true);
  expect(lines).toEqual([]);
});

test("a controller that hangs up while a request is being sent is reported as out of reach", async () => {
  const server = createServer((socket: Socket) => socket.destroy()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const client = connectTo({ address: `http://127.0.0.1:${Object(server.address()).port}`, token: "any" });
  for (let tries = 0; tries < 10; tries++)
    await expect(client.apply({ programs: [Buffer.alloc(1 << 22)] })).rejects.toThrow(/cannot reach the controller/);
});

test("a listener closes although a client has not finished its TLS handshake", async () => {
  const { cert, private: key } = await generate([{ name: "commonName", value: "localhost" }], { keyType: "ec" });
  const listener = await listen({ host: "127.0.0.1", port: 0 }, { cert, key }, () => {});
  const dial = () => connect(Number(new URL(listener.address).port), "127.0.0.1").on("error", () => {});
  const silent = dial().resume();
  await once(silent, "connect");
  // Connections are accepted in order, so the silent one is in once a later one has been turned away.
  await new Promise((resolve) => dial().resume().end("not TLS").on("close", resolve));

  await listener.close();
  await expect.poll(() => silent.closed).toBe(true);
});
