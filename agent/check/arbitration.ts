/*
 * Tries arbitration without displacing anyone. The bid has no election id, which by the specification never wins, and
 * which PI (BMv2 and bf_switchd) counts as 0. Stratum refuses such a bid (p4_service.cc), so it gets 1, the lowest id that
 * it allows anyone. A tie is refused everywhere. So the check is primary only where nobody else is, and it leaves at once.
 */
import { type Client, type ServiceError, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../base/grpc-method.ts";
import {
  type MasterArbitrationUpdate,
  P4Runtime,
  type StreamMessageResponse,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { reasonOf } from "../p4runtime/channel.ts";
import { toUint128 } from "../p4runtime/stream.ts";
import { type Finding, finding } from "./findings.ts";

const STEP = "arbitration";

/** `electionId` is the agent's. It is never sent: the finding says what the agent would meet with it. */
export async function checkArbitration(
  channel: Client,
  deviceId: bigint,
  electionId: bigint,
  timeoutMs: number,
): Promise<Finding> {
  const first = await bid(channel, deviceId, undefined, timeoutMs);
  const needsId = first instanceof Error && /invalid election id/i.test(first.details);
  const answer = needsId ? await bid(channel, deviceId, 1n, timeoutMs) : first;
  if (!answer) return finding(STEP, "failed", "the switch closed the stream without an answer");
  if (answer instanceof Error) {
    if (answer.code === status.NOT_FOUND)
      return finding(STEP, "failed", `the switch has no device ${deviceId}; check --device-id`);
    if (answer.code === status.UNIMPLEMENTED)
      return finding(STEP, "failed", "this gRPC server does not serve P4Runtime; check the port in --switch");
    const isTie =
      answer.code === status.INVALID_ARGUMENT &&
      /election id/i.test(answer.details) &&
      !/invalid election id/i.test(answer.details);
    if (isTie) return rivalry(needsId ? 1n : 0n, electionId);
    return finding(STEP, "failed", reasonOf(answer.code, answer.details));
  }

  const highest = ((answer.electionId?.high ?? 0n) << 64n) | (answer.electionId?.low ?? 0n);
  const { code = status.OK, message = "" } = answer.status ?? {};
  if (code === status.ALREADY_EXISTS) return rivalry(highest, electionId);
  if (code !== status.OK && code !== status.NOT_FOUND) return finding(STEP, "failed", reasonOf(code, message));
  const past = code === status.NOT_FOUND && highest > 0n ? `; the highest election id so far is ${highest}` : "";
  return finding(STEP, "ok", `no other client is primary${past}`);
}

function rivalry(rivalId: bigint, electionId: bigint): Finding {
  const outlook =
    electionId > rivalId
      ? `with election id ${electionId}, the agent would take over from it`
      : "the agent would wait until it leaves, unless given a higher --election-id";
  return finding(STEP, "warning", `another client has election id ${rivalId}; ${outlook}`);
}

/** Opens a stream for one bid, and cancels it at the answer. */
function bid(
  channel: Client,
  deviceId: bigint,
  id: bigint | undefined,
  timeoutMs: number,
): Promise<MasterArbitrationUpdate | ServiceError | undefined> {
  const { path, requestSerialize, responseDeserialize } = grpcMethod(P4Runtime.method.streamChannel);
  const stream = channel.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, {
    deadline: Date.now() + timeoutMs,
  });
  return new Promise((resolve) => {
    stream.on("data", ({ update }: StreamMessageResponse) => {
      if (update.case !== "arbitration") return;
      resolve(update.value);
      stream.cancel();
    });
    stream.on("error", (error: ServiceError) => resolve(error));
    stream.on("end", () => resolve(undefined));
    const electionId = id === undefined ? undefined : toUint128(id);
    stream.write({ update: { case: "arbitration", value: { deviceId, electionId } } });
  });
}
