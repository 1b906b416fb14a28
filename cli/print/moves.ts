import { printable } from "../../base/terminal.ts";
import { numbered, type PlannedMove } from "../../controller/engine/plan/planned-moves.ts";
import type { Rebalanced } from "../../controller/engine/plan/rebalance.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { formatCost, MAKING_ROOM, planOf } from "../../resources/move-plan.ts";
import { DEFAULT_NAMESPACE, label } from "../../resources/resource.ts";
import { formatTable } from "./table.ts";

const MAX_STAYING = 5;

export function formatMoves(moves: readonly PlannedMove[], indent = ""): string {
  const rows = moves.map(({ step, namespace, name, from, to = "(evicted)" }) => {
    const nf = name === "" ? "(another tenant's)" : namespace === DEFAULT_NAMESPACE ? name : `${namespace}:${name}`;
    return [String(step), nf, from, to];
  });
  return formatTable([["STEP", "NF", "FROM", "TO"], ...rows], indent);
}

/** What is left of the plan that a resource has under way, for `describe`. */
export function formatMovePlan(resource: AnyResource): string {
  const plan = planOf(resource);
  if (!plan) return "";
  const places = plan.nominations.map(({ name, target }) => `${name} on ${target}`).join(", ");
  const aim = plan.purpose === MAKING_ROOM ? `Room is being made for ${places}.` : "It is being rebalanced.";
  return plan.steps.length > 0 ? `${aim}\n${formatMoves(numbered(plan.steps))}` : aim;
}

export function formatRebalanced(outcome: Rebalanced): string {
  const { moves, staying, namespace } = outcome;
  const more = staying.length > MAX_STAYING ? [`  and ${staying.length - MAX_STAYING} more stay`] : [];
  return [
    `${label(outcome)}${namespace === DEFAULT_NAMESPACE ? "" : ` in ${namespace}`}: ${summaryOf(outcome)}`,
    ...(moves.length > 0 ? [formatMoves(moves, "  ")] : []),
    ...staying.slice(0, MAX_STAYING).map(({ name, reason }) => `  ${name} stays, because it ${reason}`),
    ...more,
  ].join("\n");
}

function summaryOf({ moves, cost, newCost = 0, saving = 0, spread, limits, skipped }: Rebalanced): string {
  if (skipped !== undefined) return `skipped, because ${printable(skipped)}`;
  const parts = moves.length === 0 ? ["nothing to move"] : [];
  if (cost !== undefined && moves.length === 0)
    parts.push(`no cheaper placement than cost ${formatCost(cost)} is within reach`);
  if (cost !== undefined && moves.length > 0) {
    const change = saving > 0 ? `saving ${formatCost(saving)} (${Math.round((100 * saving) / cost)}%)` : "no saving";
    parts.push(`cost ${formatCost(cost)} -> ${formatCost(newCost)}, ${change}`);
  }
  if (limits === "restored") parts.push(`its links get paths within their limits, at cost ${formatCost(newCost)}`);
  if (spread === "evened") parts.push("its spreadBy becomes even");
  if (spread === "uneven")
    parts.push("its spreadBy stays uneven, since no replica that may move fits in the emptiest domain");
  return parts.join("; ");
}
