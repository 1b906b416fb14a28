import type { z } from "zod";
import type { Resource } from "./resource.ts";

/** All that the store, the API and the CLI need to know of a kind of resource. */
export interface Kind<R extends Resource> {
  /** What the CLI calls it, besides its name and that name's plural. The first is used in output. */
  readonly aliases: readonly string[];
  readonly namespaced: boolean;
  /** Absent for a kind that only the controller makes. */
  readonly spec?: z.ZodType<R["spec"]>;
  /** The status of a resource that has just been created. */
  readonly status: R["status"];
  /** Whether IML has this kind too, so that its apiVersions are read. */
  readonly inIml?: boolean;
}
