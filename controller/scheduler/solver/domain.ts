import { int } from "./indexed.ts";

/**
 * The targets that a node may still take: the first `size` of `targets`. Removal only moves a target past the
 * end, so putting `size` back undoes it.
 */
export class Domain {
  readonly targets: Int32Array;
  size: number;
  readonly #position: Int32Array;

  constructor(targets: readonly number[], fleetSize: number) {
    this.targets = new Int32Array(targets);
    this.size = targets.length;
    this.#position = new Int32Array(fleetSize).fill(fleetSize);
    for (let index = 0; index < this.size; index++) this.#position[int(this.targets, index)] = index;
  }

  has(target: number): boolean {
    return int(this.#position, target) < this.size;
  }

  /** Removes a member. It is safe to call while walking `targets` from the end. */
  remove(target: number): void {
    const index = int(this.#position, target);
    const last = int(this.targets, --this.size);
    this.targets[index] = last;
    this.#position[last] = index;
    this.targets[this.size] = target;
    this.#position[target] = this.size;
  }

  reset(): void {
    this.size = this.targets.length;
  }
}
