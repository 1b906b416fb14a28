export const EXIT = { refused: 1, usage: 2, pending: 3 } as const;

/** What was asked for is stored, but has not come about in the time allowed. */
export class Unfinished extends Error {}

/** Resolves at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function interrupted(): Promise<void> {
  return new Promise((resolve) => {
    const stop = (): void => {
      process.off("SIGINT", stop).off("SIGTERM", stop);
      resolve();
    };
    process.on("SIGINT", stop).on("SIGTERM", stop);
  });
}
