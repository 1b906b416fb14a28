// A switch whose agent is silent goes on forwarding by the last routes that it was given, and can be told no others.
// Rules change around it, and keep in `status.awaited` what it has missed. These answer what that means for the rest.
import { FABRIC_SLOT } from "../../p4/fabric/constants.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { type AttachmentPoint, branchesOf } from "../../resources/flow-rule.ts";
import { instanceIdOf, type NetworkFunction } from "../../resources/network-function.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";
import { rulesTo } from "./indexes.ts";
import { isReachable, liveLinks, liveMode } from "./topology.ts";

/** The reason of a condition that will come true only when some agent is back. */
export const AWAITING_AGENT = "AwaitingAgent";

const MAX_NAMED = 5;
const AGENT_RESTART_MS = 3000;

/** Names the agents of some targets, after "waiting for". */
export function agentsOf(targets: Iterable<string>): string {
  const names = [...new Set(targets)].sort();
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return `the agent${names.length > 1 ? "s" : ""} of ${names.slice(0, MAX_NAMED).join(", ")}${more}`;
}

/** Whether a target's switch may be forwarding, while its agent is away or cannot program it. */
export const isSilent = derive(
  (fleet, target: string): boolean => !isReachable(fleet, target) && liveMode(fleet, target) !== undefined,
);

/** When a target's agent stopped reporting, in ms since 1970. Undefined if it has not. */
const silentSinceMs = derive((fleet, name: string): number | undefined => {
  const target = fleet.get("P4Target", name);
  const ready = target && conditionOf(target, "Ready");
  return ready?.status === "Unknown" ? Date.parse(ready.lastTransitionTime ?? "") || 0 : undefined;
});

/** Whether a target's agent has been silent for longer than it takes to restart. */
export function hasBeenSilent(fleet: Fleet, target: string): boolean {
  const sinceMs = silentSinceMs(fleet, target);
  return sinceMs !== undefined && fleet.hasReached(sinceMs + AGENT_RESTART_MS);
}

/** FlowRules, by the uid of each source whose branch some target has yet to acknowledge. */
const rulesAwaiting = defineIndex("FlowRule", ({ status }) => status.awaited?.map(({ source }) => source) ?? []);

/** Whether a replica is on a silent target that has missed a change of the rules that leave the replica. */
export function isStranded(fleet: Fleet, { target, uid }: AttachmentPoint): boolean {
  return isSilent(fleet, target) && fleet.lookup(rulesAwaiting, uid).length > 0;
}

/**
 * Whether packets can get to a source: it is a physical port, or a path leads to it from one or from a replica that is
 * in touch. Replicas on silent targets that have paths only from each other carry nothing.
 */
export function getsTraffic(fleet: Fleet, source: AttachmentPoint): boolean {
  if (!liveMode(fleet, source.target)) return false;
  if (source.slot === FABRIC_SLOT) return true;
  const reached = new Set([source.uid]);
  for (const uid of reached) {
    for (const { from, legs } of fleet.lookup(rulesTo, uid).flatMap(({ status }) => branchesOf(status))) {
      if (!legs.some(({ to }) => to.uid === uid) || !liveMode(fleet, from.target)) continue;
      if (from.slot === FABRIC_SLOT || isReachable(fleet, from.target)) return true;
      reached.add(from.uid);
    }
  }
  return false;
}

/** The silent targets that keep an NF from going: they still have paths to it, and cannot be told to drop them. */
export function silentSenders(fleet: Fleet, nf: NetworkFunction): string[] {
  return fleet
    .lookup(rulesTo, instanceIdOf(nf))
    .flatMap(({ status }) => status.awaited ?? [])
    .flatMap(({ target }) => (isSilent(fleet, target) ? target : []));
}

/** A silent target on a way from one target to another, for when the router has found none that goes around them. */
export const silentBetween = derive((fleet, from: string, to: string): string | undefined => {
  const neighbours = new Map<string, string[]>();
  for (const { a, b } of liveLinks(fleet)) {
    if (liveMode(fleet, a.target) !== "Shared" || liveMode(fleet, b.target) !== "Shared") continue;
    neighbours.set(a.target, [...(neighbours.get(a.target) ?? []), b.target]);
    neighbours.set(b.target, [...(neighbours.get(b.target) ?? []), a.target]);
  }
  const firstSilent = new Map<string, string | undefined>([[from, undefined]]);
  for (const [here, silent] of firstSilent) {
    for (const next of neighbours.get(here) ?? []) {
      if (!firstSilent.has(next)) firstSilent.set(next, silent ?? (isSilent(fleet, next) ? next : undefined));
    }
  }
  return firstSilent.get(to);
});
