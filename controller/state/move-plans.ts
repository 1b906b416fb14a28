// The MovePlans that are under way. scheduler/moves/ makes them, and reconcilers/moves/ carries them out.
import type { ResourceOf } from "../../resources/kinds.ts";
import type { Move, MovePlan } from "../../resources/move-plan.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { qualified } from "../../resources/resource.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";
import { REPLACES } from "./moves.ts";

export const PLAN_OWNERS = ["NetworkFunction", "NetworkFunctionDeployment", "ServiceGraph"] as const;
export type PlanOwner = ResourceOf<(typeof PLAN_OWNERS)[number]>;

const withPlans = PLAN_OWNERS.map((kind) => defineIndex(kind, ({ status }) => (status.moves ? ["all"] : [])));

/** Every plan, with its owner's uid and namespace. There are few at any time. */
export const plansUnderWay = derive((fleet): { uid: string; namespace: string; plan: MovePlan }[] =>
  withPlans
    .flatMap((index) => fleet.lookup(index, "all"))
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion)
    .flatMap(({ metadata: { uid, namespace = "" }, status }) =>
      status.moves ? { uid, namespace, plan: status.moves } : [],
    ),
);

/** The NF that a move is about, for as long as it is where it was. */
export function moverOf(fleet: Fleet, { namespace, name, uid, from }: Move): NetworkFunction | undefined {
  const nf = fleet.get("NetworkFunction", name, namespace);
  return nf?.metadata.uid === uid && nf.status.placement?.target === from ? nf : undefined;
}

const replacements = defineIndex("NetworkFunction", ({ metadata: { namespace, annotations, deletionTimestamp } }) => {
  const name = annotations?.[REPLACES];
  return name === undefined || deletionTimestamp ? [] : [qualified({ name, namespace })];
});

/**
 * The replica that has been made to take over from a mover. One on another target than the move's is left from an earlier
 * drain or lease, which the mover has outlasted.
 */
export function replacementFor(fleet: Fleet, move: Move): NetworkFunction | undefined {
  return fleet
    .lookup(replacements, qualified(move))
    .filter(({ status }) => !status.placement || status.placement.target === move.to)
    .sort((a, b) => b.metadata.creationVersion - a.metadata.creationVersion)[0];
}

/** The one target that a mover's replacement may take. Undefined for any other NF. */
export function destinationOf(fleet: Fleet, { metadata, status }: NetworkFunction): string | undefined {
  const replaced = metadata.annotations?.[REPLACES];
  if (replaced === undefined || status.placement) return undefined;
  return plansUnderWay(fleet)
    .flatMap(({ plan }) => plan.steps[0] ?? [])
    .find(({ namespace, name }) => name === replaced && namespace === metadata.namespace)?.to;
}

/** The plan that is making room for an NF, with the target on which it does so. */
export function nominationOf(
  fleet: Fleet,
  { metadata }: NetworkFunction,
): { plan: MovePlan; target: string } | undefined {
  for (const { namespace, plan } of plansUnderWay(fleet)) {
    const nomination = namespace === metadata.namespace && plan.nominations.find(({ name }) => name === metadata.name);
    if (nomination) return { plan, target: nomination.target };
  }
  return undefined;
}
