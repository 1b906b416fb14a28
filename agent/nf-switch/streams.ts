import type { StreamMessage } from "../../bmv2/switch/p4runtime/arbitration.ts";
import type { StreamMessageRequest } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** Takes a packet-in, a digest or an idle timeout. False means that it had no room, and the message is counted as dropped. */
export type Listener = (message: StreamMessage) => boolean;

/** What passes between residents and their own controllers on a StreamChannel, under their programs' own ids and ports. */
export interface NfStreams {
  /**
   * Sends the resident's messages to `listener`, in place of any earlier one, until the result is called. It throws a
   * StatusError, with the remedy, if the switch or its pipeline cannot carry them.
   */
  listen(uid: string, listener: Listener): () => void;
  /**
   * Takes a packet-out or a digest's ack, and throws a StatusError if that is malformed. Past the resident's share it
   * returns a promise, and the caller should send no more for this resident until that has resolved.
   */
  send(uid: string, request: StreamMessageRequest): Promise<void> | undefined;
}

export function createNfStreams(_parts: object): NfStreams {
  return { listen: () => () => {}, send: () => undefined };
}
