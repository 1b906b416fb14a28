import { withStatus } from "../../../resources/conditions.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import type { Dispatch } from "./dispatch.ts";

/** A standby with the present age of each of its checkpoints, which is never stored. Any other NF is returned as it is. */
export function withCheckpointAges(nf: NetworkFunction, dispatch: Pick<Dispatch, "sessionOf">): NetworkFunction {
  const { standby, placement } = nf.status;
  const session = standby && placement && dispatch.sessionOf(placement.target);
  if (!session) return nf;
  const actives = standby.actives.map((each) => ({
    ...each,
    ageMs: session.checkpointAgeMs(instanceIdOf(nf), each.uid),
  }));
  return withStatus(nf, { standby: { ...standby, actives } });
}
