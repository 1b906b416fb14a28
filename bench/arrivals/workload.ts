// The default workload of Virne, a benchmark for virtual network embedding (github.com/GeminiLight/virne).
import { at } from "../../controller/scheduler/solver/indexed.ts";
import { createRandom, type Random } from "../../controller/scheduler/solver/random.ts";

const TARGETS = 100;
/** Two targets are linked with probability `density * exp(-distance / (reach * the longest distance))`. */
const WAXMAN = { density: 0.5, reach: 0.2 };
const CAPACITY = { min: 50, max: 100 };
const REQUESTS = 1000;
const FUNCTIONS = { min: 2, max: 10 };
const EDGE_PROBABILITY = 0.5;
const CPU_DEMAND = { min: 0, max: 20 };
const BANDWIDTH_DEMAND = { min: 0, max: 50 };
const ARRIVAL_RATE = 0.14;
const MEAN_LIFETIME = 500;

/** A connected, undirected graph. Its amounts are what a network has, or what a request asks for. */
export interface Graph {
  readonly cpu: readonly number[];
  readonly edges: readonly Edge[];
}

export interface Edge {
  readonly a: number;
  readonly b: number;
  readonly mbps: number;
}

/** A graph of functions, each of which needs a target to itself among the graph's. */
export interface Request extends Graph {
  /** Both in seconds. */
  readonly arrival: number;
  readonly departure: number;
}

export interface Workload {
  readonly network: Graph;
  /** In order of arrival. */
  readonly requests: readonly Request[];
}

interface Range {
  readonly min: number;
  readonly max: number;
}

const uniform = (random: Random, { min, max }: Range): number => min + Math.floor(random() * (max - min + 1));
const exponential = (random: Random, mean: number): number => -mean * Math.log(1 - random());

export function generateWorkload(seed: number): Workload {
  const random = createRandom(seed);
  const points = Array.from({ length: TARGETS }, () => ({ x: random(), y: random() }));
  const distances = points.map((p) => points.map((q) => Math.hypot(p.x - q.x, p.y - q.y)));
  const reach = WAXMAN.reach * Math.max(...distances.flat());
  const linkOdds = (a: number, b: number) => WAXMAN.density * Math.exp(-at(at(distances, a), b) / reach);
  const network = drawGraph(random, TARGETS, linkOdds, CAPACITY, CAPACITY);

  let arrival = 0;
  const requests = Array.from({ length: REQUESTS }, (): Request => {
    arrival += exponential(random, 1 / ARRIVAL_RATE);
    const graph = drawGraph(random, uniform(random, FUNCTIONS), () => EDGE_PROBABILITY, CPU_DEMAND, BANDWIDTH_DEMAND);
    return { ...graph, arrival, departure: arrival + exponential(random, MEAN_LIFETIME) };
  });
  return { network, requests };
}

/** Draws again until the graph is connected. */
function drawGraph(
  random: Random,
  size: number,
  odds: (a: number, b: number) => number,
  cpu: Range,
  mbps: Range,
): Graph {
  for (;;) {
    const edges: Edge[] = [];
    for (let a = 0; a < size; a++) {
      for (let b = a + 1; b < size; b++) if (random() < odds(a, b)) edges.push({ a, b, mbps: uniform(random, mbps) });
    }
    const reached = new Set([0]);
    for (const here of reached) for (const { a, b } of edges) if (a === here || b === here) reached.add(a + b - here);
    if (reached.size === size) return { cpu: Array.from({ length: size }, () => uniform(random, cpu)), edges };
  }
}
