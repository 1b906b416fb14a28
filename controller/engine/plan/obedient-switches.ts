import { TransferState_Stage } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import type { ResidentReport, Switches } from "../../reconcilers/reconciler.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { canCarry, isLoaded } from "../../scheduler/nf-state.ts";
import { factsOf } from "../../scheduler/target-info.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";

/** For `plan` and dry runs: switches that do at once whatever they are asked, transfers included. */
export function obedientSwitches(fleet: Fleet): Switches {
  const isPortable = (nf: NetworkFunction, target: string): boolean => {
    const { portable, loaded, placement } = nf.status;
    // What the real switch has said of a running NF stays true.
    if (isLoaded(nf) && loaded?.target === target && loaded.program === placement?.program) return portable === true;
    const stored = fleet.get("P4Target", target);
    return stored !== undefined && canCarry(factsOf(stored), placedProgramOf(fleet, nf));
  };
  return {
    drainMs: 0,
    listeningSinceMs: fleet.now,
    hasApplied: () => true,
    resident: (target, uid) =>
      fleet.tracker.track(undefined, () => {
        const nf = fleet.lookup(residents, target).find((each) => instanceIdOf(each) === uid);
        return {
          loaded: true,
          error: "",
          portable: nf !== undefined && isPortable(nf, target),
          written: nf?.status.written,
          transfer: nf && transferOf(nf),
        };
      }),
  };
}

function transferOf({ status: { transfer, standby, promotion } }: NetworkFunction): ResidentReport["transfer"] {
  if (!transfer && !standby && !promotion) return undefined;
  const stage = transfer?.stage === "Flipped" || promotion ? TransferState_Stage.DONE : TransferState_Stage.STAGED;
  const checkpoints = standby?.actives.map(({ uid }) => ({ donor: uid, ageMs: 0, error: "" }));
  return { id: transfer?.id ?? "", stage, error: "", checkpoints };
}
