import { fromBinary } from "@bufbuild/protobuf";
import { type ServiceError, status } from "@grpc/grpc-js";
import pMap from "p-map";
import { replicationOf } from "../../p4/entries/identity.ts";
import { decodeEntry } from "../../p4/entries/table-entry.ts";
import { aliasOf, byId, type P4Object } from "../../p4/p4info/lookup.ts";
import { StatusSchema } from "../../proto/gen/google/rpc/status_pb.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, ErrorSchema, type TableEntry, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { reasonOf } from "./channel.ts";

/**
 * A batch's errors come back in one trailer, and Node cannot take one over 64 KB. So batches are
 * small at the start and after a refusal, where most updates may be bad, and large otherwise.
 */
export const BATCH = 500;
const WARY_BATCH = 100;
const IN_FLIGHT = 2;

export interface Update {
  readonly type: Update_Type;
  readonly entity: Entity;
}

export interface Refusal<T extends Update = Update> {
  readonly update: T;
  readonly reason: string;
}

/**
 * Sends updates in batches, and returns the refused ones in their order. `send` gives a reason or undefined for each.
 * With `inOrder`, a batch is sent only when the one before has been answered.
 */
export async function writeInBatches<T extends Update>(
  updates: readonly T[],
  send: (batch: T[]) => Promise<(string | undefined)[]>,
  { inOrder = false } = {},
): Promise<Refusal<T>[]> {
  let size = inOrder ? BATCH : WARY_BATCH;
  const failures: unknown[] = [];

  /** Each batch is cut only when it can be sent, so its size follows the latest reply. */
  function* batches(): Generator<T[]> {
    for (let next = 0; next < updates.length && failures.length === 0; ) {
      const start = next;
      next += size;
      yield updates.slice(start, next);
    }
  }

  async function sendBatch(batch: T[]): Promise<Refusal<T>[]> {
    // A failure is put aside, so that no write is still on its way when the caller hears of it.
    const reasons = await send(batch).catch((error) => void failures.push(error));
    const refused = (reasons ?? []).flatMap((reason, at) =>
      batch[at] && reason !== undefined ? [{ update: batch[at], reason }] : [],
    );
    size = refused.length > 0 ? WARY_BATCH : BATCH;
    return refused;
  }

  const refusals = await pMap(batches(), sendBatch, { concurrency: inOrder ? 1 : IN_FLIGHT });
  if (failures.length > 0) throw failures[0];
  return refusals.flat();
}

/** The reason for each of a failed batch's `count` updates, or undefined if the batch failed as a whole. */
export function reasonsOf({ metadata }: ServiceError, count: number): (string | undefined)[] | undefined {
  const [trailer] = metadata?.get("grpc-status-details-bin") ?? [];
  if (!Buffer.isBuffer(trailer)) return undefined;
  const errors = fromBinary(StatusSchema, trailer).details.map(({ value }) => fromBinary(ErrorSchema, value));
  if (errors.length !== count) return undefined;
  return errors.map(({ canonicalCode, message }) =>
    canonicalCode === status.OK ? undefined : reasonOf(canonicalCode, message),
  );
}

/** Names the switch, the table, the entry and the reason. */
export function describeRefusal(address: string, p4info: P4Info, { update, reason }: Refusal): string {
  const verb = Update_Type[update.type].toLowerCase();
  return `switch ${address} refused to ${verb} ${describeEntity(p4info, update.entity)}: ${reason}`;
}

/** An entity in its program's own words. */
export function describeEntity(p4info: P4Info, { entity }: Entity): string {
  const name = (objects: P4Object[], id: number): string => aliasOf(byId(objects, id) ?? {}) || `${id}`;
  switch (entity.case) {
    case "tableEntry":
      return describeEntry(p4info, entity.value);
    case "actionProfileMember":
      return `member ${entity.value.memberId} of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "actionProfileGroup":
      return `group ${entity.value.groupId} of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "meterEntry":
      return `cell ${entity.value.index?.index ?? 0} of meter ${name(p4info.meters, entity.value.meterId)}`;
    case "packetReplicationEngineEntry": {
      const { kind, id } = replicationOf(entity.value);
      return `${kind} ${id}`;
    }
    default:
      return `a ${entity.case}`;
  }
}

function describeEntry(p4info: P4Info, entry: TableEntry): string {
  const { table, match, priority, action } = decodeEntry(p4info, entry);
  const list = (values: Record<string, string>): string =>
    Object.entries(values)
      .map(([name, value]) => `${name}=${value}`)
      .join(", ");
  const key = match ? `entry {${list(match)}}${priority ? ` at priority ${priority}` : ""}` : "the default entry";
  return `${key}${action ? ` -> ${action.name}(${list(action.parameters)})` : ""} of table ${table}`;
}
