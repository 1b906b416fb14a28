import { parseBandwidth, parsePacketRate } from "../../../resources/quantity.ts";
import { formatBitRate, formatPacketRate, type Rate } from "../../../resources/rate.ts";
import type { ScalingPolicy } from "../../../resources/scaling-policy.ts";
import type { Inflow } from "./inflow.ts";

/** How far above its figure a replica's traffic may be before a policy grows, and after it has shrunk. The gap stops flapping. */
const GROW_TOLERANCE = 0.1;
const SHRINK_TOLERANCE = 0.05;

/** What the traffic into a policy's busiest target asks for. */
export interface Demand {
  /** The policy grows to this many instances if it has fewer. */
  readonly min: number;
  /** It may shrink to this many if it has more. Never below `min`. */
  readonly max: number;
  /** The figures behind that, for an Event. */
  readonly figures: string;
}

interface Metric {
  readonly key: keyof Rate;
  /** The figure for one replica. */
  readonly wanted: number;
  format(value: number): string;
}

function metricsOf({ spec: { packetsPerSecond, bandwidth } }: ScalingPolicy): Metric[] {
  const metrics: Metric[] = [];
  if (packetsPerSecond !== undefined)
    metrics.push({ key: "packetsPerSecond", wanted: parsePacketRate(packetsPerSecond), format: formatPacketRate });
  if (bandwidth !== undefined)
    metrics.push({ key: "bitsPerSecond", wanted: 1e6 * parseBandwidth(bandwidth), format: formatBitRate });
  return metrics;
}

/** `load` is in replicas' worth of traffic. Among many replicas, the tolerance must not come to a whole one. */
const replicasFor = (load: number, tolerance: number): number =>
  Math.max(Math.ceil(load / (1 + tolerance)), Math.round(load));

/** There must be an inflow, and the policy must follow traffic. `instances` is its count now. */
export function demandOf(policy: ScalingPolicy, inflows: readonly Inflow[], instances: number): Demand {
  const { inflow, metric, load } = inflows
    .flatMap((inflow) =>
      metricsOf(policy).map((metric) => ({ inflow, metric, load: inflow.total[metric.key] / metric.wanted })),
    )
    .reduce((busiest, each) => (each.load > busiest.load ? each : busiest));
  const { key, wanted, format } = metric;
  const shares = [...inflow.replicas.values()].map((rate) => rate[key]);
  const busiest = shares.length > 1 ? ` (its busiest replica ${format(Math.max(...shares))})` : "";
  const grown = replicasFor(load, GROW_TOLERANCE);
  return {
    min: load > instances * (1 + GROW_TOLERANCE) ? grown : Math.min(grown, instances),
    max: replicasFor(load, SHRINK_TOLERANCE),
    figures: `${inflow.deployment.metadata.name} gets ${format(inflow.total[key])}${busiest}, and each replica is to get ${format(wanted)}`,
  };
}
