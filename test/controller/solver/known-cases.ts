import { readFileSync } from "node:fs";
import { at } from "../../../controller/scheduler/solver/indexed.ts";
import type { Node, Problem } from "../../../controller/scheduler/solver/problem.ts";

export interface KnownCase {
  readonly file: string;
  readonly problem: Problem;
  /** The best cost that an independent MILP found, and whether it proved that cost optimal. */
  readonly cost: number;
  readonly proved: boolean;
}

type Labels = Record<string, string>;

interface Kinds {
  P4Target: { metadata: { name: string; labels: Labels }; status: { allocatable: { slots: number } } };
  Endpoint: { metadata: { name: string }; spec: { port: string } };
  Link: { spec: { a: string; b: string; bandwidth: string } };
  ServiceGraph: {
    spec: {
      functions: Record<string, { targetSelector?: Labels }>;
      links: { from: string; to: string; bandwidth: string }[];
    };
  };
}

const read = (file: string) => JSON.parse(readFileSync(new URL(`../../cases/${file}`, import.meta.url), "utf8"));
const owner = (port: string) => port.replace(/:.*/, "");

/** The `graph-*.json` cases as problems. It reads only the fields that those files use. */
export function knownCases(): KnownCase[] {
  const expected: Omit<KnownCase, "problem">[] = read("expected.json");
  return expected
    .filter(({ file }) => file.endsWith(".json"))
    .map((entry) => ({ ...entry, problem: toProblem(read(entry.file).items) }));
}

function toProblem(items: { kind: string }[]): Problem {
  const all = <K extends keyof Kinds>(kind: K) =>
    items.filter((item): item is { kind: string } & Kinds[K] => item.kind === kind);
  const targets = all("P4Target");
  const targetOf = (port: string) => targets.findIndex(({ metadata }) => metadata.name === owner(port));
  const graph = at(all("ServiceGraph"), 0).spec;
  const nodes = new Map<string, Node>();
  for (const { metadata, spec } of all("Endpoint")) {
    nodes.set(metadata.name, { requests: [], candidates: [{ target: targetOf(spec.port), score: 0 }] });
  }
  for (const [name, { targetSelector = {} }] of Object.entries(graph.functions)) {
    const selects = (labels: Labels) => Object.entries(targetSelector).every(([key, value]) => labels[key] === value);
    const candidates = targets.flatMap(({ metadata }, target) =>
      selects(metadata.labels) ? { target, score: 0 } : [],
    );
    nodes.set(name, { requests: [1], candidates });
  }
  const nodeOf = (port: string) => [...nodes.keys()].indexOf(owner(port));
  return {
    targets: targets.map(({ status }) => ({ free: [status.allocatable.slots], transit: true })),
    links: all("Link").map(({ spec }) => {
      const mbps = Number.parseFloat(spec.bandwidth);
      return { a: targetOf(spec.a), b: targetOf(spec.b), capacityMbps: mbps, freeMbps: [mbps, mbps], latency: 0 };
    }),
    nodes: [...nodes.values()],
    demands: graph.links.map(({ from, to, bandwidth }) => {
      const mbps = Number.parseFloat(bandwidth);
      return { from: nodeOf(from), to: nodeOf(to), weight: mbps, bandwidthMbps: mbps };
    }),
  };
}
