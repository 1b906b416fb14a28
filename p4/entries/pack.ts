import { fromBinary, toBinary } from "@bufbuild/protobuf";
import {
  type Action,
  type Entity,
  EntitySchema,
  type FieldMatch,
  type TableEntry,
  type Update,
  type Update_Type,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/*
 * The protobuf library takes about half as long to pack a table entry as BMv2 takes to install it. So an entry with
 * a key and a plain action, which is nearly every one, is packed here, into the same bytes. The rest go to the library.
 * Fields go by their numbers in p4runtime.proto.
 */

const [VARINT, LENGTH_DELIMITED] = [0, 2];
const MATCH_FIELDS = { exact: 2, ternary: 3, lpm: 4, range: 6, optional: 7 };
const FIRST_BYTES = 1 << 16;

/** An entity's bytes, as a string with a character for each. That is the smallest form in which V8 keeps bytes. */
export type PackedEntity = string;

/** An update that `packUpdates` only has to copy. */
export class PackedUpdate implements Update {
  readonly $typeName = "p4.v1.Update";

  constructor(
    readonly type: Update_Type,
    readonly packed: PackedEntity,
  ) {}

  get entity(): Entity {
    return unpackEntity(this.packed);
  }
}

/** Writes from the end to the start, so that a message's length is known when that has to be written. */
class BackwardWriter {
  #buffer = Buffer.allocUnsafeSlow(FIRST_BYTES);
  /** How many bytes have been written. */
  length = 0;

  /** What has been written. It is good until the next write. */
  take(): Buffer {
    const written = this.#buffer.subarray(this.#buffer.length - this.length);
    if (this.#buffer.length > FIRST_BYTES) this.#buffer = Buffer.allocUnsafeSlow(FIRST_BYTES);
    this.length = 0;
    return written;
  }

  raw(bytes: Uint8Array): void {
    const at = this.#reserve(bytes.length);
    this.#buffer.set(bytes, at);
  }

  packed(entity: PackedEntity): void {
    const at = this.#reserve(entity.length);
    this.#buffer.write(entity, at, "latin1");
  }

  /** Writes a number that is not negative, even if it is zero. */
  number(field: number, value: number): void {
    this.#varint(value);
    this.#varint((field << 3) | VARINT);
  }

  bytes(field: number, value: Uint8Array): void {
    if (value.length === 0) return;
    const end = this.length;
    this.raw(value);
    this.wrap(field, end);
  }

  /** Makes a field of all that was written since `length` was `end`. */
  wrap(field: number, end: number): void {
    this.#varint(this.length - end);
    this.#varint((field << 3) | LENGTH_DELIMITED);
  }

  #varint(value: number): void {
    let size = 1;
    for (let rest = value >>> 7; rest > 0; rest >>>= 7) size++;
    let [at, rest] = [this.#reserve(size), value];
    for (; rest > 0x7f; rest >>>= 7) this.#buffer[at++] = rest | 0x80;
    this.#buffer[at] = rest;
  }

  #reserve(size: number): number {
    const old = this.#buffer;
    if (this.length + size > old.length) {
      this.#buffer = Buffer.allocUnsafeSlow(2 * (this.length + size));
      old.copy(this.#buffer, this.#buffer.length - this.length, old.length - this.length);
    }
    this.length += size;
    return this.#buffer.length - this.length;
  }
}

const writer = new BackwardWriter();

/** A packed WriteRequest that has only these updates. Its other fields may be packed apart, and put beside it. */
export function packUpdates(updates: readonly Pick<Update, "type" | "entity">[]): Buffer {
  writer.length = 0;
  for (const update of updates.toReversed()) {
    const end = writer.length;
    if (update instanceof PackedUpdate) writer.packed(update.packed);
    else if (update.entity) writeEntity(update.entity);
    writer.wrap(2, end);
    if (update.type) writer.number(1, update.type);
    writer.wrap(4, end);
  }
  return Buffer.from(writer.take());
}

export const unpackEntity = (packed: PackedEntity): Entity => fromBinary(EntitySchema, Buffer.from(packed, "latin1"));

export function packEntity(entity: Entity): PackedEntity {
  writer.length = 0;
  writeEntity(entity);
  return writer.take().toString("latin1");
}

function writeEntity(subject: Entity): void {
  const { entity } = subject;
  if (entity.case === "tableEntry" && isPlain(entity.value)) writeEntry(entity.value);
  else writer.raw(toBinary(EntitySchema, subject));
}

/** Whether an entry has nothing but a key, and perhaps a plain action and metadata. */
export function isPlain(entry: TableEntry): boolean {
  const { action, match, priority, controllerMetadata, idleTimeoutNs, isDefaultAction, isConst } = entry;
  const hasMore = entry.meterConfig ?? entry.counterData ?? entry.timeSinceLastHit ?? entry.meterCounterData;
  if (hasMore || controllerMetadata || idleTimeoutNs || isDefaultAction || isConst || priority < 0) return false;
  if (action && action.type.case !== "action") return false;
  return match.every(({ fieldMatchType: each }) => each.case !== "lpm" || each.value.prefixLen >= 0);
}

function writeEntry({ tableId, match, action, priority, metadata }: TableEntry): void {
  const end = writer.length;
  writer.bytes(11, metadata);
  if (priority) writer.number(4, priority);
  if (action?.type.case === "action") writeAction(action.type.value);
  for (let at = match.length - 1; at >= 0; at--) writeMatch(match[at] as FieldMatch);
  if (tableId) writer.number(1, tableId);
  writer.wrap(2, end);
}

function writeAction({ actionId, params }: Action): void {
  const end = writer.length;
  for (let at = params.length - 1; at >= 0; at--) {
    const [{ paramId, value }, paramEnd] = [params[at] as Action["params"][number], writer.length];
    writer.bytes(3, value);
    if (paramId) writer.number(2, paramId);
    writer.wrap(4, paramEnd);
  }
  if (actionId) writer.number(1, actionId);
  writer.wrap(1, end);
  writer.wrap(3, end);
}

function writeMatch({ fieldId, fieldMatchType: match }: FieldMatch): void {
  const end = writer.length;
  if (match.case === "lpm" && match.value.prefixLen) writer.number(2, match.value.prefixLen);
  if (match.case === "ternary") writer.bytes(2, match.value.mask);
  if (match.case === "range") writer.bytes(2, match.value.high);
  if (match.case) {
    writer.bytes(1, match.case === "range" ? match.value.low : match.value.value);
    writer.wrap(MATCH_FIELDS[match.case], end);
  }
  if (fieldId) writer.number(1, fieldId);
  writer.wrap(2, end);
}
