import { EventEmitter, once } from "node:events";
import type { FleetClient } from "../../../client/rpc.ts";
import type { AnyResource, ResourceOf } from "../../../resources/kinds.ts";

const WATCHED = ["P4Target", "Link", "NetworkFunction", "NetworkFunctionDeployment", "FlowRule"] as const;
const TIMEOUT_MS = 90_000;

type Watched = (typeof WATCHED)[number];

/** The controller's resources, kept current by watches, so that waiting for them puts no load on the lab. */
export interface FleetView {
  all<K extends Watched>(kind: K): ResourceOf<K>[];
  /** Gives the time at which a condition was first seen to hold, in ms since 1970. */
  until(what: string, holds: () => boolean): Promise<number>;
  close(): void;
}

export async function watchFleet(client: FleetClient): Promise<FleetView> {
  const resources = new Map(WATCHED.map((kind) => [kind, new Map<string, AnyResource>()]));
  const news = new EventEmitter();
  const closing = new AbortController();
  const heard = new Set<Watched>();
  let failure: unknown;

  async function follow(kind: Watched, byName: Map<string, AnyResource>): Promise<void> {
    for await (const batch of client.watch({ reference: { kind } }, { signal: closing.signal })) {
      for (const { name } of batch.deleted) byName.delete(name);
      for (const text of batch.resources) {
        const resource: AnyResource = JSON.parse(text);
        byName.set(resource.metadata.name, resource);
      }
      if (batch.more) continue;
      heard.add(kind);
      news.emit("change");
    }
  }

  async function until(what: string, holds: () => boolean): Promise<number> {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    while (!holds()) {
      if (failure || signal.aborted) throw new Error(`gave up waiting until ${what}`, { cause: failure });
      await once(news, "change", { signal }).catch(() => {});
    }
    return Date.now();
  }

  for (const [kind, byName] of resources) {
    follow(kind, byName).catch((error: unknown) => {
      failure = error;
      news.emit("change");
    });
  }
  await until("every watch has begun", () => heard.size === WATCHED.length);
  return {
    all: <K extends Watched>(kind: K) => [...(resources.get(kind)?.values() ?? [])] as ResourceOf<K>[],
    until,
    close: () => closing.abort(),
  };
}
