import type { Position } from "cytoscape";

/** The room that each target has to itself, in the map's units. */
export const CELL = { width: 190, height: 125 };
/** Half of a card, and a margin, as a share of its cell. */
const CARD = { x: 0.47, y: 0.38 };
/** Bounds the work, counted in comparisons of a target with a link, so a huge map is only less tidy. */
const MAX_WORK = 6e7;
const MAX_ROUNDS = 12;
/** In squared cells of length. A link that runs behind a card looks as if it ended there. */
const BEHIND_COST = 40;
const CROSSING_COST = 2.5;

type Line = readonly [Position, Position];

/**
 * Moves each point to a cell of its own in a brick pattern within `size`, and then trades cells for as
 * long as that leaves links shorter, crossing less, and behind fewer cards.
 */
export function untangle(points: Position[], lines: readonly Line[], size: Position): void {
  spread(points, "x", size.x);
  spread(points, "y", size.y);
  const cells = bricks(size);
  const holders = new Map<Position, Position | undefined>();
  const cellOf = new Map<Position, Position>();
  const moveTo = (point: Position | undefined, cell: Position): void => {
    holders.set(cell, point);
    if (point) cellOf.set(Object.assign(point, cell), cell);
  };
  const linesAt = new Map(points.map((point) => [point, lines.filter((line) => line.includes(point))]));
  const degree = (point: Position): number => linesAt.get(point)?.length ?? 0;
  for (const point of points.toSorted((a, b) => degree(b) - degree(a))) {
    const free = cells.filter((cell) => !holders.has(cell));
    moveTo(
      point,
      free.reduce((best, cell) => (apart(cell, point) < apart(best, point) ? cell : best)),
    );
  }

  let work = 0;
  const costAt = (point: Position | undefined): number => {
    if (!point) return 0;
    let cost = 0;
    for (const line of lines) if (isBehind(line, point)) cost += BEHIND_COST;
    for (const own of linesAt.get(point) ?? []) {
      cost += apart(own[0], own[1]);
      for (const other of points) if (isBehind(own, other)) cost += BEHIND_COST;
      for (const other of lines) if (cross(own, other)) cost += CROSSING_COST;
    }
    work += (1 + degree(point)) * (lines.length + points.length);
    return cost;
  };
  for (let round = 0, hasMoved = true; hasMoved && round < MAX_ROUNDS; round++) {
    hasMoved = false;
    for (const point of points) {
      for (const to of cells.filter((cell) => apart(cell, point) < 7.5)) {
        const [from, other] = [cellOf.get(point), holders.get(to)];
        if (work > MAX_WORK) return;
        // A pair is tried once, from the side of the one with more links.
        if (!from || other === point || (other && degree(other) > degree(point))) continue;
        const before = costAt(point) + costAt(other);
        moveTo(point, to);
        moveTo(other, from);
        if (costAt(point) + costAt(other) < before - 1e-9) hasMoved = true;
        else {
          moveTo(point, from);
          moveTo(other, to);
        }
      }
    }
  }
}

/** Spaces points evenly along an axis, in their order, so that the corners are used and the middle is not packed. */
function spread(points: Position[], axis: "x" | "y", length: number): void {
  for (const [at, point] of points.toSorted((a, b) => a[axis] - b[axis]).entries()) {
    point[axis] = (at / (points.length - 1)) * length;
  }
}

function bricks(size: Position): Position[] {
  const [columns, rows] = [Math.ceil(size.x / CELL.width) + 1, Math.ceil(size.y / CELL.height) + 1];
  return Array.from({ length: columns * rows }, (_, at) => {
    const row = Math.floor(at / columns);
    return { x: ((at % columns) + (row % 2) / 2) * CELL.width, y: row * CELL.height };
  });
}

/** The square of a distance in cells. */
export const apart = (a: Position, b: Position): number =>
  ((a.x - b.x) / CELL.width) ** 2 + ((a.y - b.y) / CELL.height) ** 2;

/** Positive on one side of the line through `a` and `b`, and negative on the other. */
const side = (a: Position, b: Position, c: Position): number => (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);

function isBehind(line: Line, card: Position): boolean {
  const [a, b] = [line[0], line[1]];
  if ((card.x - a.x) * (card.x - b.x) > 0 || (card.y - a.y) * (card.y - b.y) > 0) return false;
  const reach = Math.abs(b.x - a.x) * CARD.y * CELL.height + Math.abs(b.y - a.y) * CARD.x * CELL.width;
  return card !== a && card !== b && Math.abs(side(a, b, card)) < reach;
}

const cross = (p: Line, q: Line): boolean =>
  side(p[0], p[1], q[0]) * side(p[0], p[1], q[1]) < 0 && side(q[0], q[1], p[0]) * side(q[0], q[1], p[1]) < 0;
