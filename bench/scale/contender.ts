import { type Call, callAll, type Server } from "./connection.ts";
import { type Child, Site } from "./processes.ts";

/** A control plane that has its targets, and waits for work. */
export interface Contender {
  readonly server: Server;
  readonly processes: readonly Child[];
  /** The request that submits one NF or pod. */
  submission(name: string): Call;
  /** Resolves once it is watching. It then names each one whose binding is on disk, maybe more than once. */
  watch(onBound: (name: string) => void): Promise<void>;
  stop(): Promise<void>;
}

export interface Result {
  readonly bindings: number;
  readonly seconds: number;
  /** Summed over the contender's processes. */
  readonly cpuSeconds: number;
  readonly peakRssMb: number;
}

export const sumOver = (processes: readonly Child[], key: "cpuSeconds" | "peakRssMb" | "rssMb"): number =>
  processes.reduce((sum, each) => sum + each[key], 0);

/** Times `count` submissions, from the first until the last is durably bound. */
export async function submitAll(site: Site, contender: Contender, count: number): Promise<Result> {
  const { server, processes } = contender;
  const bound = new Set<string>();
  let [endMs, endCpu] = [0, 0];
  await contender.watch((name) => {
    if (bound.add(name).size < count || endMs > 0) return;
    [endMs, endCpu] = [performance.now(), sumOver(processes, "cpuSeconds")];
  });
  const [startCpu, startMs] = [sumOver(processes, "cpuSeconds"), performance.now()];
  await callAll(server, count, (at) => contender.submission(`nf-${at}`));
  await site.until("every binding", () => endMs > 0);
  return {
    bindings: count,
    seconds: (endMs - startMs) / 1000,
    cpuSeconds: endCpu - startCpu,
    peakRssMb: sumOver(processes, "peakRssMb"),
  };
}

/** Starts a contender afresh, uses it, and removes all trace of it. */
export async function withContender<C extends Contender, T>(
  start: (site: Site) => Promise<C>,
  use: (site: Site, contender: C) => Promise<T>,
): Promise<T> {
  const site = new Site();
  let contender: C | undefined;
  try {
    contender = await start(site);
    return await use(site, contender);
  } finally {
    await contender?.stop();
    await site.close();
  }
}
