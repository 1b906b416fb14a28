import type { Settings } from "../options.ts";
import type { PipelineRecord } from "../stored-state.ts";

const RELOAD = "delete the NF and apply it again";

/** Why a pipeline cannot carry its NFs' packet-ins, packet-outs and digests, with the remedy. Undefined if it can. */
export function whyNoStreams({ ioPort }: PipelineRecord, { name, cpuPort, driver }: Settings): string | undefined {
  // Such a switch runs its program as it is, and does packet I/O by itself.
  if (driver.registers !== "channel" || ioPort === cpuPort) return undefined;
  return ioPort === undefined
    ? `an earlier p4fleet pushed the pipeline of ${name}, which has no packet I/O or digests; ${RELOAD}`
    : `the pipeline of ${name} was built for CPU port ${ioPort}, and its agent now has ${cpuPort}; ${RELOAD}`;
}

export const whyNoCpuPort = ({ name, cpuPort }: Settings): string =>
  `the switch of ${name} does not answer on CPU port ${cpuPort}; start it with --cpu-port ${cpuPort}, or give its agent the switch's --cpu-port`;
