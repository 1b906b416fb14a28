import { crc32 } from "node:zlib";
import { same } from "../../../base/same.ts";
import { LAST_PATH_ID } from "../../../p4/fabric/constants.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { laidBranchesOf } from "../../../resources/flow-rule.ts";
import type { Detour, Link } from "../../../resources/link.ts";
import { formatSwitchPort } from "../../../resources/port.ts";
import { findDetour, overloadedBy } from "../../routing/detours.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import type { Reconciler } from "../reconciler.ts";

/** FlowRules, by each port that one of their paths comes in by. Spare paths count, so a detour outlasts its packets. */
const rulesArriving = defineIndex("FlowRule", ({ status }) => {
  const hops = laidBranchesOf(status).flatMap(({ legs }) => legs.flatMap(({ crossings }) => crossings));
  return [...new Set(hops.map(({ to, in: port }) => formatSwitchPort({ target: to, port })))];
});

const detourUsers = defineIndex("Link", ({ status }) => (status.detour ? [String(status.detour.id)] : []));

/** Gives each Link that a path crosses one detour, which all of its paths share. Its agents say whether that works. */
export const layDetour: Reconciler<"Link"> = {
  kind: "Link",
  reconcile(link, fleet) {
    const isCrossed = [link.spec.a, link.spec.b].some((end) => fleet.has(rulesArriving, end));
    fleet.put(withStatus(link, { detour: isCrossed ? wantedDetour(fleet, link) : undefined }));
  },
};

function wantedDetour(fleet: Fleet, link: Link): Detour | undefined {
  const way = findDetour(fleet, link);
  if (!way) return undefined;
  const laid = link.status.detour;
  const { id, phase } =
    laid && same(laid.hops, way.hops) ? laid : { id: newId(fleet, link), phase: "Pending" as const };
  const overloads = overloadedBy(fleet, link, way);
  return { id, phase, ...way, overloads: overloads.length > 0 ? overloads : undefined };
}

/** Other hops get another id, so that entries which a silent switch still has cannot join a new detour into a loop. */
function newId(fleet: Fleet, { metadata }: Link): number {
  let id = (crc32(`${metadata.name} ${fleet.revision}`) % LAST_PATH_ID) + 1;
  while (fleet.tracker.track(undefined, () => fleet.has(detourUsers, String(id)))) id = (id % LAST_PATH_ID) + 1;
  return id;
}
