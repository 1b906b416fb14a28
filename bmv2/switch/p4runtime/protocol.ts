import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { fromBytes } from "../../../p4/bytes.ts";
import type { Entity, EntitySchema } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";

/**
 * The status that a P4Runtime client is to get. Codes are BMv2's, which says UNKNOWN for whatever its
 * data plane turns down. Messages are short, because a whole batch's worth must fit in a trailer.
 */
export class StatusError {
  constructor(
    readonly code: status,
    readonly message: string,
  ) {}
}

export function refuse(code: status, message: string): never {
  throw new StatusError(code, message);
}

export function demand(condition: unknown, message: string, code = status.INVALID_ARGUMENT): asserts condition {
  if (!condition) refuse(code, message);
}

/** Finds what P4Info calls `id`. */
export function known<T>(objects: ReadonlyMap<number, T>, id: number, kind: string): T {
  return objects.get(id) ?? refuse(status.INVALID_ARGUMENT, `the P4Info has no ${kind} with id ${id}`);
}

/** What a read of `id` covers: 0 stands for all. */
export function selected<T>(objects: ReadonlyMap<number, T>, id: number, kind: string): T[] {
  return id === 0 ? [...objects.values()] : [known(objects, id, kind)];
}

/** Reads a number, padded or not. */
export function decodeBits(bytes: Uint8Array, width: number): bigint {
  const value = fromBytes(bytes);
  if (value >> BigInt(width) !== 0n) refuse(status.INVALID_ARGUMENT, `a value does not fit in ${width} bits`);
  return value;
}

/** An entity as a read gives it. */
export type EntityInit = NonNullable<Exclude<MessageInitShape<typeof EntitySchema>, Entity>["entity"]>;
