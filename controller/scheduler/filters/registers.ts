import { type Filter, isOn } from "../framework.ts";

/** A new resident or a changed program relinks its switch, which clears the registers of all the others. */
export const registers: Filter = (nf) => (target) => {
  if (!target.keepsState) return undefined;
  if (isOn(nf, target) && nf.resource.status.placement?.program === nf.program.digest) return undefined;
  return "would lose the registers of a Running NF that does not set allowStateReset";
};
