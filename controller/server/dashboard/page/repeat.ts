/** A round that is slow, because the fleet is large or the controller busy, is followed by a rest this many times as long. */
const REST_FACTOR = 4;
const MAX_REST_MS = 10_000;

/** Runs `round` for as long as the page lives, but not while its tab is hidden. */
export async function repeat(
  restMs: number,
  round: () => Promise<void>,
  onError: (error: unknown) => void,
): Promise<never> {
  for (;;) {
    const startMs = performance.now();
    await round().catch(onError);
    const earnedMs = Math.min(MAX_REST_MS, REST_FACTOR * (performance.now() - startMs));
    await new Promise((resolve) => setTimeout(resolve, Math.max(restMs, earnedMs)));
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}
