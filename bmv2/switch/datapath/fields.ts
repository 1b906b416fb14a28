import { allOnes } from "../../../p4/bytes.ts";
import type { FieldPlace, FieldType, Header, Program, Range, Stack } from "../../json/program.ts";
import { fits, rangeOf } from "../../json/values.ts";
import type { Scalar } from "./packet.ts";

/** One bit short of what a double holds, so that the quotient of two such numbers floors exactly. */
const NARROW: Range = { min: -(1n << 52n), max: 1n << 52n };

/** Whether every value in the range can be computed with as a number. */
export const isNarrow = (range: Range): boolean => fits(range, NARROW);
export const isWideField = (type: FieldType): boolean => type.varbit || !isNarrow(rangeOf(type));

export interface Snapshot {
  memory: Uint8Array;
  wide: bigint[];
}

interface Placement {
  header: Header;
  start: number;
  end: number;
  /** The slot of the header's varbit, or -1. */
  varbit: number;
  /** The other members of its union. */
  rivals: number[];
}

/** Moves the values of a field list from a packet to its copy. */
export interface FieldList {
  capture(): Scalar[];
  restore(values: readonly Scalar[]): void;
}

/**
 * The headers and metadata of the packet in hand. Each field has a slot, in `narrow` or in `wide`;
 * a varbit has its value in `wide` and its length in `narrow`. Headers go by id.
 */
export class Fields {
  readonly narrow: Float64Array;
  readonly wide: bigint[];
  readonly valid: Uint8Array;
  /** For each stack, the index of its next element. */
  readonly filled: Int32Array;
  /** Each header's first slot. */
  readonly starts: Int32Array;
  /** Holds `narrow`, `filled` and `valid`, so that they are cleared and copied at once. */
  private readonly memory: Uint8Array;
  private readonly placements: Placement[];
  private readonly wideSlots: number[] = [];

  constructor({ headers, stacks, unions }: Program) {
    let end = 0;
    this.placements = headers.map((header) => {
      const { fields } = header.shape;
      const start = end;
      end += fields.length;
      for (const [position, type] of fields.entries()) if (isWideField(type)) this.wideSlots.push(start + position);
      const varbit = fields.findIndex((type) => type.varbit);
      return { header, start, end, varbit: varbit < 0 ? -1 : start + varbit, rivals: [] };
    });
    for (const union of unions) {
      for (const { id } of union) this.at(id).rivals = union.map((rival) => rival.id).filter((other) => other !== id);
    }
    const [filledAt, validAt] = [8 * end, 8 * end + 4 * stacks.length];
    this.memory = new Uint8Array(validAt + headers.length);
    this.narrow = new Float64Array(this.memory.buffer, 0, end);
    this.filled = new Int32Array(this.memory.buffer, filledAt, stacks.length);
    this.valid = new Uint8Array(this.memory.buffer, validAt);
    this.wide = Array.from({ length: end }, () => 0n);
    this.starts = Int32Array.from(this.placements, ({ start }) => start);
  }

  /** BMv2 leaves an earlier packet's values in invalid headers. P4 calls them undefined, and here they are 0. */
  clear(): void {
    this.memory.fill(0);
    for (const slot of this.wideSlots) this.wide[slot] = 0n;
  }

  clearMetadata(): void {
    for (const placement of this.placements) if (placement.header.metadata) this.zero(placement);
  }

  save(): Snapshot {
    // A Buffer comes from a pool, where a typed array would have an allocation of its own.
    const memory = Buffer.allocUnsafe(this.memory.length);
    memory.set(this.memory);
    return { memory, wide: this.wide.slice() };
  }

  restore(snapshot: Snapshot): void {
    this.memory.set(snapshot.memory);
    for (const slot of this.wideSlots) this.wide[slot] = snapshot.wide[slot] ?? 0n;
  }

  byteLength(id: number): number {
    const { header, varbit } = this.at(id);
    return header.shape.fixedBytes + (varbit < 0 ? 0 : (this.narrow[varbit] ?? 0) / 8);
  }

  validate(id: number): void {
    for (const rival of this.at(id).rivals) this.valid[rival] = 0;
    this.valid[id] = 1;
  }

  /** Makes a header valid, and returns how many bytes that adds. */
  add(id: number): number {
    const placement = this.at(id);
    if (this.valid[id] === 1 || placement.header.metadata) return 0;
    this.zero(placement);
    this.validate(id);
    return this.byteLength(id);
  }

  /** Makes a header invalid, and returns how many bytes that removes. */
  remove(id: number): number {
    if (this.valid[id] === 0) return 0;
    this.valid[id] = 0;
    return this.byteLength(id);
  }

  copy(targetId: number, sourceId: number): void {
    const [target, source] = [this.at(targetId), this.at(sourceId)];
    if (this.valid[sourceId] === 0 && !source.header.metadata) {
      this.valid[targetId] = 0;
      return;
    }
    this.validate(targetId);
    for (let to = target.start, from = source.start; to < target.end; to++, from++) {
      this.narrow[to] = this.narrow[from] ?? 0;
      this.wide[to] = this.wide[from] ?? 0n;
    }
  }

