import { once } from "node:events";
import { fromBinary } from "@bufbuild/protobuf";
import { FleetError } from "../../base/fleet-error.ts";
import type { Access } from "../../client/access-file.ts";
import { LeaderResolver } from "../../client/leader-resolver.ts";
import { CAPTURE_PATH, dialTunnel } from "../../client/tunnel.ts";
import { type CaptureBatch, CaptureBatchSchema } from "../../proto/gen/p4fleet/v1/capture_pb.ts";

/** How long the agents have to send their last batches. */
const FINISHING_MS = 5000;

export interface CaptureRequest {
  readonly access: Access;
  readonly namespace: string;
  /** As in a FlowRule. */
  readonly port: string;
  /** As FIELD=VALUE, with a FlowRule's fields. */
  readonly match: readonly string[];
  /** Each frame is taken with a chance of one in two to this power. */
  readonly halvings: number;
}

export interface Listener {
  onBatch(batch: CaptureBatch): void;
  /** Word of frames that are missed and not counted, as at a place that the controller cannot hear. */
  onNotice(text: string): void;
}

export interface Capture {
  /** Resolves after the last batch. It rejects if the tunnel breaks, or the listener throws. */
  listen(listener: Listener): Promise<void>;
  stop(): void;
}

/** Resolves once the switches are copying the port's frames. None is lost until `listen` is called. */
export async function openCapture({ access, namespace, port, match, halvings }: CaptureRequest): Promise<Capture> {
  const { socket } = await dialTunnel({
    controllers: access,
    leaders: new LeaderResolver(access),
    token: access.token,
    path: CAPTURE_PATH,
    query: { namespace, port, match, halvings: String(halvings) },
    signal: new AbortController().signal,
  });
  let deadline: NodeJS.Timeout | undefined;
  let isCutShort = false;
  function cutShort(): void {
    isCutShort = true;
    socket.terminate();
  }
  return {
    async listen({ onBatch, onNotice }) {
      let failure: unknown;
      socket.on("message", (message: Buffer, isBinary) => {
        try {
          if (isBinary) onBatch(fromBinary(CaptureBatchSchema, message));
          else onNotice(message.toString());
        } catch (error) {
          failure ??= error;
          socket.terminate();
        }
      });
      socket.resume();
      await once(socket, "close").catch(() => {});
      clearTimeout(deadline);
      if (failure) throw failure;
      if (isCutShort)
        onNotice("the end of the capture went unanswered, so the last frames may be missed and not counted");
      if (!deadline)
        throw new FleetError("unavailable", "the capture ended, because the controller was lost; start it again");
    },
    stop() {
      if (deadline) return;
      socket.send(new Uint8Array());
      socket.resume();
      deadline = setTimeout(cutShort, FINISHING_MS).unref();
    },
  };
}
