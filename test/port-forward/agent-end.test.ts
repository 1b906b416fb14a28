import { EventEmitter } from "node:events";
import { setImmediate } from "node:timers/promises";
import { fromBinary } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { createTunnels } from "../../agent/nf-switch/tunnel/tunnels.ts";
import { pack, StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { ReadRequestSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { AgentFrameSchema, ForwarderFrameSchema } from "../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import { entity } from "../support/client-entities.ts";

/** The agent's end of a tunnel whose forwarder reads nothing, to an NF that gives a large answer to any query. */
async function openStalledTunnel() {
  const [frames, unsent, watchers] = [[], [], []];
  const socket = Object.assign(new EventEmitter(), {
    pause() {},
    resume() {},
    terminate() {},
    send(frame, onSent) {
      frames.push(fromBinary(AgentFrameSchema, frame).kind.case);
      if (onSent) unsent.push(onSent);
    },
  });
  const entities = {
    life: async () => ({ id: "first" }),
    read: vi.fn(async () => [entity("tableEntry", { metadata: Buffer.alloc(100_000) })]),
    watch: (_uid, listener) => watchers.push(listener) && (() => {}),
  };
  const tunnels = createTunnels({
    settings: { name: "s1", log: pino({ level: "silent" }), switch: { address: "127.0.0.1:1" } },
    folder: { state: { assignment: { residents: [{ uid: "nf" }] } } },
    entities,
  });
  await tunnels.open("nf", false, async () => socket);
  const send = (id, kind) => socket.emit("message", pack(ForwarderFrameSchema, { id, kind }));
  const close = () => {
    socket.emit("close");
    for (const onSent of unsent.splice(0)) onSent();
  };
  onTestFinished(close);
  send(0n, { case: "hello", value: { forwarder: "only" } });
  return { entities, frames, send, close, announce: (life) => watchers.map((listener) => listener(life)) };
}

test("reads that nobody collects keep two answers in the agent's memory, and the rest end with their tunnel", async () => {
  const { entities, frames, send, close } = await openStalledTunnel();
  const value = pack(ReadRequestSchema, { entities: [entity("tableEntry")] });
  for (let id = 1n; id <= 8n; id++) send(id, { case: "call", value: { request: { case: "read", value } } });
  await setImmediate();
  expect(entities.read).toHaveBeenCalledTimes(2);
  close();
  await expect.poll(() => frames.filter((kind) => kind === "result")).toHaveLength(8);
  expect(entities.read).toHaveBeenCalledTimes(2);
});

test("a forwarder is sent away when its NF's state is lost, even while the switch cannot be reached", async () => {
  const { entities, frames, announce } = await openStalledTunnel();
  entities.life = () => Promise.reject(new StatusError(status.UNAVAILABLE, "the switch is away"));
  announce("first");
  expect(frames).toEqual(["welcome"]);
  announce("second");
  expect(frames).toEqual(["welcome", "leave"]);
});
