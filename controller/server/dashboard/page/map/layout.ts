import cytoscape, { type Position } from "cytoscape";
import fcose, { type FcoseLayoutOptions } from "cytoscape-fcose";
import type { Network } from "../data/network.ts";
import { apart, CELL, untangle } from "./untangle.ts";

cytoscape.use(fcose);

/** How much of a large map the cells take, and of a small one, whose links carry labels. */
const FILL = { large: 0.52, small: 0.2 };
const SMALL_MAP_TARGETS = 24;
/** The map is laid out afresh once this share of its targets and links has come or gone since the last time. */
const MAX_CHANGE = 0.1;
const STORAGE_KEY = "p4fleet-layout";

export type Positions = ReadonlyMap<string, Position>;

interface Layout {
  /** The targets and the pairs of them that the layout was made for. */
  readonly shape: readonly string[];
  readonly positions: readonly (readonly [string, Position])[];
}

/**
 * Makes a function that says where each target goes. Targets stay put through small changes and
 * through a reload, and the result is the very same object while none has moved.
 */
export function createLayout(): (network: Network, aspect: number) => Positions {
  const kept: Layout = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? '{"shape":[],"positions":[]}');
  let [madeFor, positions]: [Set<string>, Positions] = [new Set(kept.shape), new Map(kept.positions)];
  return ({ targets, links }, aspect) => {
    const names = [...targets.keys()];
    const pairs = [...links.values()].map(({ ends: [a, b] }): [string, string] => [a.target, b.target]);
    const shape = new Set([...names, ...pairs.map((pair) => pair.toSorted().join(" "))]);
    const shared = [...shape].filter((each) => madeFor.has(each)).length;
    if (shape.size + madeFor.size - 2 * shared > MAX_CHANGE * shape.size) {
      [madeFor, positions] = [shape, afresh(names, pairs, aspect)];
    } else if (names.some((name) => !positions.has(name))) {
      positions = withNewcomers(positions, names, pairs);
    } else return positions;
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ shape: [...madeFor], positions: [...positions] }));
    return positions;
  };
}

function afresh(names: string[], pairs: [string, string][], aspect: number): Positions {
  const graph = cytoscape({
    styleEnabled: true,
    elements: {
      nodes: names.map((id) => ({ data: { id } })),
      edges: pairs.map(([source, target]) => ({ data: { source, target } })),
    },
  });
  const options: FcoseLayoutOptions = { name: "fcose", quality: "proof", animate: false, nodeRepulsion: () => 20_000 };
  graph.layout(options).run();
  const positions = new Map(graph.nodes().map((node) => [node.id(), { ...node.position() }]));
  graph.destroy();
  const points = [...positions.values()];
  level(points);
  const area = (names.length * CELL.width * CELL.height) / (names.length > SMALL_MAP_TARGETS ? FILL.large : FILL.small);
  // The outermost targets sit on the border, which matters when they are few.
  const inset = 1 - 1 / Math.sqrt(names.length + 5);
  const size = { x: Math.sqrt(area * aspect) * inset, y: Math.sqrt(area / aspect) * inset };
  stretch(points, "x", size.x);
  stretch(points, "y", size.y);
  const isCrowded = points.some((a) => points.some((b) => a !== b && apart(a, b) < 2));
  if (!isCrowded) return positions;
  const lines = pairs.flatMap((pair) => {
    const [a, b] = pair.map((name) => positions.get(name));
    return a && b ? [[a, b] as const] : [];
  });
  untangle(points, lines, size);
  return positions;
}

/** Each new target takes the nearest free place to a neighbour, or to the corner if it has none. */
function withNewcomers(old: Positions, names: string[], pairs: [string, string][]): Positions {
  const present = new Set(names);
  const positions = new Map([...old].filter(([name]) => present.has(name)));
  for (const name of names.filter((each) => !old.has(each))) {
    const neighbours = pairs.filter((pair) => pair.includes(name)).flat();
    const { x, y } = neighbours.flatMap((each) => positions.get(each) ?? [])[0] ?? { x: 0, y: 0 };
    const taken = [...positions.values()];
    for (let turn = 0; !positions.has(name); turn += 0.3) {
      const place = {
        x: x + (Math.cos(turn) * turn * CELL.width) / 12,
        y: y + (Math.sin(turn) * turn * CELL.height) / 12,
      };
      if (taken.every((other) => apart(place, other) >= 1.25)) positions.set(name, place);
    }
  }
  return positions;
}

/** Turns the points so that their long side lies along the screen's. */
function level(points: Position[]): void {
  const mean = (of: (point: Position) => number): number => points.reduce((sum, p) => sum + of(p), 0) / points.length;
  const [cx, cy] = [mean(({ x }) => x), mean(({ y }) => y)];
  const angle =
    Math.atan2(
      2 * mean(({ x, y }) => (x - cx) * (y - cy)),
      mean(({ x, y }) => (x - cx) ** 2 - (y - cy) ** 2),
    ) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  for (const point of points) [point.x, point.y] = [point.x * cos + point.y * sin, point.y * cos - point.x * sin];
}

function stretch(points: Position[], axis: "x" | "y", length: number): void {
  const values = points.map((point) => point[axis]);
  const [min, max] = [Math.min(...values), Math.max(...values)];
  for (const point of points) point[axis] = max - min < 1 ? 0 : ((point[axis] - min) / (max - min)) * length;
}
