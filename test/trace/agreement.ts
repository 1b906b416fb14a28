import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { describePacket } from "../../cli/trace/packet.ts";
import { formatTrace } from "../../cli/trace/print.ts";
import { flatten } from "../../cli/trace/steps.ts";
import { trace } from "../../cli/trace/trace.ts";
import { readP4Info } from "../../p4/p4info/read.ts";
import { digestOf, packProgram } from "../../p4/program.ts";

const PROBE_ETHER_TYPE = "88b5";

export async function traceOn(client, from, flags, namespace = "default") {
  const { frame, summary } = describePacket(flags);
  const traced = await trace(client, { namespace, from, frame });
  const all = (kind) => flatten(traced.steps).filter((step) => step.kind === kind);
  const names = (kind) => all(kind).map(({ name }) => name);
  return { ...traced, frame, all, names, text: formatTrace(summary, traced) };
}

/**
 * Traces a packet and then sends it. What comes out must be what the trace delivers, byte for byte. A drop
 * must raise the counter that `dropped` reads.
 */
export async function traceAndSend(fleet, from, flags, dropped) {
  const traced = await traceOn(fleet.client, from, flags);
  const before = await dropped?.();
  fleet.send(traced.steps[0].port, traced.frame);
  if (dropped) await expect.poll(dropped).toBe(before + 1);
  const arrived = () =>
    fleet.frames
      .filter(({ frame }) => frame.toString("hex", 12, 14) !== PROBE_ETHER_TYPE)
      .map(({ port, frame }) => `${port} ${frame.toString("hex")}`);
  const promised = traced.all("delivered").map(({ port, frame }) => `${port} ${frame}`);
  await expect.poll(() => arrived().sort(), { interval: 2 }).toEqual(promised.sort());
  fleet.frames.length = 0;
  return traced;
}

/** One of test/programs, packed for an Apply, and its `p4File`. */
export function uploaded(name, deviceConfig) {
  const read = (suffix) => readFileSync(packagePath("test", "programs", "compiled", name + suffix));
  const packed = packProgram({
    p4info: readP4Info(read(".p4info.txtpb")),
    deviceConfig: deviceConfig ?? read(".json"),
  });
  return { packed, p4File: `${name}@${digestOf(packed)}` };
}
