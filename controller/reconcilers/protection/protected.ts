import { cached } from "../../../base/cached.ts";
import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import {
  conditionOf,
  fails,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
  withoutCondition,
} from "../../../resources/conditions.ts";
import type { Route } from "../../../resources/flow-rule.ts";
import { detourTargetsOf, PROTECTED } from "../../../resources/link.ts";
import { formatSwitchPort, parseSwitchPort } from "../../../resources/port.ts";
import { byName } from "../../../resources/resource.ts";
import { defineIndex, derive } from "../../state/fleet.ts";
import { linksAt } from "../../state/indexes.ts";
import { agentsOf } from "../../state/silence.ts";
import { hasDetours, isReachable, modeOf } from "../../state/topology.ts";
import type { Reconciler } from "../reconciler.ts";

/** Whether the Link on a port is protected. A port with none, as an Endpoint's is, has nothing to protect. */
const protectionAt = derive((fleet, port: string): Verdict => {
  const [link] = fleet.lookup(linksAt, port);
  if (!link) return MET;
  const [name, { detour }] = [`Link ${link.metadata.name}`, link.status];
  const ends = [link.spec.a, link.spec.b].map((end) => parseSwitchPort(end).target);
  const dedicated = ends.find((target) => modeOf(fleet, target) === "Dedicated");
  if (dedicated) return fails("NoFabric", `${name} can have no detour, because ${dedicated} is Dedicated`);
  const old = ends.find((target) => !hasDetours(fleet, target));
  if (old) {
    const remedy = "upgrade its agent, and drain it if its NFs have registers that cannot be carried";
    return fails("OldFabric", `${name} has no detour, because the fabric of ${old} is too old; ${remedy}`);
  }
  if (!detour) {
    const remedy = "add a Link between Shared targets, with as large an MTU";
    return fails("NoDetour", `${name} has no detour, because no other way joins ${ends.join(" and ")}; ${remedy}`);
  }
  const its = `the detour of ${name}, by ${detourTargetsOf(link).join(">")},`;
  if (detour.phase === "Pending") {
    const isWatched = ends.some((target) => isReachable(fleet, target));
    return fails("DetourPending", `${its} is waiting for ${isWatched ? "probes to cross it" : agentsOf(ends)}`);
  }
  const overload = detour.overloads && `would put more on ${detour.overloads.join(", ")} than is left of its bandwidth`;
  if (detour.phase === "InUse")
    return { status: "True", reason: "DetourInUse", message: `${its} is in use${overload ? `, and ${overload}` : ""}` };
  return overload ? { status: "True", reason: "DetourOverloaded", message: `${its} ${overload}` } : MET;
});

/** A port at one end of each link that a route's packets cross. The fabric meets a Dedicated NF at such a port too. */
const portsAlong = cached(({ branches }: Route): string[] => {
  const legs = branches.flatMap((branch) => branch.legs);
  const points = [...branches.map(({ from }) => from), ...legs.map(({ to }) => to)];
  const ports = [
    ...legs.flatMap(({ crossings }) => crossings.map(({ to, in: port }) => ({ target: to, port }))),
    ...points.filter(({ slot }) => slot === FABRIC_SLOT),
  ];
  return [...new Set(ports.map(formatSwitchPort))];
});

/** The first verdict that fails, or else the first that has something to say. */
function worstOf(verdicts: readonly (Verdict | undefined)[]): Verdict {
  return verdicts.find((each) => each?.status === "False") ?? verdicts.find((each) => each?.reason) ?? MET;
}

export const observeRuleProtection: Reconciler<"FlowRule"> = {
  kind: "FlowRule",
  reconcile(rule, fleet) {
    const { phase, route } = rule.status;
    if (phase !== "Active" || !route) {
      fleet.put(withoutCondition(rule, PROTECTED));
      return;
    }
    // A write while the rule changes its route would be one more version for that to wait for.
    if (conditionOf(rule, "Ready")?.reason === PROGRESSING) return;
    const verdict = worstOf(portsAlong(route).map((port) => protectionAt(fleet, port)));
    fleet.put(withCondition(rule, PROTECTED, verdict, fleet.now));
  },
};

/** The FlowRules that are not simply protected, by the uid of their graph. */
const remarkableRules = defineIndex("FlowRule", (rule) =>
  conditionOf(rule, PROTECTED)?.reason ? (rule.metadata.ownerReferences ?? []).map(({ uid }) => uid) : [],
);

export const observeGraphProtection: Reconciler<"ServiceGraph"> = {
  kind: "ServiceGraph",
  reconcile(graph, fleet) {
    if (graph.status.phase !== "Running") {
      fleet.put(withoutCondition(graph, PROTECTED));
      return;
    }
    const rules = fleet.lookup(remarkableRules, graph.metadata.uid).sort(byName);
    fleet.put(withCondition(graph, PROTECTED, worstOf(rules.map((rule) => conditionOf(rule, PROTECTED))), fleet.now));
  },
};
