import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import type { AnswerRequestSchema, Query } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";
import type { DialTunnel } from "./client.ts";

type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** Does what the controller asks, for a user or for another agent. A failure is an answer too. */
export function answerQuery(parts: Parts, query: Query, dial: DialTunnel): Promise<Answer> {
  return carryOut(parts, query, dial).catch((error: unknown) => ({
    error: messageOf(error),
    refused: error instanceof FleetError && error.code === "failed_precondition",
  }));
}

async function carryOut(
  { reconciler, states, prober, tunnels }: Parts,
  { uid, request }: Query,
  dial: DialTunnel,
): Promise<Answer> {
  switch (request.case) {
    case "readState": {
      const part = await states.read(uid, request.value);
      const counters = request.value.counters && !part.more ? await reconciler.exportCounters(uid) : undefined;
      return { state: { ...part, counters } };
    }
    case "writeRegister":
      await states.write(uid, request.value);
      return { done: true };
    case "flushPort":
      return { done: await prober.flush(request.value) };
    case "openTunnel":
      await tunnels.open(uid, request.value.readOnly, () => dial(request.value.ticket));
      return { done: true };
    default:
      return reconciler.answer(uid);
  }
}
