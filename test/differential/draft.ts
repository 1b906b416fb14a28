import type { Arithmetic, Comparison, FieldPlace, Header, HeaderPlace, Test, Value } from "../../bmv2/json/program.ts";
import { allOnes } from "../../p4/bytes.ts";
import type { Random } from "./random.ts";

const MAX_BYTES = 400;
const MAX_TRIES = 200;

/** A value as a function of the frame. */
export interface Term {
  get(): bigint;
  /** For each of its bits from the lowest, the bit of the frame that it is a plain copy of. */
  copies: (number | undefined)[];
  /** Every bit of the frame that it depends on. */
  support: number[];
}

const fixed = (value: bigint): Term => ({ get: () => value, copies: [], support: [] });

const OPERATORS: Record<Arithmetic | Comparison, (a: bigint, b: bigint) => bigint | boolean> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b ? a / b : 0n),
  "%": (a, b) => (b ? a % b : 0n),
  "<<": (a, b) => a << b,
  ">>": (a, b) => a >> b,
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

/**
 * A random frame that is being parsed, and bent on the way so that chosen tests hold. It only aims:
 * what it cannot follow counts as zero, and the rehearsal tells what a frame really does.
 */
export class Draft {
  /** How many bits have been parsed. */
  at = 0;
  private readonly bytes: Buffer;
  private readonly pinned = new Set<number>();
  private readonly fields = new Map<string, Term>();
  private readonly depths = new Map<string, number>();

  constructor(private readonly random: Random) {
    this.bytes = random.bytes(MAX_BYTES);
  }

  frame(length: number): Buffer {
    return this.bytes.subarray(0, length);
  }

  /** False when the stack or the frame is full. */
  extract(place: HeaderPlace, varbitBits: number): boolean {
    const header = this.headerAt(place);
    if (!header) return false;
    for (const [position, { width, varbit }] of header.shape.fields.entries()) {
      this.fields.set(`${header.id} ${position}`, this.slice(this.at, varbit ? varbitBits : width));
      this.at += varbit ? varbitBits : width;
    }
    if (place.kind === "element") this.depths.set(place.stack.name, (this.depths.get(place.stack.name) ?? 0) + 1);
    return this.at < 8 * MAX_BYTES;
  }

  assign(target: FieldPlace, value: Value): void {
    const term = this.term(value);
    const { width } = target.type;
    const get = () => term.get() & allOnes(width);
    this.fields.set(this.keyOf(target), { get, copies: term.copies.slice(0, width), support: term.support });
  }

  term(value: Value): Term {
    switch (value.kind) {
      case "constant":
        return fixed(value.min);
      case "field":
        return this.fields.get(this.keyOf(value.field)) ?? fixed(0n);
      case "lookahead":
        return this.slice(this.at + value.offset, value.width);
      case "clamp":
        return this.term(value.value);
      case "arithmetic":
        return combine(value.op, this.term(value.left), this.term(value.right));
      case "choice": {
        const parts = [this.truth(value.test), this.term(value.ifTrue), this.term(value.ifFalse)];
        const get = () => parts[parts[0].get() ? 1 : 2].get();
        return { get, copies: [], support: parts.flatMap(({ support }) => support) };
      }
      default:
        return fixed(0n);
    }
  }

  truth(test: Test): Term {
    switch (test.kind) {
      case "compare":
        return combine(test.op, this.term(test.left), this.term(test.right));
      case "logic":
        return combine(
          ({ and: "&", or: "|", same: "==" } as const)[test.op],
          this.truth(test.left),
          this.truth(test.right),
        );
      case "not":
        return combine("==", this.truth(test.test), fixed(0n));
      default:
        return fixed(test.kind === "literal" && !test.value ? 0n : 1n);
    }
  }

  /** Tries to make a test hold, with bits that no earlier aim relies on. */
  satisfy(test: Test): void {
    if (test.kind === "logic" && test.op === "and") {
      this.satisfy(test.left);
      this.satisfy(test.right);
      return;
    }
    if (test.kind === "compare" && test.op === "==") this.force(this.term(test.left), this.term(test.right).get());
    this.search(this.truth(test), Boolean);
  }

  force({ copies }: Term, wanted: bigint): void {
    for (const [position, bit] of copies.entries()) {
      if (bit === undefined || this.pinned.has(bit)) continue;
      this.write(bit, Number((wanted >> BigInt(position)) & 1n));
      this.pinned.add(bit);
    }
  }

  /** Redraws a term's free bits, with more and more zeros, until its value is `good`. */
  search({ get, support }: Term, good: (value: bigint) => boolean): bigint {
    const free = support.filter((bit) => !this.pinned.has(bit));
    for (let tries = 0; tries < MAX_TRIES && free.length > 0 && !good(get()); tries++) {
      for (const bit of free) this.write(bit, Number(this.random.below(2 + (tries >> 3)) === 0));
    }
    for (const bit of free) this.pinned.add(bit);
    return get();
  }

  private write(bit: number, value: number): void {
    this.bytes[bit >> 3] = (this.bytes[bit >> 3] & ~(0x80 >> (bit & 7))) | (value << (7 - (bit & 7)));
  }

  private slice(start: number, width: number): Term {
    const bits = Array.from({ length: width }, (_, offset) => start + offset);
    const get = () => BigInt(`0b0${bits.map((bit) => (this.bytes[bit >> 3] >> (7 - (bit & 7))) & 1).join("")}`);
    return { get, copies: bits.toReversed(), support: bits };
  }

  private headerAt(place: HeaderPlace): Header | undefined {
    if (place.kind === "header") return place.header;
    const { stack, index, member } = place;
    const depth = this.depths.get(stack.name) ?? 0;
    const at = index === "next" ? depth : index === "last" ? depth - 1 : Number(this.term(index).get());
    return stack.elements[at]?.[member];
  }

  private keyOf({ header, position }: FieldPlace): string {
    return `${this.headerAt(header)?.id} ${position}`;
  }
}

function combine(op: Arithmetic | Comparison, left: Term, right: Term): Term {
  const get = () => BigInt(OPERATORS[op](left.get(), right.get()));
  const by = right.support.length === 0 ? right.get() : undefined;
  if (op === "&" && by !== undefined) {
    const isKept = (position: number) => (by >> BigInt(position)) & 1n;
    const copies = left.copies.map((bit, position) => (isKept(position) ? bit : undefined));
    const lost = new Set(left.copies.filter((_, position) => !isKept(position)));
    return { get, copies, support: left.support.filter((bit) => !lost.has(bit)) };
  }
  const support = [...new Set([...left.support, ...right.support])];
  if (op === ">>" && by !== undefined) {
    const lost = new Set(left.copies.slice(0, Number(by)));
    return { get, copies: left.copies.slice(Number(by)), support: support.filter((bit) => !lost.has(bit)) };
  }
  return { get, copies: [], support };
}
