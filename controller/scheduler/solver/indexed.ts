// Reads of indices that are in range by construction. There is one function per array type because V8 keeps type
// feedback per function: a shared one would slow every inner loop.

export const real = (values: Float64Array, index: number): number => values[index] as number;

export const int = (values: Int32Array, index: number): number => values[index] as number;

export function at<T>(items: readonly T[], index: number): NonNullable<T> {
  const item = items[index];
  if (item === undefined || item === null) throw new RangeError(`index ${index} is outside a list of ${items.length}`);
  return item;
}
