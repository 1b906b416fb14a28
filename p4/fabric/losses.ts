import type { Loss } from "./constants.ts";

/** What the agent drops between an NF and its controller. Digests count by the sample, idle timeouts by the entry, and acks as packet-outs. */
export type StreamLoss = "toController" | "digests" | "idleTimeouts" | "packetOuts";

const LOSS_MEANINGS: Record<Loss | StreamLoss | "held", string> = {
  noRule: "dropped: no FlowRule matched, or the port is not listed",
  toController: "packets to its own controller: none was reading, or the port is not its cpuPort",
  digests: "digests for its own controller: none was reading, or they were past its share",
  throttled: "packets to its own controller: past its share",
  idleTimeouts: "idle timeouts for its own controller: none was reading",
  packetOuts: "packets from its own controller: past its share, or it was off its switch",
  looped: "dropped: too many passes or copies",
  tooLong: "dropped: grown by more than the switch allows",
  overMtu: "dropped: longer than the MTU of a Link or Endpoint, whose Events give the remedy",
  untrusted: "dropped: the fabric's own headers, from where they may not come",
  held: "dropped while its state was being carried",
};

/** A loss in words. A newer agent may name one that is not known here. */
export const meaningOf = (loss: string): string =>
  Object.hasOwn(LOSS_MEANINGS, loss) ? LOSS_MEANINGS[loss as Loss] : loss;
