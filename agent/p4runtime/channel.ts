import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { type Client, type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import { type ClientTls, grpcClient } from "../../base/grpc-client.ts";
import { grpcMethod, type Method } from "../../base/grpc-method.ts";

/** grpc-js reports a cut stream, or a reply cut short, as INTERNAL, which a switch may also mean. */
const CUT = /RST_STREAM|parsing error|internal client error/i;
const IN_TRANSIT = [status.UNAVAILABLE, status.CANCELLED, status.DEADLINE_EXCEEDED];

export type SwitchTls = ClientTls;

/** One connection to a switch. It sends no HTTP/2 pings, which a default gRPC server answers with GOAWAY. */
export function openChannel(address: string, tls: SwitchTls | undefined): Client {
  return grpcClient(address, tls, {
    "grpc.enable_http_proxy": 0,
    "grpc.enable_channelz": 0,
    "grpc.enable_retries": 0,
    "grpc.service_config_disable_resolution": 1,
    // Otherwise a new channel would inherit the old one's dead connection, and its back-off.
    "grpc.use_local_subchannel_pool": 1,
    // BMv2 answers a Read in one message, however large.
    "grpc.max_receive_message_length": -1,
    "grpc-node.max_session_memory": Number.MAX_SAFE_INTEGER,
  });
}

/**
 * Makes a unary or server-streaming call and collects its responses. A Buffer is a request that is packed already.
 * It rejects with grpc-js's ServiceError.
 */
export function call<I extends DescMessage, O extends DescMessage>(
  channel: Client,
  method: Method<I, O>,
  request: MessageInitShape<I> | Buffer,
  { timeoutMs, signal }: { timeoutMs: number; signal: AbortSignal },
): Promise<MessageShape<O>[]> {
  const { path, requestSerialize, responseDeserialize } = grpcMethod(method);
  const serialize = (): Buffer => (Buffer.isBuffer(request) ? request : requestSerialize(request));
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const responses: MessageShape<O>[] = [];
    const deadline = Date.now() + timeoutMs;
    const stream = channel.makeServerStreamRequest(path, serialize, responseDeserialize, request, { deadline });
    const cancel = (): void => stream.cancel();
    signal.addEventListener("abort", cancel);
    stream.on("status", () => signal.removeEventListener("abort", cancel));
    stream.on("data", (response: MessageShape<O>) => responses.push(response));
    stream.on("error", reject);
    stream.on("end", () => resolve(responses));
  });
}

/** The switch heard a call and said no. The session goes on. */
export class Refused extends FleetError {
  constructor(
    address: string,
    what: string,
    readonly status: status,
    readonly reason: string,
  ) {
    super("failed_precondition", `switch ${address} refused ${what}: ${reason}`);
  }
}

/** A status in words. BMv2 often gives a code and no text. */
export function reasonOf(code: number, text: string): string {
  const name = status[code] ?? `code ${code}`;
  return text ? `${text} (${name})` : `${name}, with no reason given`;
}

/** Tells a refusal from a call whose outcome is unknown, which is nobody's mistake and is worth another try. */
export function failureOf(address: string, what: string, { code, details }: ServiceError): FleetError {
  if (IN_TRANSIT.includes(code) || (code === status.INTERNAL && CUT.test(details))) {
    const cause = /Last error: (?:Error: )?(.*?)\.?(?: \(\d{4}-.*| Resolution note.*)?$/s.exec(details)?.[1] ?? details;
    return new FleetError("unavailable", `cannot reach switch ${address} (${cause.trim()})`);
  }
  return new Refused(address, what, code, reasonOf(code, details));
}
