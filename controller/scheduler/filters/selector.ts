import { formatRequirement, meets, type Requirement, requirementsOf } from "../../../resources/selector.ts";
import type { Filter } from "../framework.ts";

/** Keeps an NF to the targets whose labels its `targetSelector` picks. */
export const selector: Filter = ({ resource }) => {
  const tests = requirementsOf(resource.spec.targetSelector).map((written) => ({
    requirement: written.key === "mode" ? inEitherCase(written) : written,
    refusal: `does not match ${formatRequirement(written)}`,
  }));
  if (tests.length === 0) return undefined;
  return (target) => tests.find(({ requirement }) => !meets(target.labels, requirement))?.refusal;
};

/** The agent's flag spells a mode in lower case, and a target's status with a capital. */
function inEitherCase(requirement: Requirement): Requirement {
  const spellings = (value: string): string[] => [
    value.toLowerCase(),
    value.charAt(0).toUpperCase() + value.slice(1).toLowerCase(),
  ];
  return { ...requirement, values: requirement.values?.flatMap(spellings) };
}
