import { setTimeout as sleep } from "node:timers/promises";
import type { DescService } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { FleetError } from "../base/fleet-error.ts";
import { type ApplyResponse, FleetService } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { KindName, ResourceOf } from "../resources/kinds.ts";
import type { Access } from "./access-file.ts";
import { refusalIn } from "./errors.ts";
import { findAccess } from "./find-access.ts";
import { LeaderResolver } from "./leader-resolver.ts";

/** A controller that is restarting is given this long, and several are given longer to elect a leader. */
const PATIENCE_MS = { alone: 3000, several: 20_000 };
const MAX_PAUSE_MS = 400;
/** These may be sent again when it is not known whether they arrived. */
const REPEATABLE = ["Apply", "List", "Sync", "Inspect", "Explain", "Survey", "ListTokens"];
/** For calls that do not wait for anything. */
const ANSWER_TIMEOUT_MS = 60_000;

/** Its calls fail with a FleetError. */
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
}: ApplyResponse): { kind: string; namespace: string | undefined; name: string; outcome: string }[] {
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
        const { code, rawMessage, metadata } = failure;
        const hadNoEffect = rawMessage.includes("ECONNREFUSED") || metadata.has("retry-after");
        const wasCutOff =
          leaders.hasSeveral &&
          ([Code.Unavailable, Code.Aborted, Code.Unknown].includes(code) || isBrokenPipe(failure));
        const isOver =
          request.signal.aborted || performance.now() - startMs > PATIENCE_MS[leaders.hasSeveral ? "several" : "alone"];
        if (request.stream || isOver || !(hadNoEffect || (wasCutOff && REPEATABLE.includes(request.method.name))))
          throw error;
        await sleep(pauseMs);
      }
    }
  };
}

/** Connect calls it an internal error when the other end closes while a request is being sent. */
const isBrokenPipe = ({ cause }: ConnectError): boolean => Object(cause).code === "EPIPE";

function explain(error: ConnectError, address: string): FleetError {
  const refusal = refusalIn(error);
  if (refusal) return refusal;
  if (error.code === Code.ResourceExhausted) {
    return new FleetError(
      "resource_exhausted",
      `this is more than the controller takes at once (${error.rawMessage}); split it`,
    );
  }
  if (/certificate|SSL|TLS/.test(error.rawMessage)) {
    const remedy = "use a config file that this controller wrote";
    return new FleetError(
      "unauthenticated",
      `cannot trust the controller at ${address} (${error.rawMessage}); ${remedy}`,
    );
  }
  if (error.code === Code.Internal && !isBrokenPipe(error)) {
    return new FleetError(
      "unavailable",
      `the controller at ${address} failed (${error.rawMessage}); its log says more`,
    );
  }
  return new FleetError(
    "unavailable",
    `cannot reach the controller at ${address} (${error.rawMessage}); check that it is running`,
  );
}
