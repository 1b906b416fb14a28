import { ALL } from "../../../resources/scheduling-policy.ts";
import { type Check, type Filter, isOn } from "../framework.ts";
import { settingsFor } from "../policy.ts";
import { countReplicas } from "../weighers/spread.ts";

/** Applies the filters that policies name, each to the aggregate of its rule. They move nothing that is placed. */
export const chosenFrom =
  (find: (name: string) => Filter | undefined): Filter =>
  (nf, snapshot) => {
    const checks = [...snapshot.policy.keys()].flatMap((scope) =>
      settingsFor(snapshot.policy, scope, "filter").flatMap(({ value: name, policy }): Check[] => {
        const missing: Filter = () => () => `needs filter ${name} of policy ${policy}, which no plugin has added`;
        const check = (find(name) ?? missing)(nf, snapshot);
        return check ? [(target) => (scope === ALL || scope === target.aggregate ? check(target) : undefined)] : [];
      }),
    );
    if (checks.length === 0) return undefined;
    return (target) =>
      isOn(nf, target) ? undefined : checks.reduce<string | undefined>((why, check) => why ?? check(target), undefined);
  };

/** Keeps two replicas of one Deployment off one target. */
export const antiAffinity: Filter = (nf) =>
  nf.group === undefined
    ? undefined
    : (target) => (countReplicas(nf, target) > 0 ? "has a replica already" : undefined);

const BUSY = 0.9;

/** Keeps NFs off a target whose disks are measured to be nearly always busy. */
export const ioOps: Filter = (_nf, { fleet }) => {
  // Usage changes all the time, so it wakes only the NFs that have read the targets for it.
  fleet.list("P4Target");
  return (target) => (target.usage.diskIO > BUSY ? `has diskIO above ${BUSY}` : undefined);
};
