import type { Kind } from "./kind.ts";
import type { Resource } from "./resource.ts";
import type { ServiceGraphSpec } from "./service-graph.ts";

/**
 * A spec that a ServiceGraph had before an edit. Its revision is the graph's `metadata.generation` of that time. The
 * present spec has none, so a graph that was never edited has no history to store.
 */
export type GraphRevision = Resource<"ServiceGraphRevision", ServiceGraphSpec, Record<string, never>>;

export const graphRevision: Kind<GraphRevision> = { aliases: ["graphrevision"], namespaced: true, status: {} };
