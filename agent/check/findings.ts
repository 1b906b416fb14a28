/** The outcome of one step of `agent --check`. An agent can work despite a warning, but not despite a failure. */
export interface Finding {
  readonly step: string;
  readonly outcome: "ok" | "warning" | "failed" | "skipped";
  readonly detail: string;
}

export const finding = (step: string, outcome: Finding["outcome"], detail: string): Finding => ({
  step,
  outcome,
  detail,
});
