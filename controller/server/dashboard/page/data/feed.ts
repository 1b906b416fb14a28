import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { FleetService, type ReadRegistersResponse } from "../../../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { type Resource, referenceTo } from "../../../../../resources/resource.ts";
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
  /** Of every one that the token may see. Returns undefined if it may not read them. */
  counters(kind: "FlowRule" | "Link"): Promise<Inspection[] | undefined>;
  explain(namespace: string, name: string): Promise<Explanation | undefined>;
  /** With at most `limit` rows of each table and counter. Returns undefined if the token may not read them. */
  inspect(resource: Resource, limit: number): Promise<Inspection | undefined>;
  /** The first part of an NF's registers, which is at most about 1 MB. */
  registers(nf: Resource): Promise<ReadRegistersResponse | undefined>;
}

export function createFeed(token: string, namespace: string): Feed {
  const client: Client<typeof FleetService> = createClient(
    FleetService,
    createConnectTransport({ baseUrl: new URL("..", location.href).href, defaultTimeoutMs: TIMEOUT_MS }),
  );
  const options = { headers: { authorization: `Bearer ${token}` } };
  const list = (kind: ShownKind, name = "") => {
    // What takes up room is wanted from every namespace, even in a view of one.
    const isEverywhere = [...CLUSTER_KINDS, ...LOADING_KINDS].some((each) => each === kind);
    const reference = { kind, name, namespace: isEverywhere ? "" : namespace };
    return client.list({ reference }, options).catch(unlessRefused);
  };
  const listAll = async (kinds: readonly ShownKind[]): Promise<Snapshot> => {
    const lists = kinds.map(async (kind) => [kind, (await list(kind))?.resources.map((text) => JSON.parse(text))]);
    return Object.fromEntries(await Promise.all(lists));
  };
  let last: { revision: bigint | undefined; listed: Snapshot; snapshot: Snapshot } | undefined;

  return {
    async snapshot() {
      const { revision, tenant } = (await list("NetworkFunction", NOBODY)) ?? {};
      const known = revision && revision === last?.revision ? last : undefined;
      // Checkpoints age with no change to the store.
      if (known && !known.snapshot.NetworkFunction?.some(({ status }) => status.standby)) return known.snapshot;
      const listed = { ...known?.listed, ...(await listAll(known ? ["NetworkFunction"] : SHOWN_KINDS)) };
      last = { revision, listed, snapshot: viewOf(listed, namespace, tenant) };
      return last.snapshot;
    },
    async counters(kind) {
      const answer = await client.inspect({ reference: { kind } }, options).catch(unlessRefused);
      return answer && JSON.parse(answer.json);
    },
    async explain(namespace, name) {
      const reference = { kind: "NetworkFunction", namespace, name };
      const answer = await client.explain({ reference }, options).catch(unlessRefused);
      return answer && JSON.parse(answer.json);
    },
    async inspect(resource, limit) {
      const request = { reference: referenceTo(resource), entries: true, limit };
      const answer = await client.inspect(request, options).catch(unlessRefused);
      return answer && JSON.parse(answer.json)[0];
    },
    registers: (nf) =>
      client.readRegisters({ selection: { reference: referenceTo(nf) } }, options).catch(unlessRefused),
  };
}

/** Narrows the kinds that were listed for every namespace to one. A tenant may see no other than its own. */
function viewOf(listed: Snapshot, namespace: string, tenant: string | undefined): Snapshot {
  const isPartial = Boolean(tenant);
  if (!namespace) return { ...listed, isPartial };
  const mayLook = !tenant || tenant === namespace;
  const own = LOADING_KINDS.map((kind) => [
    kind,
    mayLook ? listed[kind]?.filter(({ metadata }) => metadata.namespace === namespace) : undefined,
  ]);
  return { ...listed, ...Object.fromEntries(own), everywhere: listed, isPartial };
}

function unlessRefused(error: unknown): undefined {
  if (ConnectError.from(error).code !== Code.PermissionDenied) throw error;
}
