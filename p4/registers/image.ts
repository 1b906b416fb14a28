import { invalid } from "../../base/fleet-error.ts";
import type { RegisterPages } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { fromBytes, toPaddedBytes } from "../bytes.ts";

/*
 * The contents of an NF's registers, away from the switch. Most cells are zero, so only the others are kept, as
 * records: a 32-bit index and the value in whole bytes, both big-endian. The switch, the wire and the disk all use
 * that form. Records are grouped in pages, which are the unit in which changes are noticed and sent.
 */

export const PAGE_BITS = 5;
export const PAGE_CELLS = 2 ** PAGE_BITS;
export const INDEX_BYTES = 4;

export interface RegisterShape {
  readonly name: string;
  readonly width: number;
  readonly size: number;
}

export interface RegisterImage extends RegisterShape {
  /** The records of each page that has any, in order of index. */
  readonly pages: Map<number, Buffer>;
}

/** By the registers' names. */
export type Image = Map<string, RegisterImage>;

/** Some pages of one register, each given in full. */
export type Pages = Omit<RegisterPages, "$typeName">;

export interface Cell {
  readonly index: number;
  readonly value: bigint;
}

export const recordBytes = ({ width }: Pick<RegisterShape, "width">): number => INDEX_BYTES + Math.ceil(width / 8);
export const pageCount = ({ size }: RegisterShape): number => Math.ceil(size / PAGE_CELLS);
export const hasSameShape = (a: RegisterShape, b: RegisterShape | undefined): boolean =>
  a.name === b?.name && a.width === b.width && a.size === b.size;

export function emptyImage(shapes: readonly RegisterShape[]): Image {
  return new Map(shapes.map(({ name, width, size }) => [name, { name, width, size, pages: new Map() }]));
}

export function encodeCells(shape: Pick<RegisterShape, "width">, cells: readonly Cell[]): Buffer {
  const step = recordBytes(shape);
  const records = Buffer.alloc(step * cells.length);
  for (const [at, { index, value }] of cells.entries()) {
    records.writeUInt32BE(index, at * step);
    records.set(toPaddedBytes(value, shape.width), at * step + INDEX_BYTES);
  }
  return records;
}

export function decodeCells(shape: Pick<RegisterShape, "width">, records: Buffer): Cell[] {
  const step = recordBytes(shape);
  return Array.from({ length: records.length / step }, (_, at) => ({
    index: records.readUInt32BE(at * step),
    value: fromBytes(records.subarray(at * step + INDEX_BYTES, (at + 1) * step)),
  }));
}

/** Counts and times read best in decimal. A cell of over 64 bits usually packs several fields, which hex keeps apart. */
export function formatCell(value: bigint, width: number): string {
  return width > 64 && value > 0n ? `0x${value.toString(16)}` : value.toString();
}

/** The cells that are not zero, in order of index. */
export function cellsOf(register: RegisterImage): Cell[] {
  return decodeCells(register, packPages(register).cells);
}

/** The given pages of a register, by default all that have records. */
export function packPages(register: RegisterImage, numbers = [...register.pages.keys()]): Pages & { cells: Buffer } {
  const { name, width, size } = register;
  const pages = numbers.toSorted((a, b) => a - b);
  return { name, width, size, pages, cells: Buffer.concat(pages.flatMap((page) => register.pages.get(page) ?? [])) };
}

/** Splits records that are in order of index into their pages. It refuses any that the register could not hold. */
export function splitIntoPages(shape: RegisterShape, cells: Uint8Array): Map<number, Buffer> {
  const [records, step] = [Buffer.from(cells), recordBytes(shape)];
  const pages = new Map<number, Buffer>();
  const broken = (): Error => invalid(`the cells of register ${shape.name} are damaged`);
  if (records.length % step !== 0) throw broken();
  for (let start = 0, at = 0, last = -1; at < records.length; at += step) {
    const index = records.readUInt32BE(at);
    if (index <= last || index >= shape.size) throw broken();
    if (index >>> PAGE_BITS !== last >>> PAGE_BITS) start = at;
    pages.set(index >>> PAGE_BITS, records.subarray(start, at + step));
    last = index;
  }
  return pages;
}

/** Replaces pages of an image, and adds a register that it does not have. */
export function applyPages(image: Image, registers: readonly Pages[]): void {
  for (const { name, width, size, pages, cells } of registers) {
    const register = image.get(name) ?? { name, width, size, pages: new Map() };
    image.set(name, register);
    for (const page of pages) register.pages.delete(page);
    for (const [page, records] of splitIntoPages(register, cells)) register.pages.set(page, records);
  }
}

/** Gives a value to one cell, or with no index to every cell. */
export function setCells(register: RegisterImage, index: number | undefined, value: bigint): void {
  if (index === undefined && value === 0n) {
    register.pages.clear();
    return;
  }
  const [first, end] = index === undefined ? [0, register.size] : [index, index + 1];
  for (let page = first >>> PAGE_BITS; page * PAGE_CELLS < end; page++) {
    const [from, to] = [Math.max(first, page * PAGE_CELLS), Math.min(end, (page + 1) * PAGE_CELLS)];
    const others = decodeCells(register, register.pages.get(page) ?? Buffer.alloc(0)).filter(
      (cell) => cell.index < from || cell.index >= to,
    );
    const written = Array.from({ length: value === 0n ? 0 : to - from }, (_, at) => ({ index: from + at, value }));
    const cells = [...others, ...written].sort((a, b) => a.index - b.index);
    if (cells.length > 0) register.pages.set(page, encodeCells(register, cells));
    else register.pages.delete(page);
  }
}

/** The records that turn one content of a page into another: zeros for the cells that go, and then the new ones. */
export function pageDifference(shape: RegisterShape, held: Buffer | undefined, wanted: Buffer | undefined): Buffer[] {
  if (held && wanted?.equals(held)) return [];
  const step = recordBytes(shape);
  const indexesIn = (records: Buffer | undefined): number[] =>
    Array.from({ length: (records?.length ?? 0) / step }, (_, at) => records?.readUInt32BE(at * step) ?? 0);
  const kept = held && indexesIn(wanted);
  const zeros = indexesIn(held).flatMap((index) => (kept?.includes(index) ? [] : { index, value: 0n }));
  return [...(zeros.length > 0 ? [encodeCells(shape, zeros)] : []), ...(wanted ? [wanted] : [])];
}

/** A copy that can be changed without changing the original. Pages are replaced and never edited, so both share them. */
export function copyImage(image: Image): Image {
  return new Map([...image].map(([name, register]) => [name, { ...register, pages: new Map(register.pages) }]));
}
