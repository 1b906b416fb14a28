/** A binary heap that gives up its cheapest item first. */
export class Heap<T extends { readonly cost: number }> {
  readonly #items: T[] = [];

  push(item: T): void {
    const items = this.#items;
    let hole = items.length;
    while (hole > 0) {
      const above = (hole - 1) >> 1;
      const parent = items[above];
      if (!parent || parent.cost <= item.cost) break;
      items[hole] = parent;
      hole = above;
    }
    items[hole] = item;
  }

  pop(): T | undefined {
    const items = this.#items;
    const last = items.pop();
    if (!last || items.length === 0) return last;
    const top = items[0];
    let hole = 0;
    for (let below = 1; below < items.length; below = 2 * hole + 1) {
      if ((items[below + 1]?.cost ?? Infinity) < (items[below]?.cost ?? Infinity)) below++;
      const child = items[below];
      if (!child || child.cost >= last.cost) break;
      items[hole] = child;
      hole = below;
    }
    items[hole] = last;
    return top;
  }
}
