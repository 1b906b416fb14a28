import type { Preview } from "../../controller/engine/plan/dry-run.ts";
import type { Placed, Plan } from "../../controller/engine/plan/outcome.ts";
import { DEFAULT_NAMESPACE } from "../../resources/resource.ts";
import { formatMoves } from "./moves.ts";
import { formatTable } from "./table.ts";

const within = (namespace: string, name: string): string =>
  namespace === DEFAULT_NAMESPACE ? name : `${namespace}:${name}`;

/** Prints the answer of `plan`, or of a dry run. */
export function formatPlan(plan: Plan & Partial<Preview>): string {
  const { placements, pending, graphs, removals = [], entries = [], rules = [], relinks = [] } = plan;
  const { transfers = [], stateLosses = [], roomMade = [] } = plan;
  const placedRow = ({ namespace, workload, name, target, standby }: Placed): string[] => [
    within(namespace, workload),
    standby ? `${name} (standby)` : name,
    target,
  ];
  const sections = [
    ...roomMade.map(
      ({ namespace, name, moves }) =>
        `Moves that make room for ${within(namespace, name)}:\n${formatMoves(moves, "  ")}`,
    ),
    section("Placements", ["WORKLOAD", "NF", "TARGET"], placements.map(placedRow)),
    section("Removals", ["WORKLOAD", "NF", "TARGET"], removals.map(placedRow)),
    ...graphs.map(({ namespace, name, cost, optimal, paths }) =>
      section(
        `Graph ${within(namespace, name)}, cost ${Number(cost.toFixed(3))} (${optimal ? "optimal" : "not proved optimal"})`,
        ["LINK", "FROM", "TO", "PATH"],
        paths.map(({ link, from, to, targets }) => [String(link), from, to, targets.join(" > ")]),
      ),
    ),
    section(
      "Rules",
      ["RULE", "PATHS"],
      rules.map(({ namespace, name, paths, waiting }) => [
        within(namespace, name),
        waiting ? `waits: ${waiting}` : paths.map((path) => path.join(" > ")).join(", ") || "drops",
      ]),
    ),
    section(
      "Entries",
      ["NF", "TARGET", "ADDED", "MODIFIED", "REMOVED"],
      entries.map(({ namespace, name, target, added, modified, removed }) =>
        [within(namespace, name), target, added, modified, removed].map(String),
      ),
    ),
    section(
      "Relinks",
      ["TARGET", "REGISTERS CLEARED", "PACKETS HELD"],
      // A controller of the first release sends no `holds`.
      relinks.map(({ target, resets, holds = [] }) => [
        target,
        resets.join(", ") || "none",
        holds.join(", ") || "none",
      ]),
    ),
    section(
      "State carried, while packets are held",
      ["FROM", "TO", "TARGET"],
      transfers.map(({ namespace, from, to, target }) => [within(namespace, from), to, target]),
    ),
    section(
      "State lost",
      ["NF", "REASON"],
      stateLosses.map(({ namespace, name, reason }) => [within(namespace, name), reason]),
    ),
    section("Pending", ["WORKLOAD", "COUNT", "REASON"], pendingRows(pending)),
  ].filter((text) => text !== "");
  return sections.join("\n\n") || (plan.relinks ? "No switch would change." : "There is nothing to place.");
}

function section(title: string, header: readonly string[], rows: readonly (readonly string[])[]): string {
  return rows.length === 0 ? "" : `${title}:\n${formatTable([header, ...rows], "  ")}`;
}

/** Replicas that wait for one reason share a row. */
function pendingRows(pending: Plan["pending"]): string[][] {
  const rows = new Map<string, { workload: string; count: number; reason: string }>();
  for (const { namespace, reason, ...each } of pending) {
    const workload = within(namespace, each.workload);
    const key = `${workload} ${reason}`;
    rows.set(key, { workload, reason, count: (rows.get(key)?.count ?? 0) + 1 });
  }
  return [...rows.values()].map(({ workload, count, reason }) => [workload, String(count), reason]);
}
