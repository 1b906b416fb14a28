import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { withStatus } from "../../../resources/conditions.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { countOf, formatCost, type MovePlan, REBALANCING } from "../../../resources/move-plan.ts";
import { formatTime, label, notFound, type Reference, referenceTo } from "../../../resources/resource.ts";
import { whyItStays } from "../../scheduler/moves/movable.ts";
import { planRebalance, replicasUnder, type Workload, whyNotNow } from "../../scheduler/moves/rebalance.ts";
import { TargetCache } from "../../scheduler/target-cache.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { moverOf } from "../../state/move-plans.ts";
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
    const cost = workload.kind === "ServiceGraph" ? workload.status.cost : undefined;
    const skipped = whyNotNow(workload);
    if (skipped !== undefined) {
      proposals.push({ workload, outcome: { ...referenceTo(workload), moves: [], cost, staying: [], skipped } });
      continue;
    }
    const { steps, paths, cost: newCost, isUneven, staysUneven } = await planRebalance(context, workload);
    const outcome: Rebalanced = {
      ...referenceTo(workload),
      moves: numbered(steps),
      cost,
      newCost,
      saving: cost === undefined || newCost === undefined ? undefined : Number((cost - newCost).toPrecision(12)),
      spread: staysUneven ? "uneven" : isUneven ? "evened" : undefined,
      staying: replicasUnder(fleet, workload).flatMap((nf) => {
        const reason = whyItStays(fleet, nf);
        return reason === undefined ? [] : { name: nf.metadata.name, reason };
      }),
    };
    const { generation } = workload.metadata;
    const stepStartedAt = formatTime(fleet.now);
    const plan: MovePlan | undefined =
      steps.length > 0 ? { purpose: REBALANCING, generation, steps, stepStartedAt, nominations: [], paths } : undefined;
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
    const { uid, name, namespace } = workload.metadata;
    const latest = fleet.get(workload.kind, name, namespace);
    const moves = plan.steps.flat();
    const canLeave = moves.map((move) => moverOf(fleet, move)).every((nf) => nf && whyItStays(fleet, nf) === undefined);
    if (latest?.metadata.uid !== uid || latest.metadata.generation !== plan.generation || !canLeave) {
      const message = `${label(reference)} changed while its moves were being planned, so none was started; try again`;
      throw new FleetError("failed_precondition", message);
    }
    fleet.put(withStatus(latest, { moves: { ...plan, stepStartedAt: formatTime(fleet.now) } }));
    const { cost, newCost = 0 } = outcome;
    const aim =
      cost === undefined ? "to even out its spread" : `from cost ${formatCost(cost)} to ${formatCost(newCost)}`;
    recordEvent(fleet, latest, "Normal", REBALANCING, `it is being rebalanced by ${countOf(moves)}, ${aim}`);
    return { reference, outcome: "configured" };
  });
  return { results, warnings: [] };
}
