/**
 * `{ ...base, ...change }`, for objects that are many or hot. Where a spread adds a field, Node 20 gives each
 * result a hidden class of its own, which takes microseconds and slows all the code that reads it.
 */
export function merged<Base extends object, Change extends object>(base: Base, change: Change): Base & Change {
  return Object.assign({}, base, change);
}
