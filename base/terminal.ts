/** Work that ends sooner than this shows nothing. */
const QUIET_MS = 400;

/** One line on a terminal that says what is being waited for. A pipe or a log gets nothing. */
export class Progress {
  #text = "";
  #timer: NodeJS.Timeout | undefined;
  #isShown = false;

  show(text: string): void {
    this.#text = text;
    if (process.stderr.isTTY) this.#timer ??= setInterval(() => this.#draw(), QUIET_MS).unref();
  }

  clear(): void {
    clearInterval(this.#timer);
    if (this.#isShown) process.stderr.write("\r\x1b[K");
    [this.#timer, this.#isShown] = [undefined, false];
  }

  #draw(): void {
    this.#isShown = true;
    process.stderr.write(`\r${printable(this.#text).slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
  }
}

export function withProgress<T>(text: string, work: Promise<T>): Promise<T> {
  const progress = new Progress();
  progress.show(text);
  return work.finally(() => progress.clear());
}

/** Users' text may hold anything, and a terminal must show it and not obey it. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, (char) => (char === "\n" ? " " : "?"));
