import { fromBinary } from "@bufbuild/protobuf";
import { type ServiceError, status } from "@grpc/grpc-js";
import { StatusSchema } from "../../proto/gen/google/rpc/status_pb.ts";
import { type Entity, ErrorSchema, type Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { reasonOf } from "./failure.ts";

/**
 * A batch's errors come back in one trailer, and Node cannot take one over 64 KB. So batches are
 * small at the start and after a refusal, where most updates may be bad, and large otherwise.
 */
const BATCH = 500;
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

/** Sends updates in batches, and returns the refused ones in their order. `send` gives a reason or undefined for each. */
export async function writeInBatches<T extends Update>(
  updates: readonly T[],
  send: (batch: T[]) => Promise<(string | undefined)[]>,
): Promise<Refusal<T>[]> {
  const refusals: Refusal<T>[][] = [];
  let next = 0;
  let size = WARY_BATCH;

  async function sendSome(): Promise<void> {
    while (next < updates.length) {
      const batch = updates.slice(next, next + size);
      const refused: Refusal<T>[] = [];
      refusals.push(refused);
      next += batch.length;
      const reasons = await send(batch).catch((error) => {
        next = updates.length;
        throw error;
      });
      for (const [at, reason] of reasons.entries()) {
        const update = batch[at];
        if (update && reason !== undefined) refused.push({ update, reason });
      }
      size = refused.length > 0 ? WARY_BATCH : BATCH;
    }
  }

  // Both lanes are waited for, so that no write is still on its way when the caller hears of a failure.
  const lanes = await Promise.allSettled(Array.from({ length: IN_FLIGHT }, sendSome));
  for (const lane of lanes) if (lane.status === "rejected") throw lane.reason;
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
