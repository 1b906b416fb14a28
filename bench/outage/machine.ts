import { availableParallelism, cpus, loadavg } from "node:os";

/** The line that says what a table was measured on. */
export function describeMachine(): string {
  const load = loadavg()[0]?.toFixed(1);
  return `simple_switch_grpc in Mininet, ${availableParallelism()} cores of ${cpus()[0]?.model}, load average ${load}`;
}
