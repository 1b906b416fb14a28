import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../base/fleet-error.ts";
import { groupBy } from "../../base/group-by.ts";
import { type FleetClient, list } from "../../client/rpc.ts";
import type { Inspection } from "../../controller/server/api/inspect.ts";
import { type FlowRule, outputOf, type RuleCounters } from "../../resources/flow-rule.ts";
import { parseNamedPort } from "../../resources/port.ts";
import { addRates, NO_TRAFFIC, type Rate } from "../../resources/rate.ts";
import { qualified } from "../../resources/resource.ts";
import { inspect } from "../inspect.ts";

interface Named {
  readonly name: string;
  readonly namespace?: string | undefined;
}

/** A rate that is absent is not known. `error` says why, where there is more to say than that a counter started again. */
export interface FleetRates {
  /** Absent for a tenant, as `links` is, since they carry every tenant's traffic. */
  readonly targets?: readonly (Named & { received?: Rate | undefined; error?: string | undefined })[] | undefined;
  readonly links?: readonly (Named & { from: string; to: string; rate?: Rate; error?: string })[] | undefined;
  /** NFs and Deployments, by the rules that lead to them and from them. */
  readonly functions: readonly (Named & { in: Rate | undefined; out: Rate | undefined })[];
  readonly rules: readonly RuleRates[];
}

interface RuleRates extends Named {
  readonly from: string;
  /** Absent for a DROP. */
  readonly to: string | undefined;
  readonly forwarded: Rate | undefined;
  readonly dropped: Rate | undefined;
  readonly error: string | undefined;
}

/** Some counters, by their resources' qualified names. */
interface Reading {
  readonly atMs: number;
  readonly counters: ReadonlyMap<string, Inspection>;
}

type Count = { readonly packets: number; readonly bytes: number };

/** Measures the rates once each interval. With no namespace, it takes them all. */
export async function* watchFleet(
  client: FleetClient,
  namespace: string | undefined,
  intervalMs: number,
): AsyncGenerator<FleetRates> {
  async function read(kind: "FlowRule" | "P4Target" | "Link"): Promise<Reading> {
    const askedMs = performance.now();
    const counters = new Map((await inspect(client, { kind, namespace })).map((each) => [qualified(each), each]));
    return { atMs: (askedMs + performance.now()) / 2, counters };
  }
  const readAll = () => Promise.all([read("FlowRule"), read("P4Target").catch(ifDenied), read("Link").catch(ifDenied)]);

  for (let earlier = await readAll(); ; ) {
    await sleep(Math.max(0, earlier[0].atMs + intervalMs - performance.now()));
    const [latest, flowRules, nfs, deployments] = await Promise.all([
      readAll(),
      list(client, { kind: "FlowRule", namespace }),
      list(client, { kind: "NetworkFunction", namespace }),
      list(client, { kind: "NetworkFunctionDeployment", namespace }),
    ]);
    const [[rulesBefore, targetsBefore], [rulesNow, targetsNow, links]] = [earlier, latest];
    const rules = flowRules.map((rule) => ruleRates(rule, rulesBefore, rulesNow));
    const functions = [...nfs.filter(({ metadata }) => !metadata.ownerReferences), ...deployments];
    yield {
      targets: targetsBefore && targetsNow && targetRates(targetsBefore, targetsNow),
      links: links && linkRates(links),
      functions: functionRates(
        functions.map(({ metadata }) => metadata),
        rules,
      ),
      rules,
    };
    earlier = latest;
  }
}

function ifDenied(error: unknown): undefined {
  if (!(error instanceof FleetError && error.code === "permission_denied")) throw error;
}

/** Undefined if either count is missing, or the counter has started again. */
function rateOf(
  key: string,
  before: Reading,
  now: Reading,
  pick: (live: Inspection) => Count | undefined,
): Rate | undefined {
  const [from, to] = [before, now].map(({ counters }) => counters.get(key)).map((live) => live && pick(live));
  if (!from || !to || to.packets < from.packets || to.bytes < from.bytes) return undefined;
  const seconds = (now.atMs - before.atMs) / 1000;
  return {
    packetsPerSecond: (to.packets - from.packets) / seconds,
    bitsPerSecond: (8 * (to.bytes - from.bytes)) / seconds,
  };
}

function targetRates(before: Reading, now: Reading): FleetRates["targets"] {
  return [...now.counters].map(([key, { name, received, error }]) => ({
    name,
    received: rateOf(key, before, now, (live) => live.received),
    error:
      error ??
      (received ? undefined : `${name} is Dedicated or has an earlier pipeline, and counts nothing at its ports`),
  }));
}

function linkRates({ counters }: Reading): FleetRates["links"] {
  return [...counters.values()].flatMap(({ name, directions = [] }) =>
    directions.map(({ from, to, rate, error }) => ({ name, from, to, ...(rate ? { rate } : error && { error }) })),
  );
}

function ruleRates({ metadata, spec, status }: FlowRule, before: Reading, now: Reading): RuleRates {
  const [key, { name, namespace }] = [qualified(metadata), metadata];
  const isCounted = status.phase !== "Active" || status.route?.branches.length;
  const rate = (pick: (traffic: RuleCounters) => Count): Rate | undefined =>
    isCounted ? rateOf(key, before, now, ({ traffic }) => traffic && pick(traffic)) : undefined;
  return {
    namespace,
    name,
    from: spec.ingressPort,
    to: outputOf(spec.actions),
    forwarded: rate((traffic) => traffic),
    dropped: rate(({ droppedPackets, droppedBytes }) => ({ packets: droppedPackets, bytes: droppedBytes })),
    error: isCounted ? now.counters.get(key)?.error : `${name} crosses no Shared target, so nothing counts its packets`,
  };
}

/** A replica has a row of its own only if a rule names it. */
function functionRates(functions: readonly Named[], rules: readonly RuleRates[]): FleetRates["functions"] {
  const known = new Map(functions.map(({ name, namespace }) => [qualified({ name, namespace }), { namespace, name }]));
  const byEnd = (end: "from" | "to") =>
    groupBy(rules, ({ namespace, [end]: text }) => {
      const { name, port } = text === undefined ? {} : parseNamedPort(text);
      if (name === undefined || port === undefined) return "";
      known.set(qualified({ name, namespace }), { namespace, name });
      return qualified({ name, namespace });
    });
  const [into, outOf] = [byEnd("to"), byEnd("from")];
  const sum = (rates: readonly (Rate | undefined)[] = []): Rate | undefined =>
    rates.reduce((total, rate) => total && rate && addRates(total, rate), NO_TRAFFIC);
  return [...known].map(([key, named]) => ({
    ...named,
    in: sum(into.get(key)?.map(({ forwarded }) => forwarded)),
    out: sum(outOf.get(key)?.flatMap(({ forwarded, dropped }) => [forwarded, dropped])),
  }));
}
