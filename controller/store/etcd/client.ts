import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { Client, credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../../base/fleet-error.ts";
import { grpcMethod, type Method } from "../../../base/grpc-method.ts";
import { type KeyValue, KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { EtcdAddress } from "./address.ts";
import { endOf } from "./operations.ts";

const PAGE_KEYS = 2000n;
const RETRY_MS = 50;
const GIVE_UP_MS = 15_000;

/** The status codes that are not retried: another try would get the same answer, or add to the load. */
const REFUSALS = [
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.RESOURCE_EXHAUSTED,
  status.OUT_OF_RANGE,
  status.UNAUTHENTICATED,
];

/** A call that is sure to have had no effect. After any other error, it may or may not have had one. */
export class EtcdRefusal extends FleetError {}

function refusalOf(details: string, isFirstTry: boolean): FleetError {
  const message = `etcd refused: ${details}`;
  // etcd says that it is out of space for the very transaction that fills it, and yet keeps that one.
  if (details.includes("space exceeded"))
    return new FleetError("unavailable", `${message}; compact and defragment etcd, and disarm its alarm`);
  return isFirstTry ? new EtcdRefusal("unavailable", message) : new FleetError("unavailable", message);
}

export interface CallOptions {
  /** The timeout for each member that is tried. */
  readonly timeoutMs?: number;
  /** Ends the retries. Without it, the call gives up after GIVE_UP_MS. */
  readonly signal?: AbortSignal;
}

/** Calls whichever member of a cluster answers. Every call must be safe to repeat. */
export class EtcdClient {
  readonly #members: Client[];
  readonly #closing = new AbortController();
  #preferred = 0;

  constructor(readonly address: EtcdAddress) {
    const { tls } = address;
    const trust = tls ? credentials.createSsl(tls.ca, tls.key, tls.cert) : credentials.createInsecure();
    const options = {
      "grpc.enable_http_proxy": 0,
      "grpc.enable_channelz": 0,
      "grpc.use_local_subchannel_pool": 1,
      "grpc.max_receive_message_length": -1,
      "grpc.initial_reconnect_backoff_ms": 100,
      "grpc.max_reconnect_backoff_ms": 500,
    };
    this.#members = address.members.map((member) => new Client(member, trust, options));
  }

  async call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    { timeoutMs = 5000, signal = AbortSignal.timeout(GIVE_UP_MS) }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    let cause = "it was too slow";
    for (let tries = 0; !signal.aborted && !this.#closing.signal.aborted; tries++) {
      const member = this.#preferred;
      try {
        return await this.#attempt(member, method, request, timeoutMs);
      } catch (error) {
        const { code, details } = error as ServiceError;
        if (REFUSALS.includes(code)) throw refusalOf(details, tries === 0);
        cause = details;
        this.#preferred = (member + 1) % this.#members.length;
        await sleep(RETRY_MS);
      }
    }
    throw new FleetError(
      "unavailable",
      `cannot reach etcd at ${this.address.members} (${cause}); check that it runs, and --store`,
    );
  }

  /** Reads all keys under a prefix. Each page is read at the latest revision, so compaction cannot interrupt it. */
  async range(prefix: string, options?: CallOptions): Promise<KeyValue[]> {
    const pages: KeyValue[][] = [];
    for (let key: Uint8Array | undefined = Buffer.from(prefix); key; ) {
      const request = { key, rangeEnd: endOf(prefix), limit: PAGE_KEYS };
      const page: { kvs: KeyValue[]; more: boolean } = await this.call(KV.method.range, request, options);
      const last = page.kvs.at(-1);
      pages.push(page.kvs);
      key = page.more && last ? Buffer.concat([last.key, Buffer.of(0)]) : undefined;
    }
    return pages.flat();
  }

  close(): void {
    this.#closing.abort();
    for (const member of this.#members) member.close();
  }

  /** Makes one unary call. The keepalive stream can be called this way too, since it answers one request and ends. */
  #attempt<I extends DescMessage, O extends DescMessage>(
    member: number,
    method: Method<I, O>,
    request: MessageInitShape<I>,
    timeoutMs: number,
  ): Promise<MessageShape<O>> {
    const { path, requestSerialize, responseDeserialize } = grpcMethod(method);
    const metadata = new Metadata();
    // A member that is cut off from its quorum then fails at once.
    metadata.set("hasleader", "true");
    return new Promise((resolve, reject) => {
      this.#members[member]?.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadata,
        { deadline: Date.now() + timeoutMs },
        (error, response) => (response && !error ? resolve(response) : reject(error)),
      );
    });
  }
}
