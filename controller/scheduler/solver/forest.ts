import { at } from "./indexed.ts";
import type { Metric } from "./metric.ts";
import { type Flow, type Model, type Piece, UNPLACED } from "./model.ts";

/** The most nodes on one target that the bound counts. A target with more free slots is taken to have no limit. */
const MAX_COUNTED_SLOTS = 8;

/** A piece's place in the forest, with the tables that the bound fills for it. All are indexed by target. */
export interface Vertex {
  readonly piece: Piece;
  parent: Vertex | undefined;
  readonly children: Vertex[];
  /** The flow to the parent. */
  flow: Flow | undefined;
  /** The cost of the piece's flows that are not in the forest. */
  readonly own: Float64Array;
  /** The part of `own` that is for congestion. */
  readonly surcharges: Float64Array;
  /** What the piece's subtree costs the parent, in rows of `stride`: entry `k` lets `k` pieces join its target. */
  readonly up: Float64Array;
  /** Likewise, what the rest of the tree costs this piece. */
  readonly down: Float64Array;
  /** The lower bound on the whole placement, with the piece on that target. */
  readonly bounds: Float64Array;
  /** The least cost of the piece's tree. */
  treeCost: number;
  reached: boolean;
}

/** A spanning forest of greatest weight over the unplaced pieces, so that the bound neglects the least. */
export class Forest {
  readonly stride: number;
  /** The vertices of the unplaced pieces, parents before children. */
  readonly order: Vertex[] = [];
  /** The flows between unplaced pieces that the forest leaves out. */
  readonly chords: Flow[] = [];
  readonly #vertices: Vertex[];

  constructor(readonly model: Model) {
    const { size } = model.network;
    const maxFreeSlots = model.room.freeSlots.reduce((most, freeSlots) => Math.max(most, freeSlots), 1);
    this.stride = Math.min(maxFreeSlots, MAX_COUNTED_SLOTS);
    this.#vertices = model.pieces.map((piece) => {
      const length = piece.domain.targets.length > 1 ? size : 0;
      return {
        piece,
        parent: undefined,
        children: [],
        flow: undefined,
        own: new Float64Array(length),
        surcharges: new Float64Array(length),
        up: new Float64Array(length * this.stride),
        down: new Float64Array(length * this.stride),
        bounds: new Float64Array(length),
        treeCost: 0,
        reached: false,
      };
    });
  }

  vertexOf(piece: Piece): Vertex {
    return at(this.#vertices, piece.index);
  }

  /** Spans the pieces as `regrow` does, and returns the forest's share of the weight of the flows among them. */
  coverageOf(pieces: readonly Piece[]): number {
    this.regrow(pieces);
    const inside = this.order.reduce((sum, { flow }) => sum + (flow?.weight ?? 0), 0);
    const outside = this.chords.reduce((sum, { weight }) => sum + weight, 0);
    return outside > 0 ? inside / (inside + outside) : 1;
  }

  /** Prim's algorithm. It spans the given pieces, which are all the unplaced ones, and starts at the first. */
  regrow(pieces: readonly Piece[]): void {
    const waiting = pieces.map((piece) => this.vertexOf(piece));
    this.order.length = this.chords.length = 0;
    for (const vertex of waiting) {
      vertex.parent = vertex.flow = undefined;
      vertex.children.length = 0;
      vertex.reached = false;
    }
    this.model.clock.steps += waiting.length * (waiting.length + 30);
    for (let next = heaviest(waiting); next; next = heaviest(waiting)) {
      next.reached = true;
      next.parent?.children.push(next);
      this.order.push(next);
      for (const { flow, other } of next.piece.ties) {
        if (other.target !== UNPLACED) continue;
        const neighbour = this.vertexOf(other);
        if (neighbour.reached) {
          if (flow !== next.flow) this.chords.push(flow);
        } else if (flow.weight > pull(neighbour)) {
          neighbour.parent = next;
          neighbour.flow = flow;
        }
      }
    }
  }
}

/** The metric that measures a flow starting from the given end. */
export const metricFrom = (flow: Flow, end: Piece): Metric => (flow.from === end ? flow.forward : flow.backward);

const pull = (vertex: Vertex): number => vertex.flow?.weight ?? -1;

function heaviest(vertices: readonly Vertex[]): Vertex | undefined {
  let best: Vertex | undefined;
  for (const vertex of vertices) if (!vertex.reached && (!best || pull(vertex) > pull(best))) best = vertex;
  return best;
}