  equal(leftId: number, rightId: number): boolean {
    const [left, right] = [this.at(leftId), this.at(rightId)];
    const present = ({ header }: Placement): boolean => header.metadata || this.valid[header.id] === 1;
    if (left.header.shape !== right.header.shape || !present(left) || !present(right)) return false;
    for (let a = left.start, b = right.start; a < left.end; a++, b++) {
      // BMv2 compares varbits by value alone.
      if (this.wide[a] !== this.wide[b] || (a !== left.varbit && this.narrow[a] !== this.narrow[b])) return false;
    }
    return true;
  }

  copyStack(target: Stack, source: Stack): void {
    this.filled[target.id] = this.filled[source.id] ?? 0;
    for (let index = 0; index < target.elements.length; index++) {
      for (const [to, from] of pairs(target, index, source, index)) this.copy(to, from);
    }
  }

  push(stack: Stack, count: number): void {
    const size = stack.elements.length;
    this.filled[stack.id] = Math.min(size, (this.filled[stack.id] ?? 0) + count);
    for (let index = size - 1; index >= count; index--) this.swap(stack, index, index - count);
    this.vacate(stack, 0, count);
  }

  pop(stack: Stack, count: number): void {
    const size = stack.elements.length;
    this.filled[stack.id] = Math.max(0, (this.filled[stack.id] ?? 0) - count);
    for (let index = 0; index + count < size; index++) this.swap(stack, index, index + count);
    this.vacate(stack, Math.max(0, size - count), size);
  }

  /** Reads a field that the switch itself looks at. One that the program lacks reads as 0. */
  reader(field: FieldPlace | undefined): () => number {
    if (!field) return () => 0;
    const slot = this.slotOf(field);
    return isWideField(field.type) ? () => Number(this.wide[slot]) : () => this.narrow[slot] ?? 0;
  }

  /** Writes the low bits of a value to such a field. */
  writer(field: FieldPlace | undefined): (value: number) => void {
    if (!field) return () => {};
    const [slot, mask, modulus] = [this.slotOf(field), allOnes(field.type.width), 2 ** field.type.width];
    if (isWideField(field.type)) return (value) => void this.wide.fill(BigInt(value) & mask, slot, slot + 1);
    return (value) => {
      this.narrow[slot] = value >= 0 && value < modulus ? value : value - Math.floor(value / modulus) * modulus;
    };
  }

  list(fields: readonly FieldPlace[]): FieldList {
    const slots = fields.map((field) => this.slotOf(field));
    const areWide = fields.map(({ type }) => isWideField(type));
    return {
      capture: () => slots.map((slot, position) => (areWide[position] ? this.wide[slot] : this.narrow[slot]) ?? 0),
      restore: (values) => {
        for (let position = 0; position < slots.length; position++) {
          const [slot, value] = [slots[position] ?? 0, values[position] ?? 0];
          if (typeof value === "bigint") this.wide[slot] = value;
          else this.narrow[slot] = value;
        }
      },
    };
  }

  /** The fields of metadata and of valid headers, by header and field name. */
  describe(): Map<string, Map<string, bigint>> {
    const present = this.placements.filter(({ header }) => header.metadata || this.valid[header.id] === 1);
    const value = (type: FieldType, slot: number): bigint =>
      BigInt((isWideField(type) ? this.wide[slot] : this.narrow[slot]) ?? 0);
    return new Map(
      present.map(({ header, start }) => [
        header.name,
        new Map(header.shape.fields.map((type, position) => [type.name, value(type, start + position)])),
      ]),
    );
  }

  private slotOf({ header, position }: FieldPlace): number {
    if (header.kind !== "header") throw new Error("only a named header's field has a fixed slot");
    return this.at(header.header.id).start + position;
  }

  private at(id: number): Placement {
    const placement = this.placements[id];
    if (!placement) throw new Error(`there is no header with id ${id}`);
    return placement;
  }

  private zero({ start, end, varbit }: Placement): void {
    for (let slot = start; slot < end; slot++) {
      if (slot !== varbit) this.narrow[slot] = 0;
      this.wide[slot] = 0n;
    }
  }

  private swap(stack: Stack, first: number, second: number): void {
    const { narrow, wide, valid } = this;
    for (const [one, other] of pairs(stack, first, stack, second)) {
      [valid[one], valid[other]] = [valid[other] ?? 0, valid[one] ?? 0];
      const { start, end } = this.at(one);
      for (let a = start, b = this.at(other).start; a < end; a++, b++) {
        [narrow[a], narrow[b]] = [narrow[b] ?? 0, narrow[a] ?? 0];
        [wide[a], wide[b]] = [wide[b] ?? 0n, wide[a] ?? 0n];
      }
    }
  }

  /** BMv2 cannot invalidate a union, so a stack of them only rotates. */
  private vacate(stack: Stack, from: number, to: number): void {
    if (!stack.ofUnions) for (const { id } of stack.elements.slice(from, to).flat()) this.valid[id] = 0;
  }
}

/** The ids of the corresponding headers in two stack elements. */
function pairs(left: Stack, leftIndex: number, right: Stack, rightIndex: number): [number, number][] {
  const others = right.elements[rightIndex] ?? [];
  return (left.elements[leftIndex] ?? []).map(({ id }, member) => [id, others[member]?.id ?? id]);
}
