import { groupBy } from "../../../../../base/group-by.ts";
import { type Conditioned, conditionOf } from "../../../../../resources/conditions.ts";
import type { Resource } from "../../../../../resources/resource.ts";
import { STANDBY } from "../../../../../resources/standby.ts";
import { stateOf } from "./network.ts";
import type { Snapshot } from "./snapshot.ts";

export interface Trouble {
  readonly resource: Resource;
  readonly state: string;
  readonly why: string;
}

/** Condition types, with causes before their effects. */
const CAUSES_FIRST = ["Scheduled", "Routed", "Initialized", "Ready", "Serving"];

/** The first thing that stands in a resource's way. */
export function whyNot(resource: Conditioned): string | undefined {
  const failing = CAUSES_FIRST.map((type) => conditionOf(resource, type)).find(
    (each) => each && each.status !== "True",
  );
  return failing?.message ?? failing?.reason;
}

const isLagging = (reason: string | undefined): boolean => reason !== undefined && reason !== "InSync";

/** All that is Pending or broken. Those of one kind that have the same reason make one group. */
export function troublesIn(snapshot: Snapshot): Trouble[][] {
  const { ServiceGraph: graphs = [], NetworkFunction: nfs = [], FlowRule: rules = [], Lease: leases = [] } = snapshot;
  const trouble = (resource: Resource & Conditioned, state: string): Trouble => ({
    resource,
    state,
    why: whyNot(resource) ?? "the controller has yet to look at it",
  });
  // A graph's rules are left out, since the graph's own conditions cover them.
  const ownRules = rules.filter(({ metadata }) => !metadata.ownerReferences?.length);
  const all = [
    ...[...graphs, ...nfs, ...ownRules]
      .filter(({ status }) => status.phase === "Pending" || status.phase === "Failed")
      .map((each) => trouble(each, each.status.phase)),
    ...nfs
      .filter((nf) => nf.status.phase === "Running" && isLagging(conditionOf(nf, STANDBY)?.reason))
      .map((nf) => ({ resource: nf, state: "Not ready", why: conditionOf(nf, STANDBY)?.message ?? "" })),
    ...leases
      .filter((lease) => lease.status.phase !== "Terminated" && conditionOf(lease, "Ready")?.status === "False")
      .map((lease) => trouble(lease, "Not ready")),
    ...(snapshot.P4Target ?? []).filter((target) => whyNot(target)).map((target) => trouble(target, stateOf(target))),
    ...(snapshot.Link ?? [])
      .filter(({ status }) => status.phase === "Down" || status.detour?.phase === "InUse")
      .map((resource) =>
        resource.status.detour?.phase === "InUse"
          ? { resource, state: "Detoured", why: "probes were lost on it, so its packets take its detour" }
          : { resource, state: "Down", why: "probes do not cross it, so paths avoid it" },
      ),
  ];
  return [...groupBy(all, ({ resource, state, why }) => `${resource.kind} ${state} ${why}`).values()];
}
