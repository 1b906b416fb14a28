import { FleetError } from "../../../base/fleet-error.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { highestPriority } from "../../../resources/network-function.ts";
import { parseBandwidth, parseQuantity } from "../../../resources/quantity.ts";
import type { Reference } from "../../../resources/resource.ts";
import type { ResourceQuota } from "../../../resources/resource-quota.ts";
import type { Fleet } from "../../state/fleet.ts";
import { quotasOf } from "../../state/quotas.ts";
import type { Reconciler } from "../reconciler.ts";
import { functionSpecsOf, rounded, type SummedKey, type Usage, usageOf } from "./usage.ts";

/** `priority` is checked for each resource on its own. */
const summedBy = ({ spec }: ResourceQuota): SummedKey[] =>
  Object.keys(spec.hard).filter((key) => key !== "priority") as SummedKey[];

/**
 * Runs `work`, which writes the resources, as a transaction, and refuses it if it takes a namespace further past a quota.
 * So a namespace whose quota has been lowered keeps what it has, and can still shrink.
 */
export function withinQuotas<T>(fleet: Fleet, resources: readonly Reference<KindName>[], work: () => T): T {
  const namespaces = new Set(resources.flatMap(({ namespace }) => namespace ?? []));
  const isLimited = (namespace: string): boolean =>
    fleet.lookup(quotasOf, namespace).length > 0 ||
    resources.some((each) => each.kind === "ResourceQuota" && each.namespace === namespace);
  const before = [...namespaces].filter(isLimited).map((namespace) => ({
    namespace,
    used: usageOf(fleet, namespace),
    priorities: resources
      .filter((each) => each.namespace === namespace)
      .map((reference) => ({ reference, had: priorityAt(fleet, reference) })),
  }));
  return fleet.transact(() => {
    const result = work();
    for (const { namespace, used, priorities } of before) {
      const wanted = usageOf(fleet, namespace);
      for (const quota of fleet.lookup(quotasOf, namespace)) {
        checkSums(quota, used, wanted);
        for (const { reference, had } of priorities) checkPriority(quota, reference, had, priorityAt(fleet, reference));
      }
    }
    return result;
  });
}

function checkSums(quota: ResourceQuota, used: Usage, wanted: Usage): void {
  const { metadata, spec } = quota;
  for (const key of summedBy(quota)) {
    const written = spec.hard[key] ?? 0;
    const most = rounded(key === "bandwidth" ? parseBandwidth(written) : parseQuantity(written));
    if (wanted[key] <= Math.max(used[key], most)) continue;
    throw new FleetError(
      "resource_exhausted",
      `this exceeds quota ${metadata.name}: namespace ${metadata.namespace} would have ${wanted[key]} ` +
        `${key === "bandwidth" ? "Mbps of bandwidth" : key}, and may have ${written}; ` +
        "ask for less, delete something, or have an admin raise it",
    );
  }
}

/** What is above a lowered ceiling may stay there, but that lets nothing else join it. */
function checkPriority({ metadata, spec }: ResourceQuota, { kind, name }: Reference, had: number, has: number): void {
  const { priority: most = Infinity } = spec.hard;
  if (has <= Math.max(had, most)) return;
  throw new FleetError(
    "resource_exhausted",
    `this exceeds quota ${metadata.name}: ${kind} ${name} would have priority ${has}, and namespace ` +
      `${metadata.namespace} may claim ${most} at most; lower it, or have an admin raise the quota`,
  );
}

function priorityAt(fleet: Fleet, { kind, name, namespace }: Reference<KindName>): number {
  const resource = fleet.get(kind, name, namespace);
  return highestPriority(resource ? functionSpecsOf(resource) : []);
}

export const observeQuota: Reconciler<"ResourceQuota"> = {
  kind: "ResourceQuota",
  reconcile(quota, fleet) {
    const usage = usageOf(fleet, quota.metadata.namespace ?? "");
    fleet.put({ ...quota, status: { used: Object.fromEntries(summedBy(quota).map((key) => [key, usage[key]])) } });
  },
};
