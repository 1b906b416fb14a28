import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import { type Condition, conditionOf, PROGRESSING, SCHEDULED } from "./conditions.ts";
import { matchFields, testsOf } from "./flow-match.ts";
import type { Kind } from "./kind.ts";
import { type BookedPath, MAKING_ROOM, type MovePlan } from "./move-plan.ts";
import { checkCpuPort, highestPriority, networkFunctionFields } from "./network-function.ts";
import { namedPort } from "./port.ts";
import { bandwidth, latency } from "./quantity.ts";
import { labels, name, type Resource } from "./resource.ts";
import { spreadBy } from "./spread.ts";
import { standbyFields } from "./standby.ts";

const MAX_LINKS = 1000;
const MAX_REPLICAS = 1000;

const graphFunction = checked(
  networkFunctionFields.extend({
    replicas: z.int().min(0).max(MAX_REPLICAS).optional(),
    spreadBy: spreadBy.optional(),
    ...standbyFields,
    labels: labels.optional(),
    annotations: labels.optional(),
    /** Handed to its Deployment, whose schema checks it at admission. */
    strategy: z.record(z.string(), z.unknown()).optional(),
  }),
  checkCpuPort,
);
export type GraphFunction = z.infer<typeof graphFunction>;

const link = z.strictObject({
  from: namedPort,
  to: namedPort,
  match: checked(z.strictObject(matchFields), testsOf).optional(),
  bandwidth: bandwidth.optional(),
  maxLatency: latency.optional(),
  oneWay: z.boolean().optional(),
});
export type GraphLink = z.infer<typeof link>;

const spec = checked(
  z.strictObject({
    functions: z.record(name, graphFunction).default({}),
    links: z.array(link).max(MAX_LINKS).optional(),
    chain: z.array(name).max(MAX_LINKS).optional(),
    /** Spreads the replicas of all its functions, taken together. */
    spreadBy: spreadBy.optional(),
    /** The last two are baselines that look only at slots, and keep no `bandwidth` or `maxLatency`. */
    placement: z.enum(["NetworkAware", "Consolidate", "Distribute"]).optional(),
  }),
  ({ links, chain }) => {
    if (links && chain) throw invalid("chain is a shorthand for links; keep one of the two", ["chain"]);
    if (!links && !chain) throw invalid("a graph needs links or a chain; add one");
    if (chain && chain.length < 2) throw invalid("write a chain as [ENDPOINT, FUNCTION..., ENDPOINT]", ["chain"]);
  },
);
export type ServiceGraphSpec = z.infer<typeof spec>;

/** The path that one link takes between one pair of its ends. */
export interface GraphPath extends BookedPath {
  /** An index into `links`. */
  readonly link: number;
  /** An Endpoint, or REPLICA:PORT. */
  readonly from: string;
  readonly to: string;
}

export interface ServiceGraphStatus {
  /** Running while every function has an available replica and every rule is active. */
  readonly phase: "Pending" | "Running";
  /** The generation that its FlowRules follow. After an edit, it stays until the new functions are available. */
  readonly observedGeneration?: number | undefined;
  readonly paths: readonly GraphPath[];
  readonly cost?: number | undefined;
  /** Whether it was proved, when the graph was placed, that no placement costs less. */
  readonly optimal?: boolean | undefined;
  readonly solveMs?: number | undefined;
  /** While it waits for room: the targets on which nothing of lower priority is placed. */
  readonly held?: readonly string[] | undefined;
  /** While room is being made for it, or it is being rebalanced. */
  readonly moves?: MovePlan | undefined;
  /** Set while it waits because it may not evict NFs of other namespaces. */
  readonly isPreemptionDenied?: true | undefined;
  /** Set from the promotion of a standby until paths that keep the links' limits have been booked for it. */
  readonly hasUnbookedPromotion?: true | undefined;
  /** Scheduled (every replica has a target), Routed (every link has its paths), Ready, and in a stall Progressing. */
  readonly conditions: readonly Condition[];
}

export type ServiceGraph = Resource<"ServiceGraph", ServiceGraphSpec, ServiceGraphStatus>;

export const serviceGraph: Kind<ServiceGraph> = {
  aliases: ["graph", "sg"],
  namespaced: true,
  spec,
  status: { phase: "Pending", paths: [], conditions: [] },
};

/** On a graph's FlowRule: the index of its link, and `back` if it is for the reverse direction. */
export const LINK_ANNOTATION = "p4fleet/link";
export const DIRECTION_ANNOTATION = "p4fleet/way";

/** A graph's links, whether they are written out or as a chain. */
export function linksOf({ links, chain = [] }: ServiceGraphSpec): GraphLink[] {
  return (
    links ??
    chain.slice(1).map((to, at) => ({
      from: at === 0 ? `${chain[at]}` : `${chain[at]}:out`,
      to: at === chain.length - 2 ? to : `${to}:in`,
    }))
  );
}

export function functionOf({ functions }: ServiceGraphSpec, name: string): GraphFunction | undefined {
  return Object.hasOwn(functions, name) ? functions[name] : undefined;
}

export const deploymentName = (graph: ServiceGraph, name: string): string => `${graph.metadata.name}-${name}`;

/** A graph takes its turn with the highest priority among its functions. */
export function priorityOf({ spec }: ServiceGraph): number {
  const functions = Object.values(spec.functions);
  return functions.length > 0 ? highestPriority(functions) : 0;
}

/** A warning for whoever has applied a graph, if the graph will not become as it is written without someone's help. */
export function whyEditWaits(graph: ServiceGraph): string | undefined {
  const { name, generation } = graph.metadata;
  const { status, reason, message, observedGeneration } = conditionOf(graph, "Ready") ?? {};
  if (status !== "False" || reason === PROGRESSING || reason === MAKING_ROOM || observedGeneration !== generation)
    return undefined;
  const isHeldUp =
    graph.status.observedGeneration !== generation ||
    conditionOf(graph, SCHEDULED)?.status === "False" ||
    reason === "NoPath";
  return isHeldUp ? `graph ${name}: ${message}` : undefined;
}

/** The condition of a graph whose links all have their paths. */
export const ROUTED = "Routed";
/** Its reason while some link has no path that keeps its limits. */
export const NO_PATH = "NoPath";
