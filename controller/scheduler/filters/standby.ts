import { isStandby } from "../../state/standbys.ts";
import type { Filter, NfInfo } from "../framework.ts";

/** Keeps a standby off the targets of the replicas that it would stand in for, since it would die with them. */
export const standby: Filter = (nf) => {
  if (!isStandby(nf.resource)) return undefined;
  const isActive = ({ group, resource }: NfInfo): boolean =>
    group === nf.group && !isStandby(resource) && !resource.metadata.deletionTimestamp;
  return ({ residents }) => (residents.some(isActive) ? "has a replica that it would stand in for" : undefined);
};
