import { ROUNDING } from "../../../resources/quantity.ts";
import { COMMON_RESOURCES, type Filter, isOn } from "../framework.ts";

/** Keeps an NF off a target that has too little left of something that it needs. */
export const resources: Filter = ({ needs }) => {
  const wanted = [...needs].map(([key, amount]) => ({
    key,
    at: COMMON_RESOURCES.indexOf(key),
    least: amount - ROUNDING,
    reason: `lacks ${key}`,
  }));
  return (target) => {
    for (const { key, at, least, reason } of wanted) {
      const free = at < 0 ? target.free.get(key) : target.commonFree[at];
      if (free !== undefined && free < least) return reason;
    }
    return undefined;
  };
};

/** A new resident or a changed program relinks its switch, which clears the others' registers unless they are portable. */
export const registers: Filter = (nf) => (target) => {
  if (!target.keepsState) return undefined;
  if (isOn(nf, target) && nf.resource.status.placement?.program === nf.program.digest) return undefined;
  return "would lose the registers of a Running NF that does not set allowStateReset";
};
