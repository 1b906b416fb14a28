import { setImmediate } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError, failedPrecondition, messageOf } from "../../base/fleet-error.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { packEntities } from "../../p4/entries/encode.ts";
import type { AnswerRequestSchema, Query, ReadState } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";
import { ENTITIES_AT_ONCE } from "../written/written-nf.ts";
import type { DialTunnel } from "./client.ts";

type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** Does what the controller asks, for a user or for another agent. A failure is an answer too. */
export function answerQuery(parts: Parts, query: Query, dial: DialTunnel): Promise<Answer> {
  return carryOut(parts, query, dial).catch((error: unknown) => ({
    error: messageOf(error),
    refused: error instanceof FleetError && error.code === "failed_precondition",
  }));
}

async function carryOut(parts: Parts, { uid, request }: Query, dial: DialTunnel): Promise<Answer> {
  const { reconciler, states, prober, tunnels, captures } = parts;
  switch (request.case) {
    case "readState":
      return { state: await readState(parts, uid, request.value) };
    case "readWritten":
      return { entities: await readWritten(parts, uid) };
    case "writeRegister": {
      const { name, index, value } = request.value;
      const why = states.whyUnwritable(uid, name);
      if (why) throw failedPrecondition(why);
      await states.write(uid, [{ name, index, value: fromBytes(value) }]);
      return { done: true };
    }
    case "readRates":
      return { rates: await reconciler.readRates() };
    case "readPorts":
      return { ports: await reconciler.readPorts() };
    case "ping":
      return { done: true };
    case "flushPort":
      return { done: await prober.flush(request.value) };
    case "openTunnel":
      await tunnels.open(uid, request.value.readOnly, () => dial(request.value.ticket));
      return { done: true };
    case "openCapture":
      await captures.open(uid, request.value, () => dial(request.value.ticket));
      return { done: true };
    default:
      return reconciler.answer(uid);
  }
}

/** The entities are packed a batch at a time, so that a large table holds up no probe. Side by side, the batches are one. */
async function readWritten({ written }: Parts, uid: string): Promise<Uint8Array> {
  const records = await written.inOrder(uid, async () => written.get(uid)?.records() ?? []);
  const batches: Uint8Array[] = [];
  for (let at = 0; at < records.length; at += ENTITIES_AT_ONCE) {
    if (at > 0) await setImmediate();
    const entities = records.slice(at, at + ENTITIES_AT_ONCE).flatMap(({ entity }) => entity ?? []);
    batches.push(packEntities(entities.filter(({ entity }) => entity.case !== "digestEntry")));
  }
  return Buffer.concat(batches);
}

/** What an heir asks for comes in this order: what clients wrote, the registers if there are any, and the counters. */
async function readState(parts: Parts, uid: string, read: ReadState): Promise<Answer["state"]> {
  const { reconciler, states, folder } = parts;
  const { writtenCursor, counters: isFinal } = read;
  const written =
    writtenCursor === undefined
      ? undefined
      : await parts.written.inOrder(uid, async () => {
          const resident = folder.state.assignment?.residents.find((each) => each.uid === uid);
          if (!resident) throw new FleetError("not_found", "the NF is not loaded");
          const nf = parts.written.has(uid) ? parts.written.get(uid) : undefined;
          if (nf && isFinal && !resident.idle) throw new FleetError("unavailable", "the NF's clients can still write");
          return nf?.partAfter(writtenCursor);
        });
  if (written?.more) return { written, more: true, cursor: read.cursor };
  const part = writtenCursor === undefined || states.hasRegisters(uid) ? await states.read(uid, read) : undefined;
  const counters = isFinal && !part?.more ? await reconciler.exportCounters(uid) : undefined;
  return { ...part, counters, written };
}
