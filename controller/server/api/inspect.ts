import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { unpackEntities } from "../../../p4/entries/encode.ts";
import { type LiveState, liveState } from "../../../p4/entries/live-state.ts";
import type { AnswerRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type FlowRule, type RuleCounters, sumCounters } from "../../../resources/flow-rule.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import type { Rate } from "../../../resources/rate.ts";
import { followsTraffic, type ScalingPolicy } from "../../../resources/scaling-policy.ts";
import { measure } from "../../reconcilers/scaling/inflow.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Programs } from "../../state/programs.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { countersIn } from "../agents/final-counters.ts";
import { type Direction, directionsOf } from "./link-load.ts";

/** The traffic into one of a ScalingPolicy's targets, or into one replica of that. */
export interface InflowRate extends Rate {
  readonly deployment: string;
  readonly replica?: string;
}

/** What the switches say of one resource just now. */
export interface Inspection extends Partial<LiveState> {
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
  readonly traffic?: RuleCounters;
  readonly rates?: readonly InflowRate[];
  /** What has come in at all of a Shared target's ports, with any shims and probes. */
  readonly received?: { readonly packets: number; readonly bytes: number } | undefined;
  /** A Link's load. */
  readonly directions?: readonly Direction[];
  /** Packets that the fabric dropped, by reason. */
  readonly losses?: Readonly<Record<string, number>>;
  /** Why the counters and entries are missing. */
  readonly error?: string;
}

export interface Inspector {
  /** A tenant is not told why an agent failed, which may name its switch's address. */
  readonly isTenant: boolean;
  /** The most entries of one table, and cells of one counter, that the caller wants. */
  readonly limit?: number | undefined;
  /** Runs work, and charges its time to the caller's rate limit. */
  charge<T>(work: () => T): Promise<T>;
}

const READ_PORTS = { case: "readPorts", value: true } as const;

type Ask = (target: string, uid?: string, request?: typeof READ_PORTS) => Promise<AnswerRequest>;

/** An NF's entries are costly to decode, so decoding is deferred until it can be charged to the caller. */
type Undecoded = () => Partial<Inspection>;

/** Reads live counters and entries, asking each target as seldom as it can. */
export async function inspect(
  resources: readonly AnyResource[],
  dispatch: Dispatch,
  fleet: Fleet,
  { isTenant, limit, charge }: Inspector,
): Promise<Inspection[]> {
  const asked = new Map<string, Promise<AnswerRequest>>();
  const failed = (target: string, error: unknown): never => {
    throw isTenant ? new FleetError("unavailable", `${target} cannot be read; try again, or ask an admin why`) : error;
  };
  const ask: Ask = (target, uid = "", request) => {
    const key = `${target} ${uid} ${request?.case}`;
    const answer =
      asked.get(key) ??
      dispatch
        .sessionOf(target)
        ?.ask(uid, request)
        .catch((error: unknown) => failed(target, error)) ??
      Promise.reject(new FleetError("unavailable", `${target} cannot be read: its agent is not connected`));
    asked.set(key, answer);
    return answer;
  };
  const read = async (resource: AnyResource): Promise<Partial<Inspection> | Undecoded> => {
    if (resource.kind === "FlowRule") return { traffic: await ruleCounters(resource, ask) };
    if (resource.kind === "NetworkFunction") return functionState(resource, ask, fleet.programs, limit);
    if (resource.kind === "P4Target") return targetCounters(await ask(resource.metadata.name));
    if (resource.kind === "Link")
      return { directions: await directionsOf(resource, fleet, (target) => ask(target, "", READ_PORTS)) };
    if (resource.kind === "ScalingPolicy" && followsTraffic(resource)) return inflowRates(resource, fleet, dispatch);
    throw invalid(`a ${resource.kind} has no counters; name a NetworkFunction, a FlowRule, a Link or a P4Target`);
  };
  const readings = await Promise.all(
    resources.map(async (resource) => ({
      about: { kind: resource.kind, namespace: resource.metadata.namespace, name: resource.metadata.name },
      live: await read(resource).catch((error: unknown) => {
        if (error instanceof FleetError && error.code === "unavailable") return { error: error.message };
        throw error;
      }),
    })),
  );
  const inspections: Inspection[] = [];
  for (const { about, live } of readings) {
    inspections.push({ ...about, ...(typeof live === "function" ? await charge(live) : live) });
  }
  return inspections;
}

async function ruleCounters({ metadata, status }: FlowRule, ask: Ask): Promise<RuleCounters> {
  if (status.finalCounters) return status.finalCounters;
  const sources = status.countedAt ?? status.route?.branches.map(({ from }) => from);
  const targets = [...new Set(sources?.map(({ target }) => target))];
  const parts = await Promise.all(targets.map(async (target) => countersIn(await ask(target), metadata.uid)));
  if (status.phase === "Expired" && (!sources || parts.includes(undefined)))
    throw new FleetError("unavailable", `${metadata.name} has expired, and its switches did not keep its counters`);
  return sumCounters(parts.filter((part) => part !== undefined));
}

function targetCounters(answer: AnswerRequest): Partial<Inspection> {
  const total = (key: "receivedPackets" | "receivedBytes"): number =>
    answer.ports.reduce((sum, port) => sum + Number(port[key]), 0);
  const received = { packets: total("receivedPackets"), bytes: total("receivedBytes") };
  return { losses: lossesOf(answer, ""), received: answer.ports.length > 0 ? received : undefined };
}

function inflowRates(policy: ScalingPolicy, fleet: Fleet, dispatch: Dispatch): Partial<Inspection> {
  const measurement = measure(fleet, dispatch, policy);
  if (measurement.kind !== "measured") return { error: measurement.verdict.message ?? "" };
  const rates = measurement.inflows.flatMap(({ deployment: { metadata }, total, replicas }) => [
    { deployment: metadata.name, ...total },
    ...[...replicas].map(([replica, rate]) => ({ deployment: metadata.name, replica, ...rate })),
  ]);
  return { rates };
}

async function functionState(
  nf: NetworkFunction,
  ask: Ask,
  programs: Programs,
  limit: number | undefined,
): Promise<Partial<Inspection> | Undecoded> {
  const { metadata, status } = nf;
  if (!status.loaded) return { error: `${metadata.name} is ${status.phase}, and on no switch` };
  const { p4info } = programs.resolve(status.loaded.program);
  const answer = await ask(status.loaded.target, instanceIdOf(nf));
  return () => ({
    ...liveState(p4info, unpackEntities(answer.entities), answer.writers, limit),
    losses: lossesOf(answer, instanceIdOf(nf)),
  });
}

function lossesOf({ losses }: AnswerRequest, uid: string): Record<string, number> {
  const packets = losses.find((each) => each.uid === uid)?.packets ?? {};
  return Object.fromEntries(Object.entries(packets).map(([reason, count]) => [reason, Number(count)]));
}
