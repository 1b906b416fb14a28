import type { ParseState } from "./schema.ts";

/**
 * For each parser state that can be reached, the facts that hold on entering it by every path.
 * `step` turns the facts that hold before a state into those that hold after it.
 */
export function onEveryPath(
  states: readonly ParseState[],
  first: ParseState,
  step: (facts: Set<string>, state: ParseState) => void,
): Map<ParseState, string[]> {
  const byName = new Map<string | null, ParseState>(states.map((state) => [state.name, state]));
  const onEntry = new Map<ParseState, string[]>([[first, []]]);
  const pending = new Set([first]);
  for (const state of pending) {
    pending.delete(state);
    const onExit = new Set(onEntry.get(state));
    step(onExit, state);
    for (const next of state.transitions.flatMap(({ next_state }) => byName.get(next_state) ?? [])) {
      const before = onEntry.get(next);
      const common = before?.filter((fact) => onExit.has(fact)) ?? [...onExit];
      if (common.length === before?.length) continue;
      onEntry.set(next, common);
      pending.add(next);
    }
  }
  return onEntry;
}
