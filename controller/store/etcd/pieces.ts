import type { KeyValue } from "../../../proto/gen/etcdserverpb/rpc_pb.ts";
import type { Records, Writes } from "../store.ts";
import { type Operation, put, remove } from "./operations.ts";

const PIECE_BYTES = 1 << 19;

/** A record's later pieces follow it in key order, since no record's own key has a space in it. */
const pieceKey = (key: string, index: number): string =>
  index === 0 ? key : `${key} ${String(index).padStart(6, "0")}`;

export const piecesIn = (value: Uint8Array | undefined): number =>
  value ? Math.ceil(value.length / PIECE_BYTES) || 1 : 0;

/** The operations that make some writes under `prefix`. `had` says how many pieces each record has now. */
export function operationsFor(prefix: string, writes: Writes, had: (key: string) => number): Operation[] {
  return [...writes].flatMap(([key, value]) =>
    Array.from({ length: Math.max(piecesIn(value), had(key)) }, (_, at) =>
      value && at < piecesIn(value)
        ? put(prefix + pieceKey(key, at), value.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES))
        : remove(prefix + pieceKey(key, at)),
    ),
  );
}

export function joinPieces(prefix: string, stored: readonly KeyValue[]): Records {
  const pieces = new Map<string, Uint8Array[]>();
  for (const { key, value } of stored) {
    const [name = ""] = Buffer.from(key).toString().slice(prefix.length).split(" ");
    pieces.set(name, [...(pieces.get(name) ?? []), value]);
  }
  return new Map([...pieces].map(([name, parts]) => [name, Buffer.concat(parts)]));
}
