import type { MessageInitShape } from "@bufbuild/protobuf";
import type { AnswerRequestSchema, Query } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";

type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** Does what the controller asks, for a user or for another agent. */
export async function answerQuery({ reconciler, states, prober }: Parts, { uid, request }: Query): Promise<Answer> {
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
