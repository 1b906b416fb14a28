import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../base/fleet-error.ts";
import type { WatchResponse } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { AnyResource } from "../resources/kinds.ts";
import { keyOf, type Reference, referenceTo } from "../resources/resource.ts";
import type { FleetClient, Query } from "./rpc.ts";

const REDIAL_MS = 250;

/** The resources that a query matches, by `keyOf`, and those of them that have just changed. */
export interface WatchUpdate {
  readonly resources: ReadonlyMap<string, AnyResource>;
  readonly changed: readonly AnyResource[];
  readonly deleted: readonly Reference[];
}

/** Follows a query until the signal is aborted, through restarts of the controller. */
export async function* follow(
  client: FleetClient,
  { selector, withoutEntries, ...reference }: Query & { readonly withoutEntries?: boolean },
  signal: AbortSignal,
): AsyncGenerator<WatchUpdate> {
  const resources = new Map<string, AnyResource>();
  let hasConnected = false;
  while (!signal.aborted) {
    const connection = new AbortController();
    try {
      // A unary call is retried while the controller starts, and fails plainly if it does not.
      if (!hasConnected) await client.list({ reference: { ...reference, name: "-" } });
      hasConnected = true;
      const pages = client.watch(
        { reference, selector, withoutEntries },
        { signal: AbortSignal.any([signal, connection.signal]) },
      );
      let isWholeList = true;
      for await (const news of joined(pages)) {
        const changed = news.flatMap((page) => page.resources.map((text): AnyResource => JSON.parse(text)));
        const deleted = isWholeList ? missingFrom(changed, resources) : news.flatMap((page) => page.deleted);
        isWholeList = false;
        for (const resource of changed) resources.set(keyOf(referenceTo(resource)), resource);
        for (const gone of deleted) resources.delete(keyOf(gone));
        yield { resources, changed, deleted };
      }
    } catch (error) {
      if (!hasConnected || !(error instanceof FleetError && error.code === "unavailable")) throw error;
    } finally {
      connection.abort();
    }
    if (!signal.aborted) await sleep(REDIAL_MS);
  }
}

/** Yields once for each run of pages that ends in a consistent state. */
async function* joined(pages: AsyncIterable<WatchResponse>): AsyncGenerator<WatchResponse[]> {
  const run: WatchResponse[] = [];
  for await (const page of pages) {
    run.push(page);
    if (!page.more) yield run.splice(0);
  }
}

/** The resources that were deleted while there was no connection. */
function missingFrom(list: readonly AnyResource[], known: WatchUpdate["resources"]): Reference[] {
  const listed = new Set(list.map((resource) => keyOf(referenceTo(resource))));
  return [...known].flatMap(([key, resource]) => (listed.has(key) ? [] : [referenceTo(resource)]));
}
