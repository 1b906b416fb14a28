import { currentLoad } from "systeminformation/cpu-current-load";
import { disksIO } from "systeminformation/disks-io";
import { mem } from "systeminformation/mem";

/** Each is from 0 to 1. */
export interface HostUsage {
  cpu: number;
  memory: number;
  diskIo: number;
}

/** The latest sample of a share. Asking for a stale one starts the next, and a host that will not say keeps its last. */
function gauge(freshMs: number, sample: () => Promise<number>): () => number {
  let share = 0;
  let sampledAtMs = Number.NEGATIVE_INFINITY;
  return () => {
    if (performance.now() - sampledAtMs > freshMs) {
      sampledAtMs = performance.now();
      sample().then(
        (value) => {
          share = Math.min(1, Math.max(0, value)) || 0;
        },
        () => {},
      );
    }
    return share;
  };
}

// Memory and disks take a dozen files to read, which would be a third of an idle agent's work at the CPU's pace.
const cpu = gauge(1900, async () => (await currentLoad()).currentLoad / 100);
const memory = gauge(9900, () => mem().then(({ available, total }) => 1 - available / total));
const diskIo = gauge(9900, async () => ((await disksIO())?.busyPercent ?? 0) / 100);

/** It never waits, and the agents of one process share its samples. */
export function hostUsage(): HostUsage {
  return { cpu: cpu(), memory: memory(), diskIo: diskIo() };
}
