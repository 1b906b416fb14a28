import { byName } from "../../../resources/resource.ts";
import { priorityOf } from "../../../resources/service-graph.ts";
import { defineIndex, derive } from "../../state/fleet.ts";
import { type Filter, isOn } from "../framework.ts";

const holders = defineIndex("ServiceGraph", ({ status }) => (status.held ? ["all"] : []));

const holds = derive((fleet) =>
  fleet
    .lookup(holders, "all")
    .sort(byName)
    .map((graph) => {
      const { name, namespace } = graph.metadata;
      return { name, namespace, priority: priorityOf(graph), targets: graph.status.held ?? [] };
    }),
);

/** Keeps an NF off the targets whose room is being saved for a waiting graph of higher priority. */
export const held: Filter = (nf, { fleet }) => {
  const reasons = new Map<string, string>();
  for (const { name, namespace, priority, targets } of holds(fleet)) {
    if (priority <= nf.priority) continue;
    const graph = namespace === nf.resource.metadata.namespace ? `graph ${name}` : "another tenant's graph";
    for (const target of targets) reasons.set(target, `is held for ${graph}, which has a higher priority`);
  }
  return reasons.size === 0 ? undefined : (target) => (isOn(nf, target) ? undefined : reasons.get(target.name));
};
