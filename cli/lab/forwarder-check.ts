import { call, openChannel } from "../../agent/p4runtime/channel.ts";
import { GetForwardingPipelineConfigRequest_ResponseType, P4Runtime } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

const ANSWER_MS = 1000;

/** Whether a forwarder has reached its NF. It listens before that, and ends if it cannot. */
export async function hasReachedFunction(address: string): Promise<boolean> {
  const channel = openChannel(address, undefined);
  const request = { responseType: GetForwardingPipelineConfigRequest_ResponseType.COOKIE_ONLY };
  const limits = { timeoutMs: ANSWER_MS, signal: new AbortController().signal };
  return call(channel, P4Runtime.method.getForwardingPipelineConfig, request, limits)
    .then(Boolean, () => false)
    .finally(() => channel.close());
}
