import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { FleetService } from "../../../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { Explanation } from "../../../../scheduler/explain.ts";
import type { Inspection } from "../../../api/inspect.ts";
import { CLUSTER_KINDS, LOADING_KINDS, SHOWN_KINDS, type ShownKind, type Snapshot } from "./snapshot.ts";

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
  /** Those of every namespace that the token may see. Returns undefined if it may not read counters. */
  ruleCounters(): Promise<Inspection[] | undefined>;
  explain(namespace: string, name: string): Promise<Explanation | undefined>;
}

export function createFeed(token: string, namespace: string): Feed {
  const client: Client<typeof FleetService> = createClient(
    FleetService,
    createConnectTransport({ baseUrl: new URL("..", location.href).href, defaultTimeoutMs: TIMEOUT_MS }),
  );
  const options = { headers: { authorization: `Bearer ${token}` } };
  const list = (kind: ShownKind, within: string, name = "") => {
    const reference = { kind, name, namespace: CLUSTER_KINDS.some((each) => each === kind) ? "" : within };
    return client.list({ reference }, options).catch(unlessRefused);
  };
  const listAll = async (kinds: readonly ShownKind[], within: string): Promise<Snapshot> => {
    const lists = kinds.map(async (kind) => [
      kind,
      (await list(kind, within))?.resources.map((text) => JSON.parse(text)),
    ]);
    return Object.fromEntries(await Promise.all(lists));
  };
  let last: { revision: bigint | undefined; snapshot: Snapshot } | undefined;

  return {
    async snapshot() {
      const { revision, tenant } = (await list("NetworkFunction", "", NOBODY)) ?? {};
      const known = revision && revision === last?.revision ? last.snapshot : undefined;
      // Checkpoints age with no change to the store.
      if (known && !known.NetworkFunction?.some(({ status }) => status.standby)) return known;
      const [shown, everywhere] = await Promise.all([
        listAll(known ? ["NetworkFunction"] : SHOWN_KINDS, namespace),
        known?.everywhere ?? (namespace ? listAll(LOADING_KINDS, "") : undefined),
      ]);
      last = { revision, snapshot: { ...known, ...shown, everywhere, isPartial: Boolean(tenant) } };
      return last.snapshot;
    },
    async ruleCounters() {
      const answer = await client.inspect({ reference: { kind: "FlowRule" } }, options).catch(unlessRefused);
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
