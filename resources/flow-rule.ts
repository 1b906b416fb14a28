import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import type { Condition } from "./conditions.ts";
import { type FlowMatch, matchFields, resolutionFields, testsOf } from "./flow-match.ts";
import type { Kind } from "./kind.ts";
import { namedPort, parseNamedPort } from "./port.ts";
import { seconds, wholeNumber } from "./quantity.ts";
import type { Resource } from "./resource.ts";

export const TOP_PRIORITY = 0xffff;

/** The port that `actions` sends to. Undefined for DROP. */
export function outputOf(actions: string): string | undefined {
  if (/^\s*drop\s*$/i.test(actions)) return undefined;
  const [, port] = /^\s*output\s*=\s*([^\s,]+)\s*$/i.exec(actions) ?? [];
  if (!port) throw invalid(`${JSON.stringify(actions)} is not an action; write OUTPUT=PORT, with one port, or DROP`);
  parseNamedPort(port);
  return port;
}

const spec = checked(
  z.strictObject({
    priority: wholeNumber(TOP_PRIORITY).default(0),
    /** How long the rule lasts from when it first becomes active. 0 is for ever. */
    hardTimeout: seconds.optional(),
    ingressPort: namedPort,
    ...matchFields,
    ...resolutionFields,
    actions: checked(z.union([z.string(), z.tuple([z.string()]).transform(([only]) => only)]), outputOf),
  }),
  testsOf,
);

/** Where a packet enters or leaves the fabric. Slot 0's ports are the switch's own. */
export interface AttachmentPoint {
  readonly target: string;
  readonly slot: number;
  readonly port: number;
  /** The name and uid of the NF or Endpoint that is there. An NF's uid here is its instance id. */
  readonly name: string;
  readonly uid: string;
}

/** One link of a path: out of port `out` of the target before, and into port `in` of `to`. */
export interface Hop {
  readonly out: number;
  readonly to: string;
  readonly in: number;
}

export interface Path {
  readonly to: AttachmentPoint;
  /** NSH's service path id. 0 when no link is crossed. */
  readonly path: number;
  readonly crossings: readonly Hop[];
}

/** The paths from one replica of a rule's source. With none, its packets are dropped and counted. */
export interface Branch {
  readonly from: AttachmentPoint;
  readonly legs: readonly Path[];
}

/** A rule as the switches carry it out. */
export interface Route {
  readonly priority: number;
  readonly match: FlowMatch;
  readonly branches: readonly Branch[];
  /**
   * Where it leads to several replicas of a stateful function: the buckets of each owner, by uid, as a mask in hex.
   * The paths to the other replicas carry nothing.
   */
  readonly owners?: Readonly<Record<string, string>> | undefined;
}

/** A target that has yet to acknowledge the branch from the NF or Endpoint whose uid is `source`. */
export interface Awaited {
  readonly source: string;
  readonly target: string;
}

export interface RuleCounters {
  readonly packets: number;
  readonly bytes: number;
  /** Packets that matched a DROP, or came while the rule's output was missing. */
  readonly droppedPackets: number;
  readonly droppedBytes: number;
}

export function sumCounters(parts: readonly Record<keyof RuleCounters, number | bigint>[]): RuleCounters {
  const total = (key: keyof RuleCounters): number => parts.reduce((sum, each) => sum + Number(each[key]), 0);
  return {
    packets: total("packets"),
    bytes: total("bytes"),
    droppedPackets: total("droppedPackets"),
    droppedBytes: total("droppedBytes"),
  };
}

export interface FlowRuleStatus {
  readonly phase: "Pending" | "Active" | "Expired";
  /** When `hardTimeout` runs out. */
  readonly expiresAt?: string | undefined;
  /** Where an Expired rule's packets were counted. Those switches keep its counters until all have been read. */
  readonly countedAt?: readonly Pick<AttachmentPoint, "target" | "slot">[] | undefined;
  /** What an Expired rule had counted. Unset until it has been read, and for good if a switch has lost its part. */
  readonly finalCounters?: RuleCounters | undefined;
  /** The route that classifies packets. */
  readonly route?: Route | undefined;
  /** Paths that switches have ready for the next route, or keep for packets of the last one. */
  readonly spareLegs?: readonly Branch[] | undefined;
  /** When the spare paths may go. Set once nothing is sent on them any more. */
  readonly spareUntil?: string | undefined;
  /** Paths to standbys and from them, which carry nothing until a promotion. Empty if a fabric has no room for them. */
  readonly standbyLegs?: readonly Branch[] | undefined;
  /** Unset once every target has the route. A silent agent's target stays here until the agent is back. */
  readonly awaited?: readonly Awaited[] | undefined;
  /** Ready: the switches carry out the spec. */
  readonly conditions: readonly Condition[];
}

export type FlowRule = Resource<"FlowRule", z.infer<typeof spec>, FlowRuleStatus>;

export const flowRule: Kind<FlowRule> = {
  aliases: ["flowrule", "rule", "fr"],
  namespaced: true,
  spec,
  status: { phase: "Pending", conditions: [] },
};

/** The branches of a rule that packets may be on: its route's and the spares. */
export function branchesOf({ route, spareLegs = [] }: FlowRuleStatus): Branch[] {
  return [...(route?.branches ?? []), ...spareLegs];
}

/** All the branches whose paths the switches have: those, and the standbys'. */
export const laidBranchesOf = (status: FlowRuleStatus): Branch[] => [
  ...branchesOf(status),
  ...(status.standbyLegs ?? []),
];
