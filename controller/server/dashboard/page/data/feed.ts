import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { FleetService } from "../../../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { Explanation } from "../../../../scheduler/explain.ts";
import type { Inspection } from "../../../api/inspect.ts";
import { CLUSTER_KINDS, SHOWN_KINDS, type ShownKind, type Snapshot } from "./snapshot.ts";

const TIMEOUT_MS = 20_000;
/** No resource can have this name, so listing it costs only the store's revision. */
const NOBODY = "-";

/**
 * The page's calls. They poll and do not Watch: a browser has six connections to a host for all its
 * tabs, and a Watch for each kind would take more.
 */
export interface Feed {
  /** Returns the very same object while nothing has changed. */
  snapshot(): Promise<Snapshot>;
  /** Returns undefined if the token may not read counters. */
  ruleCounters(): Promise<Inspection[] | undefined>;
  explain(namespace: string, name: string): Promise<Explanation | undefined>;
}

export function createFeed(token: string, namespace: string): Feed {
  const client: Client<typeof FleetService> = createClient(
    FleetService,
    createConnectTransport({ baseUrl: new URL("..", location.href).href, defaultTimeoutMs: TIMEOUT_MS }),
  );
  const options = { headers: { authorization: `Bearer ${token}` } };
  const list = (kind: ShownKind, name = "") => {
    const reference = { kind, name, namespace: CLUSTER_KINDS.some((each) => each === kind) ? "" : namespace };
    return client.list({ reference }, options).catch(unlessRefused);
  };
  let last: { revision: bigint | undefined; snapshot: Snapshot } | undefined;

  return {
    async snapshot() {
      const revision = (await list("NetworkFunction", NOBODY))?.revision;
      const known = revision && revision === last?.revision ? last.snapshot : undefined;
      // Checkpoints age with no change to the store.
      if (known && !known.NetworkFunction?.some(({ status }) => status.standby)) return known;
      const lists = (known ? (["NetworkFunction"] as const) : SHOWN_KINDS).map(async (kind) => [
        kind,
        (await list(kind))?.resources.map((text) => JSON.parse(text)),
      ]);
      last = { revision, snapshot: { ...known, ...Object.fromEntries(await Promise.all(lists)) } };
      return last.snapshot;
    },
    async ruleCounters() {
      const answer = await client.inspect({ reference: { kind: "FlowRule", namespace } }, options).catch(unlessRefused);
      return answer && JSON.parse(answer.json);
    },
    async explain(namespace, name) {
      const reference = { kind: "NetworkFunction", namespace, name };
      const answer = await client.explain({ reference }, options).catch(unlessRefused);
      return answer && JSON.parse(answer.json);
    },
  };
}

function unlessRefused(error: unknown): undefined {
  if (ConnectError.from(error).code !== Code.PermissionDenied) throw error;
}
