import { LineCounter } from "yaml";
import { type FieldPath, type FleetError, invalid } from "../base/fleet-error.ts";
import { TOO_DEEP } from "./limits.ts";

/** A document's value, and the offset in its file at which it starts. */
export interface Parsed {
  readonly value: unknown;
  readonly offset: number;
}

/** Where in one file the parts of its values were written. The JSON and YAML readers build their values with it. */
export class SourceMap {
  readonly #offsets = new Map<unknown, readonly number[] | ReadonlyMap<string, number>>();
  #lines: LineCounter | undefined;

  constructor(
    readonly text: string,
    readonly file: string,
  ) {}

  list(items: unknown[], offsets: readonly number[]): unknown[] {
    if (items.length > 0) this.#offsets.set(items, offsets);
    return items;
  }

  /** A key with no value is left out, as Kubernetes has it. */
  mapping(entries: readonly [string, unknown][], offsets: ReadonlyMap<string, number>): Record<string, unknown> {
    const mapping = Object.fromEntries(entries.filter(([, value]) => value !== null));
    if (offsets.size > 0) this.#offsets.set(mapping, offsets);
    return mapping;
  }

  offsetIn(container: unknown, key: string | number): number | undefined {
    const offsets = this.#offsets.get(container);
    return offsets && ("get" in offsets ? offsets.get(String(key)) : offsets[Number(key)]);
  }

  /** `FILE:LINE` of the part at `path`, or of the nearest part around it that exists. */
  locate({ value, offset }: Parsed, path: FieldPath): string {
    const [key, ...rest] = path;
    const inner = key === undefined ? undefined : this.offsetIn(value, key);
    if (key === undefined || inner === undefined) return this.at(offset);
    return this.locate({ value: Reflect.get(Object(value), key), offset: inner }, rest);
  }

  at(offset: number): string {
    return `${this.file}:${this.#lineOf(offset)}`;
  }

  errorAt(offset: number, message: string): FleetError {
    return invalid(`${this.at(offset)}: ${message}`);
  }

  tooDeep(offset: number): FleetError {
    return this.errorAt(offset, TOO_DEEP);
  }

  /** Notes where a key is, and refuses one that its mapping has already. */
  addKey(offsets: Map<string, number>, key: string, offset: number): void {
    const first = offsets.get(key);
    if (first !== undefined) {
      throw this.errorAt(offset, `${key.slice(0, 80)} is given on line ${this.#lineOf(first)} too; keep one`);
    }
    offsets.set(key, offset);
  }

  /** Bytes of another encoding do no harm in a comment, but would change a value. */
  checkedText(text: string, offset: number): string {
    if (text.includes("\uFFFD")) throw this.errorAt(offset, "this text is not UTF-8; save the file as UTF-8");
    return text;
  }

  #lineOf(offset: number): number {
    if (!this.#lines) {
      this.#lines = new LineCounter();
      this.#lines.addNewLine(0);
      for (const { index } of this.text.matchAll(/\n/g)) this.#lines.addNewLine(index + 1);
    }
    return this.#lines.linePos(offset).line;
  }
}
