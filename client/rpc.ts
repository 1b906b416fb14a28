import { setTimeout as sleep } from "node:timers/promises";
import type { DescService } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { FleetError } from "../base/fleet-error.ts";
import { type ApplyResponse, FleetService } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { KindName, ResourceOf } from "../resources/kinds.ts";
import type { Access } from "./access-file.ts";
import { fromConnectError } from "./errors.ts";
import { findAccess } from "./find-access.ts";
import { LeaderResolver } from "./leader-resolver.ts";

/** How long a call is retried: one controller may be restarting, and several may be electing a leader. */
const RETRY_MS = { alone: 3000, several: 20_000 };
const MAX_PAUSE_MS = 400;
/** The RPCs that are safe to send twice. */
const IDEMPOTENT = ["Apply", "List", "Sync", "Inspect", "ReadRegisters", "Explain", "Survey", "ListTokens"];
/** The deadline of a unary call that has no signal. */
const ANSWER_TIMEOUT_MS = 60_000;
/** Node's codes for a failed TLS handshake or an untrusted certificate. */
const TLS_CODES = /CERT|SSL|TLS|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^EPROTO$/;

/** A client whose calls fail with a FleetError. */
export type FleetClient = Client<typeof FleetService>;

/** Some resources of one kind. An absent name or namespace stands for all. */
export interface Query<K extends KindName = KindName> {
  readonly kind: K;
  readonly name?: string | undefined;
  readonly namespace?: string | undefined;
  readonly selector?: string | undefined;
}

export function connect({ config }: { readonly config?: string | undefined }): FleetClient {
  return connectTo(findAccess(config, "admin.json"));
}

export const connectTo = (access: Access): FleetClient => clientOf(FleetService, access);

export function clientOf<Service extends DescService>(service: Service, access: Access): Client<Service> {
  const leaders = new LeaderResolver(access);
  const transport = createConnectTransport({
    baseUrl: access.address,
    httpVersion: "1.1",
    nodeOptions: { ca: access.ca, servername: access.serverName },
    interceptors: [calling(access, leaders), leaders.interceptor],
  });
  const client: Record<string, unknown> = createClient(service, transport);
  const explained = (error: unknown): never => {
    throw explain(ConnectError.from(error), access.address);
  };
  const calls = service.methods.map(({ localName, methodKind }) => {
    const call = client[localName] as (request: object, options?: object) => unknown;
    const unary = (request: object, options?: { signal?: AbortSignal }): Promise<unknown> =>
      Promise.resolve(call(request, options?.signal ? options : { timeoutMs: ANSWER_TIMEOUT_MS, ...options })).catch(
        explained,
      );
    async function* stream(request: object, options?: object): AsyncIterable<unknown> {
      try {
        yield* call(request, options) as AsyncIterable<unknown>;
      } catch (error) {
        explained(error);
      }
    }
    return [localName, methodKind === "unary" ? unary : stream];
  });
  return Object.fromEntries(calls) as Client<Service>;
}

export async function list<K extends KindName>(
  client: FleetClient,
  { selector, ...reference }: Query<K>,
): Promise<ResourceOf<K>[]> {
  const { resources } = await client.list({ reference, selector });
  return resources.map((text) => JSON.parse(text));
}

/** What an apply did to each resource, as plain data. */
export function resultsOf({
  results,
}: Pick<ApplyResponse, "results">): { kind: string; namespace: string | undefined; name: string; outcome: string }[] {
  return results.flatMap(({ reference, outcome }) =>
    reference
      ? [{ kind: reference.kind, namespace: reference.namespace || undefined, name: reference.name, outcome }]
      : [],
  );
}

/** Sends the token, and repeats a call that had no effect, or that would have the same one again at another leader. */
function calling({ token }: Access, leaders: LeaderResolver): Interceptor {
  return (next) => async (request) => {
    request.header.set("authorization", `Bearer ${token}`);
    const startMs = performance.now();
    for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, MAX_PAUSE_MS)) {
      try {
        return await next(request);
      } catch (error) {
        const failure = ConnectError.from(error);
        const { code, metadata } = failure;
        const hadNoEffect = causeCode(failure) === "ECONNREFUSED" || metadata.has("retry-after");
        const wasCutOff =
          leaders.hasSeveral &&
          ([Code.Unavailable, Code.Aborted, Code.Unknown].includes(code) || causeCode(failure) === "EPIPE");
        const isOver =
          request.signal.aborted || performance.now() - startMs > RETRY_MS[leaders.hasSeveral ? "several" : "alone"];
        if (request.stream || isOver || !(hadNoEffect || (wasCutOff && IDEMPOTENT.includes(request.method.name))))
          throw error;
        await sleep(pauseMs);
      }
    }
  };
}

/** Node's code for the error under a failed call. Connect reports EPIPE as Internal, though the peer only closed. */
const causeCode = ({ cause }: ConnectError): string => String(Object(cause).code);

/** Why a call to the controller at `address` failed, in words for its user. */
export function explain(error: ConnectError, address: string): FleetError {
  const sent = fromConnectError(error);
  if (sent) return sent;
  const [code, why] = [causeCode(error), `(${error.rawMessage})`];
  const controller = `the controller at ${address}`;
  if (error.code === Code.ResourceExhausted) {
    return new FleetError("resource_exhausted", `this is more than the controller takes at once ${why}; split it`);
  }
  if (TLS_CODES.test(code)) {
    const remedy = "use a config file that this controller wrote";
    return new FleetError("unauthenticated", `cannot trust ${controller} ${why}; ${remedy}`);
  }
  return error.code === Code.Internal && code !== "EPIPE"
    ? new FleetError("unavailable", `${controller} failed ${why}; its log says more`)
    : new FleetError("unavailable", `cannot reach ${controller} ${why}; check that it is running`);
}
