import { formatRequirement, meets, type Requirement, requirementsOf } from "../../../resources/selector.ts";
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
  const tests = requirementsOf(resource.spec.targetSelector).map((written) => ({
    requirement: written.key === "mode" ? inEitherCase(written) : written,
    reason: `does not match ${formatRequirement(written)}`,
  }));
  if (tests.length === 0) return undefined;
  return (target) => tests.find(({ requirement }) => !meets(target.labels, requirement))?.reason;
};

/** The agent's flag spells a mode in lower case, and a target's status with a capital. */
function inEitherCase(requirement: Requirement): Requirement {
  const spellings = (value: string): string[] => [
    value.toLowerCase(),
    value.charAt(0).toUpperCase() + value.slice(1).toLowerCase(),
  ];
  return { ...requirement, values: requirement.values?.flatMap(spellings) };
}

/** Keeps a tenant's NFs in the service class and the availability zone that policies bind it to. */
export const tenant: Filter = ({ resource }, { policy }) => {
  const bindings = settingsFor(policy, resource.metadata.namespace ?? "", "label").map((binding) => ({
    ...binding,
    reason: `is outside ${binding.key} ${binding.value} (policy ${binding.policy})`,
  }));
  if (bindings.length === 0) return undefined;
  return (target) => bindings.find(({ key, value }) => target.labels[key] !== value)?.reason;
};
