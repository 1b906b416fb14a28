import type { Edge } from "../../../resources/graph-edges.ts";
import { parseNamedPort } from "../../../resources/port.ts";

type Edges = readonly Pick<Edge, "from" | "to">[];

/** For each Endpoint or function, those that some rule sends its packets to. A function's name ends in a colon. */
type Successors = ReadonlyMap<string, ReadonlySet<string>>;

/**
 * Switches take a graph's new rules one by one, so a packet may meet some of each version. This says whether it
 * could then get round a function that both versions make it pass, as when two functions change places.
 */
export function opensBypass(before: Edges, after: Edges): boolean {
  const [old, next, mixed] = [successorsIn(before), successorsIn(after), successorsIn([...before, ...after])];
  const kept = [...old.keys()].filter((node) => isFunction(node) && next.has(node));
  const endpoints = [...mixed.keys()].filter((node) => !isFunction(node));
  return kept.some((avoided) =>
    endpoints.some((start) => {
      const allowed = new Set([...reached(old, start, avoided), ...reached(next, start, avoided)]);
      return [...reached(mixed, start, avoided)].some((node) => !isFunction(node) && !allowed.has(node));
    }),
  );
}

const isFunction = (node: string): boolean => node.endsWith(":");

function nodeOf(text: string): string {
  const { name, port } = parseNamedPort(text);
  return port === undefined ? name : `${name}:`;
}

export function successorsIn(edges: Edges): Successors {
  const successors = new Map<string, Set<string>>();
  for (const { from, to } of edges)
    successors.set(nodeOf(from), (successors.get(nodeOf(from)) ?? new Set<string>()).add(nodeOf(to)));
  return successors;
}

/** The nodes to which packets can get from `start`, through any functions but the one that is `avoided`. */
export function reached(successors: Successors, start: string, avoided?: string): Set<string> {
  const found = new Set([start]);
  for (const node of found) {
    if (node !== start && !isFunction(node)) continue;
    for (const each of successors.get(node) ?? []) if (each !== avoided) found.add(each);
  }
  return found;
}
