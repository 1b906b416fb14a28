/*
 * Warnings of a `targetSelector` or a toleration that cannot do what its writer meant. Kubernetes refuses most of these
 * forms. They are only warned of here, since the first release took them, and targets may be labelled later.
 */
import { suggest } from "../../../base/suggest.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";
import type { Taint } from "../../../resources/p4-target.ts";
import { formatRequirement, type Requirement, requirementsOf, targetMeets } from "../../../resources/selector.ts";
import type { Toleration } from "../../../resources/toleration.ts";
import { factsOf } from "../../scheduler/target-info.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Context } from "./admission.ts";

export function checkSelection(name: string, spec: NetworkFunctionSpec, { fleet, warn }: Context): void {
  const requirements = requirementsOf(spec.targetSelector);
  const flaw = flawOfSelector(requirements) ?? (requirements.length > 0 && missOfSelector(fleet, requirements));
  if (flaw) warn(`the targetSelector of ${name} ${flaw}`);

  if (!spec.tolerations?.length) return;
  const taints = fleet.list("P4Target").flatMap((target) => target.spec.taints ?? []);
  for (const [at, toleration] of spec.tolerations.entries()) {
    const flaw = flawOfToleration(toleration, taints);
    if (flaw) warn(`toleration ${at + 1} of ${name} ${flaw}`);
  }
}

/** What is wrong with a selector, whatever labels the targets have. */
function flawOfSelector(requirements: readonly Requirement[]): string | undefined {
  for (const { key, operator, values = [] } of requirements) {
    const takesValues = operator === "In" || operator === "NotIn";
    if (takesValues && values.length === 0)
      return `has ${key} ${operator} with no values, which ${operator === "In" ? "no" : "every"} target meets; list some`;
    if (!takesValues && values.length > 0)
      return `has ${key} ${operator} with values, which are ignored; remove them, or use In or NotIn`;

    // A label is absent, has one of the listed values, or has any other. One longer than all stands for those.
    const onKey = requirements.filter((each) => each.key === key);
    const listed = onKey.flatMap((each) => each.values ?? []);
    const possible = [{}, ...[...listed, `${listed.join("")}?`].map((value) => ({ [key]: value }))];
    if (!possible.some((labels) => onKey.every((each) => targetMeets(labels, each))))
      return `can match no target, as it asks for ${onKey.map(formatRequirement).join(" and ")}; remove one`;
  }
  return undefined;
}

/** Why none of the present targets matches. Nothing is said of a fleet that has none yet. */
function missOfSelector(fleet: Fleet, requirements: readonly Requirement[]): string | undefined {
  const targets = fleet.list("P4Target");
  const isMatched = targets.some((target) => requirements.every((each) => targetMeets(factsOf(target).labels, each)));
  if (isMatched || targets.length === 0) return undefined;
  const labels = targets.map((target) => factsOf(target).labels);
  const unmet = requirements.find((each) => !labels.some((some) => targetMeets(some, each)));
  if (!unmet)
    return `matches no target: none has all of ${requirements.map(formatRequirement).join(", ")}; ask for less, or label one`;
  const keys = labels.flatMap(Object.keys);
  return keys.includes(unmet.key)
    ? `matches no target: none has ${formatRequirement(unmet)}; correct it, or label one`
    : `matches no target: none has the label ${unmet.key}; ${keys.length > 0 ? suggest(unmet.key, keys) : "label one"}`;
}

/** A toleration of a taint that no target has yet is no flaw: that is how one prepares for the taint. */
function flawOfToleration({ key, operator, value }: Toleration, present: readonly Taint[]): string | undefined {
  if (operator === "Exists" && value) return "has a value, which the operator Exists ignores; remove one of them";
  if (!key)
    return operator === "Exists" ? undefined : "has no key, so it matches no taint; add one, or operator: Exists";
  const sameKey = present.filter((taint) => taint.key === key);
  if (sameKey.length > 0) {
    const lacksValue = operator !== "Exists" && !value && sameKey.every((taint) => taint.value);
    return lacksValue ? `has no value, and every taint ${key} has one; add that, or operator: Exists` : undefined;
  }
  if (/[=:\s]/.test(key))
    return `has the key "${key}", which matches no taint; write key, value and effect as three fields`;
  return key.startsWith("node.kubernetes.io/")
    ? `matches no taint, since p4fleet never sets ${key}; it does not delay the eviction from a lost switch`
    : undefined;
}
