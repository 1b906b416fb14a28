/** Prints a Markdown table's head, and returns a way to print each row as it is measured. */
export function startTable(...columns: string[]): (...cells: (string | number)[]) => void {
  const row = (...cells: (string | number)[]): void => console.log(`| ${cells.map(shown).join(" | ")} |`);
  row(...columns);
  console.log(`|${"---|".repeat(columns.length)}`);
  return row;
}

const shown = (cell: string | number): string =>
  typeof cell === "string"
    ? cell
    : cell.toLocaleString("en-US", { maximumFractionDigits: cell < 100 ? (cell < 10 ? 2 : 1) : 0 });
