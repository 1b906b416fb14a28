import { Client, type ClientDuplexStream, credentials, type StatusObject, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../base/grpc-method.ts";
import { DataplaneInterface, type PacketStreamResponse } from "../../proto/gen/p4/bm/dataplane_pb.ts";

const RETRY_MS = 10;
const MAX_REOPEN_TRIES = 100;
/** How long a frame waits for the ports, which start a moment after the first commit has returned. */
const RESEND_MS = 2000;

interface Request {
  deviceId: bigint;
  port: number;
  packet: Uint8Array;
}

export interface PacketStream {
  inject(port: number, frame: Uint8Array): void;
  /** Runs `work` with no frame in the switch. Those that come meanwhile are sent after it. */
  whileEmpty<T>(work: () => Promise<T>): Promise<T>;
  close(): void;
}

/**
 * Carries frames to and from BMv2's `--dp-grpc-server-addr`. BMv2 refuses the stream until its first
 * commit and accepts it in silence, so recent frames are kept, to be sent again after an error.
 */
export function openPacketStream(
  address: string,
  deviceId: bigint,
  onTransmit: (port: number, frame: Uint8Array) => void,
): PacketStream {
  const method = grpcMethod(DataplaneInterface.method.packetStream);
  const client = new Client(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  let stream: ClientDuplexStream<Request, PacketStreamResponse> | undefined;
  let held: { request: Request; untilMs: number }[] | undefined = [];
  let retry: NodeJS.Timeout | undefined;
  let closed = false;
  let waiting: Request[] | undefined;

  function dropExpired(): void {
    const nowMs = performance.now();
    if (held?.[0] && held[0].untilMs < nowMs) held = held.filter(({ untilMs }) => untilMs > nowMs + RESEND_MS / 4);
  }

  const dial = (): ClientDuplexStream<Request, PacketStreamResponse> =>
    client.makeBidiStreamRequest<Request, PacketStreamResponse>(
      method.path,
      method.requestSerialize,
      method.responseDeserialize,
    );

  function open(): void {
    clearTimeout(retry);
    const call = dial();
    stream = call;
    call.on("data", ({ port, packet }: PacketStreamResponse) => {
      held = undefined;
      onTransmit(port, packet);
    });
    call.on("error", () => {
      stream = undefined;
      if (!closed && !waiting) retry = setTimeout(open, RETRY_MS);
    });
    dropExpired();
    for (const { request } of held ?? []) call.write(request);
  }

  /**
   * Resolves once BMv2 has taken a new stream, since it drops what leaves its ports until then, such as replayed packets.
   * It takes one stream at a time, so it has taken ours when it refuses another.
   */
  async function reopen(): Promise<void> {
    for (let tries = 0; tries < MAX_REOPEN_TRIES && !closed; tries++) {
      if (!stream) open();
      const other = dial().on("error", () => {});
      const { code } = await new Promise<StatusObject>((resolve) => other.once("status", resolve).resume().end());
      if (code !== status.OK) break;
    }
    if (!stream && !closed) open();
  }

  function send(request: Request): void {
    if (closed) return;
    dropExpired();
    held?.push({ request, untilMs: performance.now() + RESEND_MS });
    if (!stream) open();
    else stream.write(request);
  }

  open();
  return {
    inject(port, packet) {
      if (waiting) waiting.push({ deviceId, port, packet });
      else send({ deviceId, port, packet });
    },
    async whileEmpty(work) {
      const [ending, queue] = [stream, [] as Request[]];
      waiting = queue;
      clearTimeout(retry);
      try {
        // BMv2 answers the end of the stream when it has finished with every packet.
        if (ending) await new Promise((resolve) => ending.once("status", resolve).end());
        stream = undefined;
        return await work();
      } finally {
        await reopen();
        waiting = undefined;
        for (const request of queue) send(request);
      }
    },
    close() {
      closed = true;
      clearTimeout(retry);
      stream?.cancel();
      client.close();
    },
  };
}
