import type { Writable } from "node:stream";
import { Client, credentials, Server, ServerCredentials, type ServiceError, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../base/grpc-method.ts";
import { SetForwardingPipelineConfigRequest_Action as Action, P4Runtime } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

const UNBOUNDED = { "grpc.max_receive_message_length": -1, "grpc.enable_http_proxy": 0 };
const same = (bytes: Buffer) => bytes;

/** `hang` never answers, and an error is the answer. Neither call reaches the switch. `cut` loses the reply instead. */
export type Verdict = "hang" | "cut" | Partial<ServiceError> | undefined;

/** Stands between an agent and its switch, to see the calls and to make them fail. */
export async function startRelay(target: string) {
  const client = new Client(target, credentials.createInsecure(), UNBOUNDED);
  const server = new Server(UNBOUNDED);
  const streamChannel = grpcMethod(P4Runtime.method.streamChannel);
  let stream: Writable | undefined;
  const relay = {
    /** Method names, and for a push its action. */
    calls: [] as string[],
    intercept: (_call: string): Verdict => undefined,
    /** Asked of each message on the stream to the switch. */
    passesPacket: (): boolean | undefined => true,
    count: (...names: string[]) => relay.calls.filter((call) => names.includes(call)).length,
    address: "",
    /** Sends a packet-out on the latest stream, as if its client had. */
    packetOut: (payload: Uint8Array) =>
      stream?.write(streamChannel.requestSerialize({ update: { case: "packet", value: { payload } } })),
    stop() {
      server.forceShutdown();
      client.close();
    },
  };
  const setPipeline = grpcMethod(P4Runtime.method.setForwardingPipelineConfig);

  for (const method of P4Runtime.methods) {
    const { path } = grpcMethod(method);
    const forward = (call) => {
      const isStream = method.methodKind === "bidi_streaming";
      const name =
        path === setPipeline.path ? Action[setPipeline.requestDeserialize(call.request).action] : method.name;
      relay.calls.push(name);
      const verdict = relay.intercept(name);
      if (verdict === "hang") return;
      if (typeof verdict === "object") return call.emit("error", verdict);
      const upstream = client.makeBidiStreamRequest(path, same, same);
      if (isStream) stream = upstream;
      if (isStream) call.on("data", (bytes) => relay.passesPacket() && upstream.write(bytes));
      else upstream.end(call.request);
      const cut = () => call.emit("error", { code: status.UNAVAILABLE, details: "the reply was cut" });
      call.on("cancelled", () => upstream.cancel());
      upstream.on("data", (bytes) => verdict !== "cut" && call.write(bytes));
      upstream.on("error", (error) => call.emit("error", error));
      upstream.on("end", () => (verdict === "cut" ? cut() : call.end()));
    };
    server.register(path, forward, same, same, method.methodKind === "bidi_streaming" ? "bidi" : "serverStream");
  }
  const port = await new Promise((resolve, reject) =>
    server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  relay.address = `127.0.0.1:${port}`;
  return relay;
}
