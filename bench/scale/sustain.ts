import { callAll } from "./connection.ts";
import { type Result, sumOver } from "./contender.ts";
import type { P4fleet } from "./p4fleet.ts";
import type { Site } from "./processes.ts";

const MIN_SECONDS = 30;

/**
 * Binds `count` NFs, deletes them, and repeats that until at least 30 s have passed. The deletions make room for the
 * next round, and their time counts.
 */
export async function sustain(site: Site, fleet: P4fleet, count: number): Promise<Result> {
  const { server, processes } = fleet;
  const unbound = new Set<string>();
  await fleet.watch((name) => unbound.delete(name));
  const [startCpu, startMs] = [sumOver(processes, "cpuSeconds"), performance.now()];
  const elapsed = (): number => (performance.now() - startMs) / 1000;
  let bindings = 0;
  for (; elapsed() < MIN_SECONDS; bindings += count) {
    const names = Array.from({ length: count }, (_, at) => `nf-${bindings + at}`);
    for (const name of names) unbound.add(name);
    await callAll(server, count, (at) => fleet.submission(names[at] ?? ""));
    await site.until("every binding", () => unbound.size === 0);
    const references = names.map((name) => ({ kind: "NetworkFunction", namespace: "default", name }));
    await callAll(server, 1, () => fleet.callOf("Delete", { references }));
  }
  return {
    bindings,
    seconds: elapsed(),
    cpuSeconds: sumOver(processes, "cpuSeconds") - startCpu,
    peakRssMb: sumOver(processes, "peakRssMb"),
  };
}
