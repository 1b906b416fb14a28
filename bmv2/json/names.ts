import { FleetError, invalid } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";

/** The objects of one kind, in the order of their definition. */
export interface Names<T> {
  all: T[];
  has(name: string): boolean;
  /** Refuses an unknown name. */
  get(name: string): T;
}

/** Builds each of `items`, refusing a name or id that is used twice. */
export function define<J extends { name: string; id: number }, T>(
  kind: string,
  items: readonly J[],
  build: (item: J) => T,
): Names<T> {
  requireUnique(`${kind} name`, items, (item) => item.name);
  requireUnique(`${kind} id`, items, (item) => item.id);
  const byName = new Map(items.map((item) => [item.name, inside(`${kind} ${item.name}`, () => build(item))]));
  return {
    all: [...byName.values()],
    has: (name) => byName.has(name),
    get: (name) => lookUp(kind, byName, name),
  };
}

export function lookUp<T>(kind: string, known: ReadonlyMap<string, T>, name: string): T {
  const found = known.get(name);
  if (found === undefined) throw invalid(`there is no ${kind} ${name} (${suggest(name, known.keys())})`);
  return found;
}

export function requireUnique<T>(what: string, items: Iterable<T>, keyOf: (item: T) => string | number): void {
  const seen = new Set<string | number>();
  for (const item of items) {
    const key = keyOf(item);
    if (seen.has(key)) throw invalid(`the ${what} ${key} is used twice`);
    seen.add(key);
  }
}

/** Refuses with `problem` unless `condition` holds. */
export function must(condition: unknown, problem: string): asserts condition {
  if (!condition) throw invalid(problem);
}

/** Runs `work`, naming `place` in its error. */
export function inside<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof FleetError ? invalid(`${place}: ${error.message}`) : error;
  }
}
