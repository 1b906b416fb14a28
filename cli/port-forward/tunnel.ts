import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { FleetError } from "../../base/fleet-error.ts";
import { pack } from "../../bmv2/switch/p4runtime/protocol.ts";
import { dialTunnel, MOVED, REPLICA_HEADER, type TunnelRequest } from "../../client/tunnel.ts";
import {
  type AgentFrame,
  AgentFrameSchema,
  type ForwarderFrame,
  ForwarderFrameSchema,
  type HelloSchema,
  type Welcome,
} from "../../proto/gen/p4fleet/v1/tunnel_pb.ts";

/** How long a forwarder that stops waits for the agent to finish what it was sent. */
const STOPPING_MS = 1000;

type FrameKind = Exclude<MessageInitShape<typeof ForwarderFrameSchema>, ForwarderFrame>["kind"];

/** The forwarder's end of one tunnel, from the agent's Welcome on. */
export interface Tunnel extends Pick<Welcome, "life" | "memory"> {
  /** The name of the NF that it leads to. */
  readonly replica: string;
  /** False once the forwarder has said its last word. Answers may still arrive. */
  readonly isOpen: boolean;
  send(id: bigint, kind: FrameKind): void;
}

export interface TunnelListener {
  onWelcome(tunnel: Tunnel): void;
  onFrame(frame: AgentFrame): void;
}

/** Dials one tunnel, and resolves when that has closed. It rejects with a FleetError if there was no Welcome. */
export async function runTunnel(
  request: TunnelRequest,
  hello: MessageInitShape<typeof HelloSchema>,
  listener: TunnelListener,
): Promise<void> {
  const { socket, headers } = await dialTunnel(request);
  let [isWelcomed, hasLeft] = [false, false];
  const isOpen = (): boolean => !hasLeft && socket.readyState === socket.OPEN;
  const send: Tunnel["send"] = (id, kind) => isOpen() && socket.send(pack(ForwarderFrameSchema, { id, kind }));
  function leave(): void {
    send(0n, { case: "bye", value: true });
    hasLeft = true;
  }
  function stop(): void {
    leave();
    setTimeout(() => socket.terminate(), STOPPING_MS).unref();
  }

  function take(frame: AgentFrame): void {
    if (frame.kind.case === "leave") leave();
    else if (frame.kind.case !== "welcome") listener.onFrame(frame);
    else if (isOpen() && !isWelcomed) {
      isWelcomed = true;
      const { life, memory } = frame.kind.value;
      listener.onWelcome({
        life,
        memory,
        replica: String(headers[REPLICA_HEADER]),
        get isOpen() {
          return isOpen();
        },
        send,
      });
    }
  }

  const closed = new Promise((resolve) => socket.once("close", resolve));
  socket.on("message", (message: Buffer, isBinary) => {
    try {
      if (isBinary) take(fromBinary(AgentFrameSchema, message));
      else if (String(message) === MOVED) leave();
    } catch {
      socket.terminate();
    }
  });
  socket.resume();
  send(0n, { case: "hello", value: hello });
  request.signal.addEventListener("abort", stop);
  if (request.signal.aborted) stop();
  await closed;
  request.signal.removeEventListener("abort", stop);
  if (!isWelcomed) throw new FleetError("unavailable", "the NF's agent hung up");
}
