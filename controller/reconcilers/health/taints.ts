import { withStatus } from "../../../resources/conditions.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Taint } from "../../../resources/p4-target.ts";
import { formatTime } from "../../../resources/resource.ts";
import { secondsTolerated } from "../../../resources/toleration.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";

/**
 * Why an NF must now leave its target, which has these NoExecute taints, if it must.
 *
 * As in Kubernetes, the shortest `tolerationSeconds` counts, from when the NF first met a taint that it tolerates for a
 * limited time. That moment is written to its status, so a new leader goes on counting, and removed with the taint.
 */
export function evictionByTaint(fleet: Fleet, nf: NetworkFunction, taints: readonly Taint[]): string | undefined {
  const { placement, tainted } = nf.status;
  const [first] = taints
    .map((taint) => ({ key: taint.key, seconds: secondsTolerated(nf.spec.tolerations, taint) }))
    .filter(({ seconds }) => Number.isFinite(seconds))
    .sort((a, b) => a.seconds - b.seconds);
  if (!first || !placement) {
    if (tainted) fleet.put(withStatus(nf, { tainted: undefined }));
    return undefined;
  }

  const { target } = placement;
  const cause = `${target} has the NoExecute taint ${first.key}`;
  if (first.seconds === 0) return cause;
  if (tainted?.target === target) {
    const isDue = fleet.hasReached(Date.parse(tainted.since) + 1000 * first.seconds);
    return isDue ? `${cause}, and the ${first.seconds} s for which that is tolerated are over` : undefined;
  }
  fleet.put(withStatus(nf, { tainted: { target, since: formatTime(fleet.now) } }));
  recordEvent(fleet, nf, "Warning", "EvictionScheduled", `${cause}, so this NF is evicted in ${first.seconds} s`);
  return undefined;
}
