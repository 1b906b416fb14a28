import { join } from "node:path";
import { describePacket, type PacketFlags } from "../../cli/trace/packet.ts";
import { trace } from "../../cli/trace/trace.ts";
import { connect } from "../../client/rpc.ts";
import type { LabDriver } from "./lab-driver.ts";

/** The NFs and Links that `trace` says a packet crosses, and then its verdict. It runs in this process. */
export async function tracedWay({ home }: LabDriver, from: string, flags: PacketFlags): Promise<string[]> {
  const client = connect({ config: join(home, ".local", "state", "p4fleet", "lab", "controller", "admin.json") });
  const { steps, verdict } = await trace(client, { namespace: "default", from, frame: describePacket(flags).frame });
  return [...steps.flatMap((step) => (step.kind === "function" || step.kind === "cable" ? step.name : [])), verdict];
}
