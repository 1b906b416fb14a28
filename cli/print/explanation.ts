import { printable } from "../../base/terminal.ts";
import type { Explanation } from "../../controller/scheduler/explain.ts";
import { formatTable } from "./table.ts";

const MAX_CANDIDATES = 20;
const MAX_NAMES = 8;

/** Prints how the scheduler sees each target for an NF, in a length that does not grow with the fleet. */
export function formatExplanation(explanation: Explanation): string {
  return [...headline(explanation), ...scoreTable(explanation), ...refusalTable(explanation)].join("\n");
}

function headline({ target, pending, pinned, graph }: Explanation): string[] {
  if (target === undefined) return [pending ? `It has no target: ${printable(pending)}` : "It has no target."];
  if (pending) return [`Its latest edit has no target: ${printable(pending)}`];
  if (pinned) return [`It is on ${target}, which its spec names.`];
  if (graph) return [`It is on ${target}, with graph ${graph}: the network's cost decides, and scores break ties.`];
  return [`It is on ${target}. The scores are as of now, and each only breaks the ties of those to its left.`];
}

function scoreTable({ target, candidates }: Explanation): string[] {
  const shown = candidates.filter((each, at) => at < MAX_CANDIDATES || each.target === target);
  if (shown.length === 0) return [];
  const weighers = [...new Set(shown.flatMap(({ scores }) => scores.map(({ weigher }) => weigher)))];
  const rows = shown.map((each) => [
    each.target === target ? `${each.target} *` : each.target,
    ...weighers.map((name) => each.scores.find(({ weigher }) => weigher === name)?.score.toFixed(3) ?? "-"),
  ]);
  const more = candidates.length > shown.length ? [`and ${candidates.length - shown.length} more, none better`] : [];
  return [formatTable([["FITS", ...weighers], ...rows]), ...more];
}

/** Targets with the same reasons share a row. */
function refusalTable({ ruledOut }: Explanation): string[] {
  const groups = new Map<string, string[]>();
  for (const { target, reasons } of ruledOut) {
    const why = reasons.map(({ reason }) => reason).join("; ");
    groups.set(why, [...(groups.get(why) ?? []), target]);
  }
  const rows = [...groups].map(([why, targets]) => {
    const more = targets.length > MAX_NAMES ? ` and ${targets.length - MAX_NAMES} more` : "";
    return [targets.slice(0, MAX_NAMES).join(", ") + more, why];
  });
  return rows.length === 0 ? [] : [formatTable([["RULED OUT", "WHY"], ...rows])];
}
