import { MOST_SLOTS } from "../../p4/fabric/layout.ts";
import { HOLDS, isTrue, withCondition, withStatus } from "../resources/conditions.ts";
import { byName } from "../resources/resource.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { residents } from "../state/indexes.ts";

export interface SchedulerOptions {
  /** Called when the scheduler becomes due for a reason other than a change that it was told of. */
  onWork(): void;
}

export interface Scheduler {
  notice(change: Change): void;
  isDue(): boolean;
  run(signal?: AbortSignal): Promise<void>;
}

/** Binds each NF that has no placement to the Ready target with the fewest residents. */
export function createScheduler(fleet: Fleet, _options: SchedulerOptions): Scheduler {
  let due = true;
  const count = (target: string): number => fleet.lookup(residents, target).length;
  return {
    notice: () => {
      due = true;
    },
    isDue: () => due,
    async run() {
      for (const nf of fleet.list("NetworkFunction")) {
        if (nf.status.placement || nf.status.phase === "Failed") continue;
        const [target] = fleet
          .list("P4Target")
          .filter((each) => isTrue(each, "Ready") && each.metadata.name === (nf.spec.targetName ?? each.metadata.name))
          .sort(byName)
          .map(({ metadata }) => metadata.name)
          .sort((a, b) => count(a) - count(b));
        if (!target || count(target) >= MOST_SLOTS) continue;
        const slot =
          1 + Math.max(0, ...fleet.lookup(residents, target).map(({ status }) => status.placement?.slot ?? 0));
        const { digest: program } = fleet.programs.resolve(nf.spec.p4File);
        const placement = { target, slot, program, generation: nf.metadata.generation };
        const bound = withStatus({ ...nf, spec: { ...nf.spec, targetName: target } }, { placement });
        fleet.put(withCondition(bound, "Scheduled", HOLDS, fleet.now));
      }
      due = false;
    },
  };
}
