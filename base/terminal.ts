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
    if (this.#isShown) redraw("");
    [this.#timer, this.#isShown] = [undefined, false];
  }

  #draw(): void {
    this.#isShown = true;
    redraw(printable(this.#text).slice(0, (process.stderr.columns || 80) - 1));
  }
}

/** Replaces the cursor's line. It is written as bytes, which `guardOutput` leaves alone. */
function redraw(line: string): void {
  process.stderr.write(Buffer.from(`\r${line}\x1b[K`));
}

export function clearScreen(): void {
  process.stdout.write(Buffer.from("\x1b[H\x1b[J"));
}

export function withProgress<T>(text: string, work: Promise<T>): Promise<T> {
  const progress = new Progress();
  progress.show(text);
  return work.finally(() => progress.clear());
}

/** What a terminal would obey and not show: control characters, and the marks that reorder or break a line. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

export const hasControls = (text: string): boolean => escapeControls(text) !== text;

/**
 * Writes controls as \uXXXX, except for line feeds and tabs. Inside the quotes of JSON or YAML that means the same
 * character, so such output keeps its meaning.
 */
export const escapeControls = (text: string): string =>
  text.replace(CONTROLS, (char) =>
    char === "\n" || char === "\t" ? char : `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Users' text as one line of the same length, for a table's cell or an item of a list. */
export const printable = (text: string): string => text.replace(CONTROLS, (char) => (char === "\n" ? " " : "?"));

/** Users' text may hold anything, so all text that this process prints is escaped here. Bytes are written as they are. */
export function guardOutput(): void {
  for (const stream of [process.stdout, process.stderr]) {
    const { write } = stream;
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean =>
      Reflect.apply(write, stream, [typeof chunk === "string" ? escapeControls(chunk) : chunk, ...rest]);
  }
  // Node's own report of a crash would not go through those streams.
  process.on("uncaughtException", (error) => {
    console.error(error);
    process.exit(1);
  });
}
