import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { status } from "@grpc/grpc-js";
import { demand, refuse, unpack } from "../../../bmv2/switch/p4runtime/protocol.ts";
import {
  type Entity,
  EntitySchema,
  ReadRequestSchema,
  ReadResponseSchema,
  UpdateSchema,
  type WriteRequest,
  WriteRequest_Atomicity,
  WriteRequestSchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Call, type Commit, type Result, ResultSchema } from "../../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import type { Hub, Memory } from "./hub.ts";
import { MAX_SLICE_BYTES, MAX_SLICE_ITEMS } from "./limits.ts";
import { splitRequest, unpackEach } from "./slices.ts";

/** More changes than this are not queued for one NF, and their forwarders send them again. */
const MAX_WAITING_CHANGES = 64;
/** A thousand refusals must fit in one frame. */
const MAX_REFUSAL_LENGTH = 400;

/** The tunnel that a call came by. */
export interface Caller {
  /** Undefined for a viewer, who changes nothing. */
  readonly memory: Memory | undefined;
  /** Resolves when the part has left the agent. It rejects if the tunnel has closed. */
  sendPart(part: Uint8Array): Promise<void>;
  /** Throws if the tunnel has closed. */
  requireOpen(): void;
}

const DONE = create(ResultSchema);

/** Carries out a forwarder's call. A failure is a result too. */
export function answerCall(hub: Hub, caller: Caller, id: bigint, call: Call): Promise<Result> {
  const answer = (): Promise<Result> =>
    carryOut(hub, caller, call).catch((error: unknown) => create(ResultSchema, { ...hub.statusOf(error) }));
  const results = caller.memory?.results;
  if (!results || (call.request.case !== "write" && call.request.case !== "commit")) return answer();

  for (const each of results.keys()) if (!call.unanswered.includes(each)) results.delete(each);
  const result =
    results.get(id) ??
    answer().then((outcome) => {
      if (outcome.code === status.UNAVAILABLE) results.delete(id);
      return outcome;
    });
  results.set(id, result);
  return result;
}

async function carryOut(hub: Hub, caller: Caller, { request }: Call): Promise<Result> {
  requireCurrent(hub);
  switch (request.case) {
    case "write": {
      const { head, items } = splitRequest(request.value, WriteRequestSchema.field.updates.number);
      return write(hub, authorized(hub, caller, head), items);
    }
    case "commit":
      authorized(hub, caller, request.value.writer);
      return commit(hub, request.value);
    case "read":
      return read(hub, caller, request.value);
    case "getProgram":
      return getProgram(hub, caller, request.value);
    default:
      return refuse(status.UNIMPLEMENTED, "the NF's agent is too old for this call; upgrade it");
  }
}

function requireCurrent({ retired }: Hub): void {
  demand(!retired.signal.aborted, "the NF is not on this switch as it was", status.UNAVAILABLE);
}

function authorized({ elections }: Hub, { memory }: Caller, packed: Uint8Array): WriteRequest {
  demand(memory, "a viewer's token only reads", status.PERMISSION_DENIED);
  const request = unpack(WriteRequestSchema, packed);
  elections.requirePrimary(request);
  return request;
}

function change<T>(hub: Hub, work: () => Promise<T>): Promise<T> {
  demand(hub.changes.pendingCount < MAX_WAITING_CHANGES, "too many writes are waiting", status.UNAVAILABLE);
  const changing = hub.changes(() => {
    requireCurrent(hub);
    return work();
  });
  hub.elections.noteWrite(changing);
  return changing;
}

async function write(hub: Hub, { atomicity }: WriteRequest, updates: readonly Uint8Array[]): Promise<Result> {
  const isPlain = atomicity === WriteRequest_Atomicity.CONTINUE_ON_ERROR;
  demand(isPlain, "batches are not atomic; use CONTINUE_ON_ERROR", status.UNIMPLEMENTED);
  demand(updates.length <= MAX_SLICE_ITEMS, "this slice has too many updates");
  if (updates.length === 0) return DONE;
  const verdicts = await change(hub, () => hub.parts.entities.write(hub.uid, unpackEach(UpdateSchema, updates)));
  // Such a verdict is given to all the updates from some place on, and the forwarder sends those again.
  if (verdicts[0]?.code === status.UNAVAILABLE) throw verdicts[0];
  const refusals = verdicts.flatMap((verdict, index) => {
    if (!verdict) return [];
    const { code, message } = hub.statusOf(verdict);
    return { index, code, message: message.slice(0, MAX_REFUSAL_LENGTH) };
  });
  return create(ResultSchema, { refusals });
}

async function commit(hub: Hub, { program, cookie, keepsState }: Commit): Promise<Result> {
  const { entities } = hub.parts;
  await change(hub, async () => {
    // A new program may have begun a new life, of which the forwarder must learn before its push ends.
    demand((await entities.life(hub.uid)).id === hub.life, "the NF has started anew", status.UNAVAILABLE);
    demand(programOf(hub) === program, "the NF does not run the program that was pushed", status.UNAVAILABLE);
    return keepsState ? entities.setCookie(hub.uid, cookie) : entities.clear(hub.uid, cookie);
  });
  return DONE;
}

/**
 * A query keeps its place in its Share until its answer has left. So few answers are in memory at once, however many
 * wildcards are asked for and however slowly they are read.
 */
async function read(hub: Hub, { memory, sendPart, requireOpen }: Caller, packed: Uint8Array): Promise<Result> {
  const { entities: queries } = unpack(ReadRequestSchema, packed);
  demand(queries.length <= MAX_SLICE_ITEMS, "this slice has too many queries");
  const { reads } = hub.shareOf(!memory);
  let [response, bytes] = [new BinaryWriter(), 0];
  async function answer(query: Entity): Promise<void> {
    requireOpen();
    for (const entity of await hub.parts.entities.read(hub.uid, [query])) {
      const encoded = toBinary(EntitySchema, entity);
      response.tag(ReadResponseSchema.field.entities.number, WireType.LengthDelimited).bytes(encoded);
      bytes += encoded.length;
      if (bytes < MAX_SLICE_BYTES / 4) continue;
      await sendPart(response.finish());
      [response, bytes] = [new BinaryWriter(), 0];
    }
  }
  for (const query of queries) await reads(answer, query);
  if (bytes > 0) await sendPart(response.finish());
  return DONE;
}

async function getProgram(hub: Hub, { memory, sendPart }: Caller, known: string): Promise<Result> {
  const { cookie } = await hub.parts.entities.life(hub.uid, { isViewer: !memory });
  const program = programOf(hub);
  const packed = hub.parts.folder.blobs.get(program);
  demand(packed, "the agent is still fetching the NF's program", status.UNAVAILABLE);
  for (let at = 0; program !== known && at < packed.length; at += MAX_SLICE_BYTES)
    await sendPart(packed.subarray(at, at + MAX_SLICE_BYTES));
  return create(ResultSchema, { program, cookie });
}

function programOf({ parts, uid }: Hub): string {
  const resident = parts.folder.state.assignment?.residents.find((each) => each.uid === uid);
  return resident?.program ?? refuse(status.UNAVAILABLE, "the NF has left this switch");
}
