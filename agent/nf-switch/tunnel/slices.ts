import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { status } from "@grpc/grpc-js";
import { demand, refuse, unpack } from "../../../bmv2/switch/p4runtime/protocol.ts";
import { MAX_SLICE_BYTES, MAX_SLICE_ITEMS } from "./limits.ts";

/** All of a request but its items: a device id, a role and an election id. */
const MAX_HEAD_BYTES = 4096;

/** What gRPC's clients take in one message unless they are told otherwise. */
const MAX_RESPONSE_BYTES = 4 << 20;

/** Calls `visit` with the number and the bytes, tag included, of each field of a packed message. It decodes none. */
export function eachField(
  message: Uint8Array,
  visit: (number: number, field: Uint8Array, type: WireType) => void,
): void {
  // Views of a Buffer are much slower to make than those of a plain array.
  const bytes = new Uint8Array(message.buffer, message.byteOffset, message.length);
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) {
    const start = reader.pos;
    const [number, type] = skipField(reader);
    visit(number, bytes.subarray(start, reader.pos), type);
  }
}

function skipField(reader: BinaryReader): [number, WireType] {
  try {
    const [number, type] = reader.tag();
    reader.skip(type, number);
    return [number, type];
  } catch {
    return refuse(status.INVALID_ARGUMENT, "this is not a protobuf message");
  }
}

/** Splits a packed request into the items of one repeated field, and a `head`, which is the request with none of them. */
export function splitRequest(request: Uint8Array, itemField: number): { head: Uint8Array; items: Uint8Array[] } {
  const [others, items]: [Uint8Array[], Uint8Array[]] = [[], []];
  let headBytes = 0;
  eachField(request, (number, field, type) => {
    if (number === itemField) {
      demand(type === WireType.LengthDelimited, "this is not a P4Runtime request");
      if (field.length > MAX_SLICE_BYTES)
        refuse(status.RESOURCE_EXHAUSTED, `an entity may have at most ${MAX_SLICE_BYTES >> 10} KiB`);
      items.push(field);
    } else {
      headBytes += field.length;
      demand(headBytes <= MAX_HEAD_BYTES, "the request's role, or a field that P4Runtime does not have, is too long");
      others.push(field);
    }
  });
  return { head: Buffer.concat(others), items };
}

/** Unpacks each item only when it is reached, so that a batch is never in memory as objects all at once. */
export function unpackEach<T extends DescMessage>(schema: T, items: readonly Uint8Array[]): Iterable<MessageShape<T>> {
  return {
    *[Symbol.iterator]() {
      for (const item of items) {
        // An item starts with two varints, its tag and its length. Only a varint's last byte is below 0x80.
        let start = 0;
        for (let varints = 0; varints < 2; start++) if ((item[start] ?? 0) < 0x80) varints++;
        yield unpack(schema, item.subarray(start));
      }
    },
  };
}

/** A packed request with as many of the items from `start` on as the agent takes at once. */
export function sliceAt(
  head: Uint8Array,
  items: readonly Uint8Array[],
  start: number,
): { slice: Uint8Array; count: number } {
  const taken: Uint8Array[] = [];
  let bytes = 0;
  for (const item of items.slice(start, start + MAX_SLICE_ITEMS)) {
    bytes += item.length;
    if (bytes > MAX_SLICE_BYTES) break;
    taken.push(item);
  }
  return { slice: Buffer.concat([head, ...taken]), count: taken.length };
}

/**
 * Packed ReadResponses side by side are one ReadResponse. Clients that were written for BMv2 expect exactly one, even if
 * it is empty, so there are more only where one would be too large for them.
 */
export function joinResponses(responses: readonly Uint8Array[]): Uint8Array[] {
  let [run, runBytes]: [Uint8Array[], number] = [[], 0];
  const runs = [run];
  for (const response of responses) {
    if (runBytes + response.length > MAX_RESPONSE_BYTES) {
      [run, runBytes] = [[], 0];
      runs.push(run);
    }
    run.push(response);
    runBytes += response.length;
  }
  return runs.map((each) => Buffer.concat(each));
}
