import type { Filter } from "../framework.ts";
import { settingsFor } from "../policy/active-policy.ts";

/** Keeps a tenant's NFs in the service class and the availability zone that policies bind it to. */
export const tenant: Filter = ({ resource }, { policy }) => {
  const bindings = settingsFor(policy, resource.metadata.namespace ?? "", "label").map((binding) => ({
    ...binding,
    refusal: `is outside ${binding.key} ${binding.value} (policy ${binding.policy})`,
  }));
  if (bindings.length === 0) return undefined;
  return (target) => bindings.find(({ key, value }) => target.labels[key] !== value)?.refusal;
};
