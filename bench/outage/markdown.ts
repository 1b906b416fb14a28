/** A Markdown table whose first row is its heading. */
export function markdownTable(rows: readonly (readonly (string | number)[])[]): string {
  const [heading = [], ...body] = rows.map((row) =>
    row.map((cell) => (typeof cell === "number" ? Math.round(cell).toLocaleString("en-US") : cell)),
  );
  return [heading, heading.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |`).join("\n");
}
