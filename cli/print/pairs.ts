/** A record as KEY=VALUE pairs. */
export function pairs(record: object | undefined, separator = " "): string {
  return Object.entries(record ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(separator);
}
