import { z } from "zod";
import type { Failures } from "./failures.ts";
import type { Hop } from "./flow-rule.ts";
import type { Kind } from "./kind.ts";
import { mtu, parseSwitchPort, switchPort } from "./port.ts";
import { bandwidth, latency } from "./quantity.ts";
import type { Resource } from "./resource.ts";

export const DEFAULT_BANDWIDTH = "1Gbps";

const spec = z.strictObject({
  a: switchPort,
  b: switchPort,
  bandwidth: bandwidth.default(DEFAULT_BANDWIDTH),
  latency: latency.optional(),
  mtu: mtu.optional(),
});

/** A way round a Link, which the switches at its ends take by themselves when it is cut. */
export interface Detour {
  readonly id: number;
  /** Ready while probes come back through it. */
  readonly phase: "Pending" | "Ready" | "InUse";
  /** From the Link's end `a` to its end `b`, and the names of the Links that these cross. */
  readonly hops: readonly Hop[];
  readonly links: readonly string[];
  /** Those of its Links that lack the bandwidth for what graphs have booked on the protected one. */
  readonly overloads?: readonly string[] | undefined;
}

/** The condition of an Active FlowRule or a Running graph that says whether each Link that it crosses has a detour. */
export const PROTECTED = "Protected";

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
  /** Set while a path crosses it, and there is another way between its ends. */
  readonly detour?: Detour | undefined;
}

export type Link = Resource<"Link", z.infer<typeof spec>, LinkStatus>;

/** The targets along a Link's detour, from its end `a`. */
export function detourTargetsOf({ spec, status }: Link): string[] {
  return status.detour ? [parseSwitchPort(spec.a).target, ...status.detour.hops.map(({ to }) => to)] : [];
}

export const link: Kind<Link> = { aliases: ["link"], namespaced: false, spec, status: { phase: "Unknown" } };
