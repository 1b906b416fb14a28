import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { withStatus } from "../../../resources/conditions.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { formatCost, type MovePlan } from "../../../resources/move-plan.ts";
import { label, notFound, type Reference, referenceTo } from "../../../resources/resource.ts";
import {
  lacksPath,
  planFor,
  planRebalance,
  replicasUnder,
  startPlan,
  type Workload,
  whyItStaysIn,
  whyNotNow,
  whyNotReady,
} from "../../scheduler/moves/rebalance.ts";
import { TargetCache } from "../../scheduler/target-cache.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Applied } from "../admission/apply.ts";
import { numbered, type PlannedMove } from "./planned-moves.ts";

/** What a rebalance does for one graph or Deployment. `rebalance -o json` prints these. */
export interface Rebalanced extends Reference {
  readonly moves: readonly PlannedMove[];
  /** A graph's cost before the moves and after them, and the difference. */
  readonly cost?: number | undefined;
  readonly newCost?: number | undefined;
  readonly saving?: number | undefined;
  /** Set if a `spreadBy` is uneven, and says what becomes of that. */
  readonly spread?: "evened" | "uneven" | undefined;
  /** Set if some link has no path within its limits, and the moves give it one. */
  readonly limits?: "restored" | undefined;
  /** The replicas that could not be considered. */
  readonly staying: readonly { readonly name: string; readonly reason: string }[];
  /** Why it was not looked at. */
  readonly skipped?: string | undefined;
}

export interface Proposal {
  readonly outcome: Rebalanced;
  readonly workload: Workload;
  /** Undefined if there is nothing to gain. */
  readonly plan?: MovePlan | undefined;
}

/**
 * Plans a rebalance of each workload on a copy of the fleet, made before this returns its promise. The plans run side by
 * side, so none counts on room that another frees, and none takes room that an earlier one needs.
 */
export async function proposeRebalance(
  live: Fleet,
  references: readonly Reference<KindName>[],
  signal?: AbortSignal,
): Promise<Proposal[]> {
  const fleet = live.fork();
  const context = { fleet, targetCache: new TargetCache(fleet), signal };
  const proposals: Proposal[] = [];
  for (const workload of new Set(references.map((reference) => workloadAt(fleet, reference)))) {
    // The cost of a graph that lacks a path leaves that path out.
    const cost = workload.kind === "ServiceGraph" && !lacksPath(workload) ? workload.status.cost : undefined;
    const obstacle = whyNotNow(workload);
    const found = obstacle === undefined ? await planRebalance(context, workload) : undefined;
    if (!found || (lacksPath(workload) && found.steps.length === 0)) {
      const skipped = obstacle ?? whyNotReady(workload);
      proposals.push({ workload, outcome: { ...referenceTo(workload), moves: [], cost, staying: [], skipped } });
      continue;
    }
    const { steps, cost: newCost, isUneven, staysUneven } = found;
    const outcome: Rebalanced = {
      ...referenceTo(workload),
      moves: numbered(steps),
      cost,
      newCost,
      saving: cost === undefined || newCost === undefined ? undefined : Number((cost - newCost).toPrecision(12)),
      spread: staysUneven ? "uneven" : isUneven ? "evened" : undefined,
      limits: lacksPath(workload) ? "restored" : undefined,
      staying: replicasUnder(fleet, workload).flatMap((nf) => {
        const reason = whyItStaysIn(fleet, workload, nf);
        return reason === undefined ? [] : { name: nf.metadata.name, reason };
      }),
    };
    const plan = planFor(fleet, workload, found);
    fleet.put(withStatus(workload, { moves: plan }));
    proposals.push({ outcome, workload, plan });
  }
  return proposals;
}

function workloadAt(fleet: Fleet, reference: Reference<KindName>): Workload {
  const { kind, name, namespace } = reference;
  if (kind !== "ServiceGraph" && kind !== "NetworkFunctionDeployment") {
    throw invalid(`a ${kind} cannot be rebalanced; name a graph or a Deployment`);
  }
  const workload = fleet.get(kind, name, namespace);
  if (!workload) throw notFound(reference);
  const [owner] = workload.metadata.ownerReferences ?? [];
  if (owner) throw invalid(`${name} is a function of graph ${owner.name}; rebalance that`);
  return workload;
}

/** Stores the plans, and so starts their moves. It refuses if what one rests on has changed since it was made. */
export function startRebalance(fleet: Fleet, proposals: readonly Proposal[]): Applied {
  const results = proposals.map(({ workload, plan, outcome }): Applied["results"][number] => {
    const reference = referenceTo(workload);
    if (!plan) return { reference, outcome: "unchanged" };
    if (!startPlan(fleet, workload, plan, aimOf(outcome))) {
      const message = `${label(reference)} changed while its moves were being planned, so none was started; try again`;
      throw new FleetError("failed_precondition", message);
    }
    return { reference, outcome: "configured" };
  });
  return { results, warnings: [] };
}

function aimOf({ limits, cost, newCost = 0 }: Rebalanced): string {
  if (limits) return "to keep the limits of its links";
  return cost === undefined ? "to even out its spread" : `from cost ${formatCost(cost)} to ${formatCost(newCost)}`;
}
