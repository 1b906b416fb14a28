import { z } from "zod";
import type { Failures } from "./failures.ts";
import type { Kind } from "./kind.ts";
import { switchPort } from "./port.ts";
import { bandwidth, latency } from "./quantity.ts";
import type { Resource } from "./resource.ts";

export const DEFAULT_BANDWIDTH = "1Gbps";

const spec = z.strictObject({
  a: switchPort,
  b: switchPort,
  bandwidth: bandwidth.default(DEFAULT_BANDWIDTH),
  latency: latency.optional(),
  mtu: z.int().min(68).optional(),
});

export interface LinkStatus {
  /** Unknown until probes have crossed it. Paths avoid only a link that is Down. */
  readonly phase: "Up" | "Down" | "Unknown";
  /** Found by probes, and not declared by an admin. */
  readonly discovered?: boolean | undefined;
  /** The share of recent probes that were lost. */
  readonly loss?: number | undefined;
  /** Set while it is Down for the state of an interface at one of its ends. */
  readonly portDown?: true | undefined;
  readonly failures?: Failures | undefined;
}

export type Link = Resource<"Link", z.infer<typeof spec>, LinkStatus>;

export const link: Kind<Link> = { aliases: ["link"], namespaced: false, spec, status: { phase: "Unknown" } };
