import { isTrue } from "../../resources/conditions.ts";
import type { Hop } from "../../resources/flow-rule.ts";
import { Heap } from "../scheduler/solver/heap.ts";
import { defineIndex, derive, type Fleet } from "../state/fleet.ts";
import { cables, liveMode } from "../state/topology.ts";

interface Arc extends Hop {
  readonly link: string;
  readonly cost: number;
}

/** Absorbs the rounding in sums of costs. */
const TOLERANCE = 1e-9;

/** The ways out of each Shared target, over cables to other Shared targets. */
const arcs = derive((fleet): ReadonlyMap<string, readonly Arc[]> => {
  const from = new Map<string, Arc[]>();
  for (const { name, a, b, mbps } of cables(fleet)) {
    if (liveMode(fleet, a.target) !== "Shared" || liveMode(fleet, b.target) !== "Shared") continue;
    for (const [near, far] of [
      [a, b],
      [b, a],
    ] as const) {
      const arc = { link: name, out: near.port, to: far.target, in: far.port, cost: 1000 / mbps };
      from.set(near.target, [...(from.get(near.target) ?? []), arc]);
    }
  }
  return from;
});

/** The same for one target, so that a rule is not woken by a cable that is off its way. */
const arcsFrom = derive((fleet, target: string) => arcs(fleet).get(target));

const notReady = defineIndex("P4Target", (target) => (isTrue(target, "Ready") ? [] : [target.metadata.name]));

/** The targets that cannot be told of a new path just now. */
const unready = derive((fleet): ReadonlyMap<string, true> => {
  const names = fleet.survey(notReady).map(({ metadata }) => metadata.name);
  return new Map(names.sort().map((name) => [name, true]));
});

const toCrossing = ({ out, to, in: port }: Arc): Hop => ({ out, to, in: port });

interface Reach {
  readonly target: string;
  readonly cost: number;
  readonly via?: { readonly arc: Arc; readonly before: Reach };
}

const cheapest = derive((fleet, from: string, to: string): { cost: number; crossings: Hop[] } | undefined => {
  const [network, avoided] = [arcs(fleet), unready(fleet)];
  const best = new Map([[from, 0]]);
  const frontier = new Heap<Reach>();
  for (let here: Reach | undefined = { target: from, cost: 0 }; here; here = frontier.pop()) {
    if (here.target === to) {
      const crossings: Hop[] = [];
      for (let step = here.via; step; step = step.before.via) crossings.unshift(toCrossing(step.arc));
      return { cost: here.cost, crossings };
    }
    if (here.cost > (best.get(here.target) ?? 0)) continue;
    for (const arc of network.get(here.target) ?? []) {
      const cost = here.cost + arc.cost;
      if ((arc.to !== to && avoided.has(arc.to)) || cost + TOLERANCE >= (best.get(arc.to) ?? Infinity)) continue;
      best.set(arc.to, cost);
      frontier.push({ target: arc.to, cost, via: { arc, before: here } });
    }
  }
  return undefined;
});

/** Walks from a target, and gives up at the first step for which `fits` finds no cable. */
function walk<Step>(
  fleet: Fleet,
  from: string,
  steps: readonly Step[],
  fits: (arc: Arc, step: Step) => boolean,
): Arc[] | undefined {
  const walked: Arc[] = [];
  for (const step of steps) {
    const arc = arcsFrom(fleet, walked.at(-1)?.to ?? from)?.find((each) => fits(each, step));
    if (!arc) return undefined;
    walked.push(arc);
  }
  return walked;
}

interface Known {
  readonly booked?: readonly string[] | undefined;
  /** The paths that the switches have been given: the one in use, and then the spares. */
  readonly laid: readonly (readonly Hop[])[];
}

/**
 * The cables from one Shared target to another: those that are `booked` if they all work, or else
 * the cheapest. Those in use win a tie, so that traffic is not moved for nothing.
 */
export function findPath(fleet: Fleet, from: string, to: string, known: Known): readonly Hop[] | undefined {
  if (from === to) return [];
  const retrace = (path: readonly Hop[]): Arc[] | undefined =>
    walk(fleet, from, path, (arc, step) => arc.out === step.out && arc.to === step.to && arc.in === step.in);
  const [inUse, ...spares] = known.laid;
  const current = inUse && retrace(inUse);
  // While packets are being lost, a spare that works is taken first, since a better path would be a round later.
  const canBeTold = (path: readonly Hop[]): boolean => path.every((step) => !unready(fleet).has(step.to));
  const rescue = current ? undefined : spares.find((spare) => retrace(spare) && canBeTold(spare));
  if (rescue) return rescue;

  const booked = known.booked && walk(fleet, from, known.booked, (arc, link) => arc.link === link);
  if (booked?.at(-1)?.to === to) return booked.map(toCrossing);

  const best = cheapest(fleet, from, to);
  const cost = current?.reduce((sum, arc) => sum + arc.cost, 0);
  return cost !== undefined && cost <= (best?.cost ?? Infinity) + TOLERANCE ? inUse : best?.crossings;
}
