import type { Names } from "./names.ts";
import type { CounterArray, MeterArray, Range, Register, Value } from "./program.ts";
import type { Headers } from "./resolve-headers.ts";

/** What an expression or a primitive can refer to. */
export interface Scope extends Headers {
  /** Each calculation's result. */
  calculations: Names<Value>;
  counters: Names<CounterArray | undefined>;
  meters: Names<MeterArray>;
  registers: Names<Register>;
  fieldListIds: ReadonlySet<number>;
  learnListIds: ReadonlySet<number>;
  /** The parameters of the enclosing action. */
  parameters: readonly Range[];
  /** The stacks that are sure to have a last element here. */
  filledStacks: ReadonlySet<string>;
  /** Names the enclosing action, state or node. */
  place: string;
  crashRisks: Set<string>;
}

/** Notes something that is well formed, but that aborts BMv2 for some values. */
export function noteRisk(scope: Pick<Scope, "place" | "crashRisks">, what: string): void {
  scope.crashRisks.add(`${scope.place} ${what}`);
}
