import { RATES_FEATURE } from "../../../p4/registers/limits.ts";
import { fails, type Verdict } from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import type { FlowRule } from "../../../resources/flow-rule.ts";
import { addRates, NO_TRAFFIC, type Rate } from "../../../resources/rate.ts";
import { qualified } from "../../../resources/resource.ts";
import type { ScalingPolicy } from "../../../resources/scaling-policy.ts";
import type { Fleet } from "../../state/fleet.ts";
import { rulesInto } from "../../state/indexes.ts";
import type { RuleRates, Switches } from "../reconciler.ts";
import { resolvePort } from "../steering/port-bindings.ts";

/*
 * The traffic into a Deployment is that of the rules which lead to its ports, counted where each rule starts. So it is
 * the load that is offered, however much of it the replicas' own switches can take.
 */

/** A rate this old is as good as none. */
const STALE_MS = 10_000;

export interface Inflow {
  readonly deployment: Deployment;
  readonly total: Rate;
  /** By replica. One that no rule sends to is left out. */
  readonly replicas: ReadonlyMap<string, Rate>;
}

export type Measurement =
  | {
      readonly kind: "measured";
      readonly inflows: readonly Inflow[];
      /** When the newest of the rates was asked for. */
      readonly atMs: number;
      /** False if some target has missed that round. Flows move between targets, so the sum may then be too high or low. */
      readonly isWhole: boolean;
      readonly isLowerBound: boolean;
    }
  | { readonly kind: "unmeasured"; readonly verdict: Verdict };

const unmeasured = (reason: string, message: string): Measurement => ({
  kind: "unmeasured",
  verdict: fails(reason, message),
});

/** The traffic into each of a policy's targets, or why that is not known. */
export function measure(
  fleet: Fleet,
  switches: Pick<Switches, "rates">,
  { metadata, spec }: ScalingPolicy,
): Measurement {
  const deployments = spec.targets.flatMap(
    (name) => fleet.get("NetworkFunctionDeployment", name, metadata.namespace) ?? [],
  );
  const names = spec.targets.join(" or ");
  if (deployments.length === 0)
    return unmeasured("NoTargets", `there is no Deployment called ${names}; edit its targets`);

  const inflows: Inflow[] = [];
  const all: RuleRates[] = [];
  for (const deployment of deployments) {
    const own: RuleRates[] = [];
    for (const rule of fleet.lookup(rulesInto, qualified(deployment.metadata))) {
      const uncounted = whyUncounted(fleet, rule);
      if (uncounted) return unmeasured("Unmeasurable", uncounted);
      for (const target of new Set(rule.status.route?.branches.map(({ from }) => from.target))) {
        const rates = switches.rates?.(target, rule.metadata.uid);
        if (!rates || fleet.hasReached(rates.atMs + STALE_MS)) return withoutRates(fleet, rule, target);
        own.push(rates);
      }
    }
    inflows.push(inflowOf(deployment, own));
    all.push(...own);
  }
  if (all.length === 0)
    return unmeasured("NoRules", `no FlowRule in force leads to ${names}, so it has no traffic to follow`);
  const atMs = all.reduce((latest, each) => Math.max(latest, each.atMs), 0);
  const isWhole = all.every((each) => each.atMs === atMs);
  return { kind: "measured", inflows, atMs, isWhole, isLowerBound: all.some((each) => each.isLowerBound) };
}

function inflowOf(deployment: Deployment, rates: readonly RuleRates[]): Inflow {
  const replicas = new Map<string, Rate>();
  for (const [name, rate] of rates.flatMap(({ legs }) => [...legs]))
    replicas.set(name, addRates(replicas.get(name) ?? NO_TRAFFIC, rate));
  return { deployment, total: rates.map(({ total }) => total).reduce(addRates, NO_TRAFFIC), replicas };
}

/** Only a fabric counts, so a rule between two ports of Dedicated targets has no rates. */
function whyUncounted(
  fleet: Fleet,
  { metadata: { name, namespace = "" }, spec, status }: FlowRule,
): string | undefined {
  if (status.phase === "Expired") return undefined;
  const bare = resolvePort(fleet, namespace, spec.ingressPort).bindings.find(({ point }) => !point)?.bare;
  return (
    bare &&
    `FlowRule ${name} starts at ${bare.port}, on a Dedicated target with no Shared neighbour to count its packets; ` +
      "lead that traffic through a Shared target"
  );
}

function withoutRates(fleet: Fleet, { metadata }: FlowRule, target: string): Measurement {
  if (fleet.get("P4Target", target)?.status.features?.includes(RATES_FEATURE)) {
    const remedy = `if that lasts, see p4fleet describe target ${target}`;
    return unmeasured(
      "NoRates",
      `the agent of ${target} has given no recent rate for FlowRule ${metadata.name}; ${remedy}`,
    );
  }
  return unmeasured(
    "AgentTooOld",
    `FlowRule ${metadata.name} starts on ${target}, whose agent is too old to measure rates; upgrade it`,
  );
}
