import { invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { suggest } from "../../../base/suggest.ts";
import { ALL, type Rule, raisedFlags, type SchedulingPolicy } from "../../../resources/scheduling-policy.ts";
import { windowsOverlap } from "../../../resources/time-window.ts";
import { FILTERS, WEIGHERS } from "../../scheduler/catalogue.ts";
import { flagOf, type Setting, settingsOf } from "../../scheduler/policy.ts";
import type { Admission, Context } from "./admission.ts";

const LISTS = {
  filter: { field: "Filters", catalogue: FILTERS, shortcoming: "scores nothing" },
  weigher: { field: "Weighers", catalogue: WEIGHERS, shortcoming: "rules nothing out" },
};

/** A setting, with where it is written. */
interface Clause {
  readonly policy: SchedulingPolicy;
  readonly at: number;
  readonly rule: Rule;
  readonly setting: Setting;
}

export const admitSchedulingPolicy: Admission<"SchedulingPolicy"> = {
  check(policy, context) {
    const { fleet } = context;
    const own = clausesOf(policy);
    for (const clause of own) checkClause(clause, context);
    checkFlags(policy, context);

    const others = fleet.list("SchedulingPolicy").filter(({ metadata }) => metadata.uid !== policy.metadata.uid);
    const earlier = new Map<string, Clause[]>();
    for (const clause of [...others.flatMap(clausesOf), ...own]) {
      const key = `${clause.rule.target} ${clause.setting.key}`;
      const rivals = earlier.get(key) ?? [];
      const rival = clause.policy === policy && rivals.find((other) => contradicts(clause, other, fleet.now));
      if (rival) {
        throw invalid(
          `${describe(clause)} contradicts ${describe(rival)}: both set ${clause.setting.key} for ` +
            `${clause.rule.target} at one time; remove one, or give them conditions that do not overlap`,
          ["spec", "rules", clause.at],
        );
      }
      earlier.set(key, [...rivals, clause]);
    }
  },
};

function clausesOf(policy: SchedulingPolicy): Clause[] {
  return policy.spec.rules.flatMap((rule, at) =>
    settingsOf(rule.effect).map((setting) => ({ policy, at, rule, setting })),
  );
}

function checkClause({ at, rule: { target }, setting }: Clause, { fleet, warn }: Context): void {
  const path = ["spec", "rules", at];
  const isLabelled = (key: string, value: string): boolean =>
    fleet.list("P4Target").some(({ metadata }) => metadata.labels?.[key] === value);
  if (setting.kind === "label") {
    if (target === ALL) throw invalid(`${setting.key} binds one tenant; name its namespace`, [...path, "target"]);
    if (!isLabelled(setting.key, setting.value)) warn(`no target has the label ${setting.key}=${setting.value} yet`);
  } else if (target !== ALL && !isLabelled("aggregate", target)) {
    warn(`no target has the label aggregate=${target} yet`);
  }
  if (setting.kind === "filter") within([...path, "effect"], () => checkName("filter", setting.value, warn));
  if (setting.kind === "weigher") within([...path, "effect"], () => checkName("weigher", setting.name, warn));
}

/** The catalogue ignores suffixes, so under Filters `ram_weigher` is taken for `ram_filter`. */
function checkName(kind: keyof typeof LISTS, name: string, warn: Context["warn"]): void {
  const otherKind = kind === "filter" ? "weigher" : "filter";
  const [own, other] = [LISTS[kind], LISTS[otherKind]];
  const move = other.catalogue.find(name) && `move it to ${other.field}`;
  if (!own.catalogue.find(name)) {
    const remedy = move ?? suggest(name, own.catalogue.names());
    throw invalid(`there is no ${kind} called ${name}, built in or from --plugin; ${remedy}`);
  }
  if (move && name.toLowerCase().endsWith(otherKind))
    warn(`${name} is under ${own.field}, so it is taken for a ${kind} and ${own.shortcoming}; ${move}`);
}

/** A misspelt flag would raise nothing, in silence. */
function checkFlags(policy: SchedulingPolicy, { warn }: Context): void {
  const { rules, flags = {} } = policy.spec;
  const used = [...new Set(rules.flatMap((rule) => flagOf(rule) ?? []))];
  // A list names only the flags that are raised, so it says nothing of the others.
  for (const flag of Array.isArray(flags) ? [] : used.filter((each) => !Object.hasOwn(flags, each)))
    warn(`the flag ${flag} is not in spec.flags, so its rules are off; set it there to true or false`);
  const idle = raisedFlags(policy).find((flag) => !used.includes(flag));
  if (idle === undefined) return;
  const remedy = used.length > 0 ? suggest(idle, used) : "remove it";
  throw invalid(`no rule of this policy has the flag ${idle}; ${remedy}`, ["spec", "flags"]);
}

/** A rule with a flag overrides one without. Two with flags clash when both are raised, or must be raised together. */
function contradicts(a: Clause, b: Clause, nowMs: number): boolean {
  if (same(a.setting.value, b.setting.value)) return false;
  const [first, second] = [a.rule.condition, b.rule.condition];
  const flags = [flagOf(a.rule), flagOf(b.rule)];
  if (flags.some((flag) => flag !== undefined)) {
    const isRaised = ({ policy, rule }: Clause): boolean => raisedFlags(policy).some((flag) => flag === flagOf(rule));
    return (a.policy === b.policy && flags[0] === flags[1]) || (isRaised(a) && isRaised(b));
  }
  return (
    first === ALL || second === ALL || ("time" in first && "time" in second && windowsOverlap(first, second, nowMs))
  );
}

function describe({ policy, at, rule }: Clause): string {
  const plain = (value: unknown): string =>
    JSON.stringify(value)
      .replaceAll('"', "")
      .replace(/([,:])(?!\d\d\b)/g, "$1 ");
  return `rules[${at}] of ${policy.metadata.name} (${plain(rule.effect)} when ${plain(rule.condition)})`;
}
