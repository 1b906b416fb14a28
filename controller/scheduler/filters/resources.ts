import type { Filter } from "../framework.ts";

/** Lets ten requests of 100m fill one cpu, though their sum in floating point may be a little more. */
export const ROUNDING = 1e-9;

/** Keeps an NF off a target that has too little left of something that it needs. */
export const resources: Filter = ({ needs }) => {
  const wanted = [...needs].map(([key, amount]) => ({ key, least: amount - ROUNDING, refusal: `lacks ${key}` }));
  return (target) => {
    for (const { key, least, refusal } of wanted) {
      const free = target.free.get(key);
      if (free !== undefined && free < least) return refusal;
    }
    return undefined;
  };
};
