/* What a trace is made of. `-o json` prints these as they are, so every name in them is the user's own. */

export type Values = Readonly<Record<string, string>>;

/** How a packet, or one copy of it, ends. */
export type Outcome =
  /** `port` is TARGET:NUMBER, and `frame` is in hex. */
  | { readonly kind: "delivered"; readonly endpoint: string; readonly port: string; readonly frame: string }
  /** It goes to the own controller of the NF called `name`, as a packet-in. */
  | { readonly kind: "controller"; readonly name: string }
  /** `at` is an NF, a target or a Link. An untraced packet may well go on. */
  | { readonly kind: "dropped" | "untraced"; readonly at: string; readonly reason: string };

export interface TableStep {
  readonly kind: "table";
  readonly table: string;
  /** What was looked up. */
  readonly key: Values;
  /** Absent on a miss. */
  readonly entry?: { readonly match: Values; readonly priority?: number | undefined } | undefined;
  readonly action?: { readonly name: string; readonly parameters: Values } | undefined;
}

export type Step =
  | Outcome
  | TableStep
  | { readonly kind: "enter"; readonly endpoint: string; readonly port: string }
  | {
      readonly kind: "rule";
      readonly name: string;
      readonly target: string;
      readonly match: Values;
      /** Absent for DROP. */
      readonly output?: string | undefined;
      /** The one that the flow's hash picks, where there are several. */
      readonly replica?: string | undefined;
    }
  | {
      readonly kind: "cable";
      readonly name: string;
      readonly from: string;
      readonly to: string;
      /** The targets along the Link's detour, if it has one that works, and whether the packet takes that instead. */
      readonly detour?: { readonly via: readonly string[]; readonly inUse: boolean } | undefined;
    }
  | { readonly kind: "function"; readonly name: string; readonly port: string; readonly target: string }
  | { readonly kind: "action"; readonly name: string }
  | { readonly kind: "digest"; readonly name: string; readonly fields: Values }
  /** A line of the program's `log_msg`. */
  | { readonly kind: "log"; readonly text: string }
  | { readonly kind: "count"; readonly counter: string; readonly index: number }
  /** An access outside the register has no effect. It has the register's `size` in place of a `value`. */
  | ({ readonly kind: "read" | "write"; readonly register: string; readonly index: number } & (
      | { readonly value: string }
      | { readonly size: number }
    ))
  | { readonly kind: "change"; readonly field: string; readonly from: string; readonly to: string }
  | { readonly kind: "add"; readonly header: string; readonly fields: Values }
  | { readonly kind: "remove"; readonly header: string }
  | { readonly kind: "leave"; readonly name: string; readonly port: string }
  | { readonly kind: "remark"; readonly text: string }
  /** After a clone the original goes on. After its multicast copies it does not. */
  | { readonly kind: "copy"; readonly cause: "multicast" | "clone"; readonly steps: Step[] };

export interface Trace {
  readonly verdict: string;
  readonly outcomes: readonly Outcome[];
  readonly steps: readonly Step[];
  /** Where a real packet could fare otherwise. */
  readonly notes: readonly string[];
}

export function isOutcome(step: Step): step is Outcome {
  return ["delivered", "controller", "dropped", "untraced"].includes(step.kind);
}

/** The steps of a packet and of all its copies, in reading order. */
export function flatten(steps: readonly Step[]): Step[] {
  return steps.flatMap((step) => (step.kind === "copy" ? [step, ...flatten(step.steps)] : [step]));
}

const MAX_LISTED = 4;

function formatOutcome(outcome: Outcome): string {
  if (outcome.kind === "delivered") return `delivered to ${outcome.endpoint}`;
  if (outcome.kind === "controller") return `sent to the controller of ${outcome.name}`;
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
