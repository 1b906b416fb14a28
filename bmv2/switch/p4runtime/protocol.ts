import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { fromBytes } from "../../../p4/bytes.ts";
import type { Entity, EntitySchema, Uint128 } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";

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

/** What became of one update of a Write. Undefined stands for success. */
export type Verdict = StatusError | undefined;

export function refuse(code: status, message: string): never {
  throw new StatusError(code, message);
}

export function demand(condition: unknown, message: string, code = status.INVALID_ARGUMENT): asserts condition {
  if (!condition) refuse(code, message);
}

export const pack = <T extends DescMessage>(schema: T, message: MessageInitShape<T>): Uint8Array =>
  toBinary(schema, create(schema, message));

/** Reads a message that a client sent. Fields that the schema lacks are left out. */
export function unpack<T extends DescMessage>(schema: T, bytes: Uint8Array): MessageShape<T> {
  try {
    return fromBinary(schema, bytes, { readUnknownFields: false });
  } catch {
    return refuse(status.INVALID_ARGUMENT, `this is not a ${schema.name}`);
  }
}

/** Finds what P4Info calls `id`. */
export function known<T>(objects: ReadonlyMap<number, T>, id: number, kind: string): T {
  return objects.get(id) ?? refuse(status.INVALID_ARGUMENT, `the P4Info has no ${kind} with id ${id}`);
}

/** What a read of `id` covers: 0 stands for all. */
export function selected<T>(objects: ReadonlyMap<number, T>, id: number, kind: string): T[] {
  return id === 0 ? [...objects.values()] : [known(objects, id, kind)];
}

/** A value that is wider than its field. BMv2 says INVALID_ARGUMENT, where the specification has OUT_OF_RANGE. */
export class TooWide extends StatusError {}

/** Reads a number, padded or not. */
export function decodeBits(bytes: Uint8Array, width: number): bigint {
  const value = fromBytes(bytes);
  if (value >> BigInt(width) !== 0n)
    throw new TooWide(status.INVALID_ARGUMENT, `a value does not fit in ${width} bits`);
  return value;
}

export const fromUint128 = (id: Uint128 | undefined): bigint | undefined => id && (id.high << 64n) | id.low;

export const toUint128 = (id: bigint): { high: bigint; low: bigint } => ({
  high: id >> 64n,
  low: BigInt.asUintN(64, id),
});

/** An entity as a read gives it. */
export type EntityInit = NonNullable<Exclude<MessageInitShape<typeof EntitySchema>, Entity>["entity"]>;
