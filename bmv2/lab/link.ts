import { messageOf } from "../../base/fleet-error.ts";
import { NEEDED_MTU } from "../../p4/fabric/constants.ts";
import { type Interface, interfaceAt, type Network } from "./network.ts";
import { runTool } from "./run-tool.ts";
import { joinsSwitches, type LabLink } from "./topology.ts";

const FRAME_BYTES = NEEDED_MTU + 14;
const QUEUE_MS = 20;
const MIN_QUEUED = 10;
/** Queued frames count against the sender's socket buffer, and a full one would block all of BMv2's ports. */
const MAX_QUEUED = 64;

/** A cut link drops everything silently but stays up. A restarting switch cannot open an interface that is down. */
const CUT = ["pfifo", "limit", "0"];

const framesIn = (ms: number, mbps: number): number => Math.ceil((mbps * 125 * ms) / FRAME_BYTES);
const queuedFrames = (mbps: number): number => Math.min(MAX_QUEUED, Math.max(MIN_QUEUED, framesIn(QUEUE_MS, mbps)));
const rate = (mbps: number): string[] => ["rate", `${Math.max(8, Math.round(mbps * 1e6))}bit`];

function limited(mbps: number | undefined): string[] {
  if (mbps === undefined) return ["noqueue"];
  const [burst, limit] = [Math.max(2, framesIn(4, mbps)), queuedFrames(mbps)].map((frames) => frames * FRAME_BYTES);
  return ["tbf", ...rate(mbps), "burst", `${burst}`, "limit", `${limit}`];
}

function delayed(ms: number, mbps: number | undefined): string[] {
  // netem's limit includes the frames that are on their way.
  const limit = mbps === undefined ? 100_000 : framesIn(ms, mbps) + queuedFrames(mbps);
  return ["netem", "limit", `${limit}`, "delay", `${Math.round(ms * 1000)}us`, ...(mbps ? rate(mbps) : [])];
}

function tc({ namespace }: Interface, ...args: string[]): Promise<string> {
  return runTool("tc", ...(namespace ? ["-netns", namespace] : []), "qdisc", ...args);
}

async function setQueues(network: Network, { a, b }: LabLink, queue: string[]): Promise<void> {
  for (const end of [a, b].map((each) => interfaceAt(network, each))) {
    await tc(end, "replace", "dev", end.interface, "root", ...queue);
  }
}

/**
 * No probe crosses a host's link, so its cut must show on the switch's interface. Dormant reads as no carrier there.
 * Setting the host's end down would do too, but would take away its routes.
 */
async function setCarrier(network: Network, link: LabLink, hasCarrier: boolean): Promise<void> {
  if (joinsSwitches(link)) return;
  const state = hasCarrier ? ["mode", "default", "state", "up"] : ["mode", "dormant", "state", "dormant"];
  await runTool("ip", "link", "set", "dev", interfaceAt(network, link.b).interface, ...state);
}

/** Gives a link its bandwidth and delay, each way, and mends a cut. Says whether the kernel could add the delay. */
export async function connectLink(network: Network, link: LabLink): Promise<"exact" | "undelayed"> {
  const { bandwidthMbps, delayMs } = link;
  await setCarrier(network, link, true);
  if (delayMs) {
    try {
      await setQueues(network, link, delayed(delayMs, bandwidthMbps));
      return "exact";
    } catch (error) {
      // Only its words tell that the kernel lacks netem: tc ends with the same status for any refusal.
      if (!/kind is unknown|No such file/.test(messageOf(error))) throw error;
    }
  }
  await setQueues(network, link, limited(bandwidthMbps));
  return delayMs ? "undelayed" : "exact";
}

export async function cutLink(network: Network, link: LabLink): Promise<void> {
  await setQueues(network, link, CUT);
  await setCarrier(network, link, false);
}

export async function isCut(network: Network, { b }: LabLink): Promise<boolean> {
  const end = interfaceAt(network, b);
  return /^qdisc pfifo .* limit 0p/.test(await tc(end, "show", "dev", end.interface));
}
