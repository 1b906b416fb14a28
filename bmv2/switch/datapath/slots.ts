/** Gives each item the lowest free number, as BMv2 does. Its ties and its selectors go by that order. */
export class Slots<T> {
  private readonly items: (T | undefined)[] = [];
  private lowestFree = 0;

  add(create: (slot: number) => T): T {
    while (this.items[this.lowestFree] !== undefined) this.lowestFree++;
    const item = create(this.lowestFree);
    this.items[this.lowestFree++] = item;
    return item;
  }

  free(slot: number): void {
    this.items[slot] = undefined;
    this.lowestFree = Math.min(this.lowestFree, slot);
  }

  all(): T[] {
    return this.items.filter((item) => item !== undefined);
  }
}
