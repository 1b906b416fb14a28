import { type Filter, isOn } from "../framework.ts";

/** Keeps new NFs off a cordoned target, unless their user has named it. */
export const cordon: Filter = (nf) => (target) =>
  target.isCordoned && nf.pinnedTo === undefined && !isOn(nf, target) ? "is cordoned" : undefined;
