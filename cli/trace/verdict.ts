import type { Outcome } from "./steps.ts";

const MAX_LISTED = 4;

function formatOutcome(outcome: Outcome): string {
  if (outcome.kind === "delivered") return `delivered to ${outcome.endpoint}`;
  return `${outcome.kind === "dropped" ? "dropped at" : "not traced past"} ${outcome.at}: ${outcome.reason}`;
}

/** One line for all the ends of a packet and its copies, deliveries first. */
export function verdictOn(outcomes: readonly Outcome[]): string {
  const counts = new Map<string, number>();
  const rank = ({ kind }: Outcome): number => (kind === "delivered" ? 0 : 1);
  for (const text of outcomes.toSorted((a, b) => rank(a) - rank(b)).map(formatOutcome))
    counts.set(text, (counts.get(text) ?? 0) + 1);
  if (outcomes.length === 1) return [...counts.keys()].join();
  const parts = [...counts].map(([text, count]) => `${count} ${text}`);
  const rest = parts.length > MAX_LISTED ? "; ..." : "";
  return `${outcomes.length} copies: ${parts.slice(0, MAX_LISTED).join("; ")}${rest}`;
}
