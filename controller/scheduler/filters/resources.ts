import { ROUNDING } from "../../../resources/quantity.ts";
import { COMMON_RESOURCES, type Filter } from "../framework.ts";

/** Keeps an NF off a target that has too little left of something that it needs. */
export const resources: Filter = ({ needs }) => {
  const wanted = [...needs].map(([key, amount]) => ({
    key,
    at: COMMON_RESOURCES.indexOf(key),
    least: amount - ROUNDING,
    refusal: `lacks ${key}`,
  }));
  return (target) => {
    for (const { key, at, least, refusal } of wanted) {
      const free = at < 0 ? target.free.get(key) : target.commonFree[at];
      if (free !== undefined && free < least) return refusal;
    }
    return undefined;
  };
};
