import { currentLoad } from "systeminformation/cpu-current-load";
import { disksIO } from "systeminformation/disks-io";
import { mem } from "systeminformation/mem";

const FRESH_MS = 1900;

/** Each is from 0 to 1. */
export interface HostUsage {
  cpu: number;
  memory: number;
  diskIo: number;
}

let usage: HostUsage = { cpu: 0, memory: 0, diskIo: 0 };
let sampledAtMs = Number.NEGATIVE_INFINITY;

/** The latest sample, which the agents of one process share. Asking for a stale one starts the next. */
export function hostUsage(): HostUsage {
  if (performance.now() - sampledAtMs > FRESH_MS) {
    sampledAtMs = performance.now();
    // A host that will not say keeps its last figures.
    sample().catch(() => {});
  }
  return usage;
}

async function sample(): Promise<void> {
  const [load, memory, disks] = await Promise.all([currentLoad(), mem(), disksIO()]);
  const share = (value: number): number => Math.min(1, Math.max(0, value)) || 0;
  usage = {
    cpu: share(load.currentLoad / 100),
    memory: share(1 - memory.available / memory.total),
    diskIo: share((disks?.busyPercent ?? 0) / 100),
  };
}
