import { formatRequirement, requirementsOf, targetMeets } from "../../../resources/selector.ts";
import type { Filter } from "../framework.ts";
import { settingsFor } from "../policy.ts";

/** Keeps an NF to the target that its user has named. */
export const namedTarget: Filter = ({ pinnedTo }) => {
  if (pinnedTo === undefined) return undefined;
  const reason = `is not the named target ${pinnedTo}`;
  return (target) => (target.name === pinnedTo ? undefined : reason);
};

/** Keeps an NF to the targets whose labels its `targetSelector` picks. */
export const selector: Filter = ({ resource }) => {
  const tests = requirementsOf(resource.spec.targetSelector).map((requirement) => ({
    requirement,
    reason: `does not match ${formatRequirement(requirement)}`,
  }));
  if (tests.length === 0) return undefined;
  return (target) => tests.find(({ requirement }) => !targetMeets(target.labels, requirement))?.reason;
};

/** Keeps a tenant's NFs in the service class and the availability zone that policies bind it to. */
export const tenant: Filter = ({ resource }, { policy }) => {
  const bindings = settingsFor(policy, resource.metadata.namespace ?? "", "label").map((binding) => ({
    ...binding,
    reason: `is outside ${binding.key} ${binding.value} (policy ${binding.policy})`,
  }));
  if (bindings.length === 0) return undefined;
  return (target) => bindings.find(({ key, value }) => target.labels[key] !== value)?.reason;
};
