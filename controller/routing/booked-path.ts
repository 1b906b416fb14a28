import type { FlowRule } from "../../resources/flow-rule.ts";
import { parseNamedPort } from "../../resources/port.ts";
import { LINK_ANNOTATION, WAY_ANNOTATION } from "../../resources/service-graph.ts";
import { derive, type Fleet } from "../state/fleet.ts";
import { liveMode } from "../state/topology.ts";

const bookedBy = derive((fleet, namespace: string, graph: string): ReadonlyMap<string, readonly string[]> => {
  const isShared = (target = ""): boolean => liveMode(fleet, target) !== "Dedicated";
  return new Map(
    fleet
      .get("ServiceGraph", graph, namespace)
      ?.status.paths.map(({ link, from, to, targets, cables }) => [
        `${link} ${parseNamedPort(from).name} ${parseNamedPort(to).name}`,
        cables.filter((_, at) => isShared(targets[at]) && isShared(targets[at + 1])),
      ]),
  );
});

/**
 * The Links that a graph has booked for one of its rules, in order from the replica or Endpoint `from` to `to`.
 * The Link into a Dedicated target is left out, since the fabric ends at that target's Shared neighbour.
 * One of them may have gone down a moment ago, before the scheduler has found another way.
 */
export function bookedPath(fleet: Fleet, rule: FlowRule, from: string, to: string): readonly string[] | undefined {
  const { namespace = "", annotations = {}, ownerReferences: [owner] = [] } = rule.metadata;
  if (owner?.kind !== "ServiceGraph") return undefined;
  const [paths, link] = [bookedBy(fleet, namespace, owner.name), annotations[LINK_ANNOTATION]];
  return annotations[WAY_ANNOTATION] === "back"
    ? paths.get(`${link} ${to} ${from}`)?.toReversed()
    : paths.get(`${link} ${from} ${to}`);
}
