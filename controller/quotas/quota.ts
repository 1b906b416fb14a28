import { FleetError } from "../../p4/fleet-error.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { parseQuantity } from "../resources/quantity.ts";
import type { Reference } from "../resources/resource.ts";
import type { QuotaKey, ResourceQuota } from "../resources/resource-quota.ts";
import { defineIndex, type Fleet } from "../state/fleet.ts";
import { usageOf } from "./usage.ts";

const quotasOf = defineIndex("ResourceQuota", ({ metadata }) => [metadata.namespace ?? ""]);

const limitedBy = ({ spec }: ResourceQuota): QuotaKey[] => Object.keys(spec.hard) as QuotaKey[];

/**
 * Runs `work`, which writes the resources, as a transaction, and refuses it if it takes a namespace further past a quota.
 * So a namespace whose quota has been lowered keeps what it has, and can still shrink.
 */
export function withinQuotas<T>(fleet: Fleet, resources: readonly Reference[], work: () => T): T {
  const namespaces = new Set(resources.flatMap(({ namespace }) => namespace ?? []));
  const isLimited = (namespace: string): boolean =>
    fleet.lookup(quotasOf, namespace).length > 0 ||
    resources.some((each) => each.kind === "ResourceQuota" && each.namespace === namespace);
  const before = [...namespaces].filter(isLimited).map((namespace) => ({ namespace, used: usageOf(fleet, namespace) }));
  return fleet.transact(() => {
    const result = work();
    for (const { namespace, used } of before) {
      const wanted = usageOf(fleet, namespace);
      for (const quota of fleet.lookup(quotasOf, namespace)) {
        const { hard } = quota.spec;
        const key = limitedBy(quota).find(
          (each) => wanted[each] > Math.max(used[each], parseQuantity(hard[each] ?? 0)),
        );
        if (!key) continue;
        throw new FleetError(
          "resource_exhausted",
          `this exceeds quota ${quota.metadata.name}: namespace ${namespace} would have ${wanted[key]} ${key}, and may ` +
            `have ${hard[key]}; ask for less, delete something, or have an admin raise it`,
        );
      }
    }
    return result;
  });
}

export const observeQuota: Reconciler<"ResourceQuota"> = {
  kind: "ResourceQuota",
  reconcile(quota, fleet) {
    const usage = usageOf(fleet, quota.metadata.namespace ?? "");
    fleet.put({ ...quota, status: { used: Object.fromEntries(limitedBy(quota).map((key) => [key, usage[key]])) } });
  },
};
