import { type Amounts, ROUNDING } from "../../../resources/quantity.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { destinationOf, moverOf, nominationOf, plansUnderWay, replacementFor } from "../../state/move-plans.ts";
import { type Filter, isOn, type TargetInfo } from "../framework.ts";
import { nfInfoOf } from "../nf-info.ts";

/** By target, what is yet to arrive there under the plans: movers' replacements, and the NFs that room is made for. */
const promised = derive((fleet): ReadonlyMap<string, Amounts> => {
  const totals = new Map<string, Map<string, number>>();
  for (const { namespace, plan } of plansUnderWay(fleet)) {
    const movers = plan.steps.flat().map((move) => ({
      nf: replacementFor(fleet, move)?.status.placement ? undefined : moverOf(fleet, move),
      target: move.to,
    }));
    const nominees = plan.nominations.map(({ name, target }) => {
      const nf = fleet.get("NetworkFunction", name, namespace);
      return { nf: nf?.status.placement ? undefined : nf, target };
    });
    for (const { nf, target } of [...movers, ...nominees]) {
      if (!nf || target === undefined) continue;
      const total = totals.get(target) ?? new Map<string, number>();
      for (const [key, amount] of nfInfoOf(fleet, nf).needs) total.set(key, (total.get(key) ?? 0) + amount);
      totals.set(target, total);
    }
  }
  return totals;
});

/** A target whose `free` leaves out what plans have been promised. */
export function withoutPromised(fleet: Fleet, target: TargetInfo): TargetInfo {
  const taken = promised(fleet).get(target.name);
  if (!taken) return target;
  const free = [...target.free].map(([key, left]) => [key, Math.max(0, left - (taken.get(key) ?? 0))] as const);
  return { ...target, free: new Map(free) };
}

/** Sends a mover's replacement where its plan says, and keeps others out of the room that a plan needs. Leases come first. */
export const nominated: Filter = (nf, { fleet }) => {
  const destination = destinationOf(fleet, nf.resource);
  if (destination !== undefined) {
    return ({ name }) => (name === destination ? undefined : `is not ${destination}, to which it is being moved`);
  }
  const totals = promised(fleet);
  if (totals.size === 0 || nf.resource.spec.reservation !== undefined) return undefined;
  const own = nominationOf(fleet, nf.resource)?.target;
  return (target) => {
    if (!totals.has(target.name) || target.isEmptied || target.name === own || isOn(nf, target)) return undefined;
    const { free } = withoutPromised(fleet, target);
    const isShort = [...nf.needs].some(([key, amount]) => (free.get(key) ?? Infinity) < amount - ROUNDING);
    return isShort ? "has its room promised to another NF" : undefined;
  };
};
