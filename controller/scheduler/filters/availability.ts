import { secondsTolerated } from "../../../resources/toleration.ts";
import { type Filter, isOn } from "../framework.ts";

/** Keeps an NF off a target that is not known to work. */
export const ready: Filter = () => (target) => (target.isReady ? undefined : "is not Ready");

/** Keeps new NFs off a cordoned target, unless their user has named it. */
export const cordon: Filter = (nf) => (target) =>
  target.isCordoned && nf.pinnedTo === undefined && !isOn(nf, target) ? "is cordoned" : undefined;

/** Keeps an NF off a target whose hard taints it does not tolerate. NoSchedule spares one that is named or there. */
export const taints: Filter = (nf) => (target) => {
  if (target.taints.length === 0) return undefined;
  const isNew = nf.pinnedTo === undefined && !isOn(nf, target);
  const blocking = target.taints.find(
    (taint) =>
      (taint.effect === "NoExecute" || (taint.effect === "NoSchedule" && isNew)) &&
      secondsTolerated(nf.resource.spec.tolerations, taint) === 0,
  );
  return blocking && `has taint ${blocking.key}`;
};
