import { printable } from "../../base/terminal.ts";

/** Aligns cells in columns. */
export function formatTable(rows: readonly (readonly string[])[], indent = ""): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length);
  return cells
    .map((row) => (indent + row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join("   ")).trimEnd())
    .join("\n");
}

/** How long ago a time was, in its largest unit. */
export function age(time: string | undefined, nowMs = Date.now()): string {
  if (time === undefined) return "";
  const seconds = Math.max(0, (nowMs - Date.parse(time)) / 1000);
  const units = [
    ["d", 86_400],
    ["h", 3600],
    ["m", 60],
  ] as const;
  const [unit, length] = units.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / length)}${unit}`;
}

/** A record as KEY=VALUE pairs. */
export function pairs(record: object | undefined, separator = " "): string {
  return Object.entries(record ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(separator);
}
