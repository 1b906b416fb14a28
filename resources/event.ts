import type { Kind } from "./kind.ts";
import type { Reference, Resource } from "./resource.ts";

/** Something that happened to a resource. Its fields are at the top, as in Kubernetes. */
export interface Event extends Resource<"Event", undefined, undefined> {
  readonly involvedObject: Reference & { readonly uid: string };
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  readonly count: number;
  readonly lastTimestamp: string;
}

export const event: Kind<Event> = { aliases: ["event", "ev"], namespaced: true, status: undefined };
