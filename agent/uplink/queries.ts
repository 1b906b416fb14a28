import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import type { AnswerRequestSchema, Query } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";

type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** Does what the controller asks, for a user or for another agent. A failure is an answer too. */
export function answerQuery(parts: Parts, query: Query): Promise<Answer> {
  return carryOut(parts, query).catch((error: unknown) => ({
    error: messageOf(error),
    refused: error instanceof FleetError && error.code === "failed_precondition",
  }));
}

async function carryOut({ reconciler, states, prober }: Parts, { uid, request }: Query): Promise<Answer> {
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
    default:
      return reconciler.answer(uid);
  }
}
