import { type FieldPath, type FleetError, invalid } from "../../base/fleet-error.ts";
import { isMapping, type Located } from "../../input/documents.ts";

/** A place in another tool's document. It notes which keys are read, so that the rest can be listed as skipped. */
export class Part {
  readonly #read = new Map<string, Part>();

  constructor(
    private readonly document: Located,
    readonly value: unknown,
    readonly path: FieldPath = [],
  ) {}

  get where(): string {
    return this.document.locate(this.path);
  }

  /** The last key of `path`. */
  get name(): string {
    return String(this.path.at(-1) ?? "");
  }

  get exists(): boolean {
    return this.value !== undefined;
  }

  /** The part under a key, which need not exist. */
  get(key: string | number): Part {
    const container: object = Object(this.value);
    const value = Object.hasOwn(container, key) ? Reflect.get(container, key) : undefined;
    const part = this.#read.get(String(key)) ?? new Part(this.document, value, [...this.path, key]);
    this.#read.set(String(key), part);
    return part;
  }

  /** The entries of a mapping, or of a list of mappings. */
  entries(): Part[] {
    if (Array.isArray(this.value)) return this.value.flatMap((_, at) => this.get(at).entries());
    if (isMapping(this.value)) return Object.keys(this.value).map((key) => this.get(key));
    if (this.exists) throw this.error("this must be a mapping, or a list of mappings");
    return [];
  }

  /** The parts that nothing has asked for, within those that something has. */
  unread(): Part[] {
    if (this.#read.size === 0 || typeof this.value !== "object" || this.value === null) return [];
    return Object.entries(this.value).flatMap(
      ([key, value]) => this.#read.get(key)?.unread() ?? [new Part(this.document, value, [...this.path, key])],
    );
  }

  error(message: string): FleetError {
    return invalid(`${this.where}: ${message}`);
  }
}
