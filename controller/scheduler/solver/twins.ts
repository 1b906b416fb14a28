import { at } from "./indexed.ts";
import type { Model } from "./model.ts";

/**
 * Tells whether swapping two targets leaves the problem as it was, scores apart. While both are empty, the search
 * needs to try only one: this is what keeps meshes, stars and leaf-spine fabrics small.
 */
export function createTwinTest({ problem, network, pieces, meter }: Model): (a: number, b: number) => boolean {
  const signatures = new Map<number, string>();
  const verdicts = new Map<number, boolean>();

  function signature(target: number): string {
    let text = signatures.get(target);
    if (text === undefined) {
      const { free, transit } = at(problem.targets, target);
      text = `${free}/${transit}/${pieces.map((piece) => Number(piece.domain.targets.includes(target))).join("")}`;
      signatures.set(target, text);
      meter.steps += pieces.length * (20 + network.size / 4);
    }
    return text;
  }

  function cabling(target: number, twin: number): string {
    const exits = at(network.exits, target);
    meter.steps += 100 * exits.length;
    const described = exits.map(({ id, head, price, latency, freeMbps }) => {
      return [head === twin ? "twin" : head, price, latency, freeMbps, at(network.arcs, id ^ 1).freeMbps].join();
    });
    return described.sort().join("/");
  }

  function lookAlike(a: number, b: number): boolean {
    const [ofA, ofB] = [at(network.exits, a), at(network.exits, b)];
    const sample = ofA.find(({ head }) => head !== b);
    return ofA.length === ofB.length && (!sample || ofB.some(({ head }) => head === sample.head));
  }

  return (a, b) => {
    meter.steps += 10;
    if (!lookAlike(a, b)) return false;
    const key = Math.min(a, b) * network.size + Math.max(a, b);
    const verdict = verdicts.get(key) ?? (signature(a) === signature(b) && cabling(a, b) === cabling(b, a));
    verdicts.set(key, verdict);
    return verdict;
  };
}
