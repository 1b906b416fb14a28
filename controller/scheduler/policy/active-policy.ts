import { byName } from "../../../resources/resource.ts";
import { ALL, type Rule, raisedFlags } from "../../../resources/scheduling-policy.ts";
import { windowAt } from "../../../resources/time-window.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { type Setting, settingsOf } from "./settings.ts";

/** The settings in force, by the tenant or aggregate that their rules name. `policy` is where each is written. */
export type Policy = ReadonlyMap<string, readonly (Setting & { readonly policy: string })[]>;

/** What all SchedulingPolicies say now. A rule whose flag is raised overrides the rules that have no flag. */
export const activePolicy = derive((fleet): Policy => {
  const active = fleet
    .list("SchedulingPolicy")
    .sort(byName)
    .flatMap((policy) => {
      const flags = raisedFlags(policy);
      return policy.spec.rules
        .filter(({ condition }) => holds(fleet, condition, flags))
        .map((rule) => ({ ...rule, policy: policy.metadata.name }));
    })
    .sort((a, b) => Number(flagOf(a) !== undefined) - Number(flagOf(b) !== undefined));

  const scopes = new Map<string, Map<string, Setting & { policy: string }>>();
  for (const { target, effect, policy } of active) {
    const settings = scopes.get(target) ?? new Map();
    for (const setting of settingsOf(effect)) settings.set(setting.key, { ...setting, policy });
    scopes.set(target, settings);
  }
  return new Map([...scopes].map(([target, settings]) => [target, [...settings.values()]]));
});

/** The settings of one kind that are in force for one tenant or aggregate. */
export function settingsFor<K extends Setting["kind"]>(policy: Policy, target: string, kind: K) {
  type Found = Extract<Setting, { kind: K }> & { readonly policy: string };
  return (policy.get(target) ?? []).filter((setting): setting is Found => setting.kind === kind);
}

export function flagOf({ condition }: Rule): string | undefined {
  return condition !== ALL && "flag" in condition ? condition.flag : undefined;
}

function holds(fleet: Fleet, condition: Rule["condition"], flags: readonly string[]): boolean {
  if (condition === ALL) return true;
  if ("flag" in condition) return flags.includes(condition.flag);
  const { isOpen, untilMs } = windowAt(condition, fleet.now);
  fleet.hasReached(untilMs);
  return isOpen;
}
