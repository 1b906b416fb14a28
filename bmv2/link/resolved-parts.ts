/** Every object that can be reached from `root`, once each. It serves to ask one thing of all of a resolved program. */
export function partsOf(root: object): Set<object> {
  const parts = new Set([root]);
  for (const part of parts) {
    const children: Iterable<unknown> = part instanceof Map ? part.values() : Object.values(part);
    for (const child of children) if (typeof child === "object" && child !== null) parts.add(child);
  }
  return parts;
}
