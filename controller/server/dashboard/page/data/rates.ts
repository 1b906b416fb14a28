import { SHIM_BYTES } from "../../../../../p4/fabric/constants.ts";
import type { FlowRule } from "../../../../../resources/flow-rule.ts";
import { qualified } from "../../../../../resources/resource.ts";
import type { Inspection } from "../../../api/inspect.ts";

/** The rules' counters at one moment. */
export interface Sample {
  readonly atMs: number;
  readonly rules: readonly Inspection[];
}

export interface Rate {
  readonly mbps: number;
  /** False for a rule's rate if it spreads over replicas, whose shares are not counted apart, or could not be read. */
  readonly isExact: boolean;
}

/** By the port, as TARGET:NUMBER, that the traffic leaves: its rate, or why that is not known. */
export type Rates = ReadonlyMap<string, Rate | string>;

/** What the links carry, as the switches count it on arrival. */
export function linkRates(links: readonly Inspection[]): Rates {
  return new Map(
    links
      .flatMap(({ directions = [] }) => directions)
      .map(({ from, rate, error = "" }) => [from, rate ? { mbps: rate.bitsPerSecond / 1e6, isExact: true } : error]),
  );
}

/**
 * For a tenant, who may not know what a link carries for all: lays what each of its rules sent between two samples,
 * with its shims, along the rule's route. Not all of that need have arrived.
 */
export function ratesBetween(before: Sample, after: Sample, rules: readonly FlowRule[]): Rates {
  const trafficIn = (sample: Sample) => new Map(sample.rules.map((each) => [qualified(each), each.traffic]));
  const [earlier, later] = [trafficIn(before), trafficIn(after)];
  const rates = new Map<string, Rate>();
  for (const { metadata, status } of rules) {
    const [from, to] = [earlier.get(qualified(metadata)), later.get(qualified(metadata))];
    // A counter that fell has started again, and how far it had got is not known.
    const isKnown = from !== undefined && to !== undefined && to.bytes >= from.bytes && to.packets >= from.packets;
    const bytes = isKnown ? to.bytes - from.bytes + (to.packets - from.packets) * SHIM_BYTES : 0;
    const mbps = (bytes * 8) / 1000 / (after.atMs - before.atMs);
    const paths = (status.route?.branches ?? []).flatMap(({ from, legs }) => legs.map((path) => ({ from, path })));
    for (const { from, path } of paths) {
      for (const [at, { out }] of path.crossings.entries()) {
        const port = `${path.crossings[at - 1]?.to ?? from.target}:${out}`;
        const sum = rates.get(port) ?? { mbps: 0, isExact: true };
        const isExact = sum.isExact && isKnown && (paths.length === 1 || bytes === 0);
        rates.set(port, { mbps: sum.mbps + mbps / paths.length, isExact });
      }
    }
  }
  return rates;
}
