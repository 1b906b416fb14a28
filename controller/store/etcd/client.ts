import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { type Client, Metadata, type ServiceError } from "@grpc/grpc-js";
import { FleetError, messageOf } from "../../../base/fleet-error.ts";
import { grpcClient } from "../../../base/grpc-client.ts";
import { grpcMethod, type Method } from "../../../base/grpc-method.ts";
import { Auth, type KeyValue, KV } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { EtcdAddress } from "./address.ts";
import { Login, needsLogin } from "./login.ts";
import { endOf } from "./operations.ts";
import { isRefusal, refusalOf } from "./refusal.ts";

const PAGE_KEYS = 2000n;
const RETRY_MS = 50;
const GIVE_UP_MS = 15_000;
const LOGIN_TIMEOUT_MS = 10_000;

export interface CallOptions {
  /** The timeout for each member that is tried. */
  readonly timeoutMs?: number;
  /** Ends the retries. Without it, the call gives up after GIVE_UP_MS. */
  readonly signal?: AbortSignal;
}

/** Calls whichever member of a cluster answers. Every call must be safe to repeat. */
export class EtcdClient {
  readonly #members: Client[];
  readonly #login: Login | undefined;
  readonly #closing = new AbortController();
  #preferred = 0;

  constructor(readonly address: EtcdAddress) {
    const { tls, user } = address;
    const options = {
      "grpc.enable_http_proxy": 0,
      "grpc.enable_channelz": 0,
      "grpc.use_local_subchannel_pool": 1,
      "grpc.max_receive_message_length": -1,
      "grpc.initial_reconnect_backoff_ms": 100,
      "grpc.max_reconnect_backoff_ms": 500,
    };
    this.#members = address.members.map((member) => grpcClient(member, tls, options));
    this.#login =
      user &&
      new Login(user, (member, request) => this.#attempt(member, Auth.method.authenticate, request, LOGIN_TIMEOUT_MS));
  }

  async call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    { timeoutMs = 5000, signal = AbortSignal.timeout(GIVE_UP_MS) }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    let cause = "it was too slow";
    let isInDoubt = false;
    let token: string | undefined;
    while (!signal.aborted && !this.#closing.signal.aborted) {
      const member = this.#preferred;
      let isSent = false;
      try {
        token = this.#login ? await this.#login.token(member, timeoutMs) : "";
        isSent = token !== undefined;
        if (isSent) return await this.#attempt(member, method, request, timeoutMs, token);
      } catch (error) {
        if (error instanceof FleetError) throw error;
        cause = (error as ServiceError).details ?? messageOf(error);
        // etcd looks at the token first, so such a call has had no effect.
        if (this.#login && needsLogin(cause)) this.#login.discard(token);
        else if (isRefusal(error as ServiceError)) throw refusalOf(cause, method.name, this.address, isInDoubt);
        else isInDoubt ||= isSent;
      }
      this.#preferred = (member + 1) % this.#members.length;
      await sleep(RETRY_MS);
    }
    // An etcd that was restored from a snapshot does not refuse a token from after it, but lets the call hang.
    this.#login?.discard(token);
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
    token?: string,
  ): Promise<MessageShape<O>> {
    const { path, requestSerialize, responseDeserialize } = grpcMethod(method);
    const metadata = new Metadata();
    // A member that is cut off from its quorum then fails at once.
    metadata.set("hasleader", "true");
    if (token) metadata.set("token", token);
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
