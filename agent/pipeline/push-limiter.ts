import { Blocked } from "../status.ts";

const FIRST_WAIT_MS = 30_000;
const MAX_WAIT_MS = 3_600_000;

interface Tries {
  count: number;
  lastMs: number;
  /** What the switch said, if it refused the last one. */
  refusal?: string;
}

/**
 * Keeps a failure from causing push after push, since on hardware each resets the chip. It counts the pushes of the
 * same programs and entries, which `key` stands for, since the switch last converged.
 */
export class PushLimiter {
  readonly #tries = new Map<string, Tries>();
  #futile: { readonly key: string; readonly why: Blocked } | undefined;

  /** `freeTries` may follow each other at once. Then the wait doubles each time. */
  constructor(
    private readonly freeTries: number,
    private readonly now: () => number,
  ) {}

  /** Throws if this push must wait. */
  check(key: string): void {
    if (this.#futile?.key === key) throw this.#futile.why;
    const { count = 0, lastMs = 0, refusal } = this.#tries.get(key) ?? {};
    const waitMs = Math.min(FIRST_WAIT_MS * 2 ** (count - this.freeTries), MAX_WAIT_MS);
    if (count < this.freeTries || this.now() >= lastMs + waitMs) return;
    const cause = refusal ?? "the switch failed or fell silent each time, and its log may say why";
    throw new Blocked(
      "PushFailed",
      `${count} pushes of the same pipeline have failed: ${cause}. The next comes ${waitMs / 1000} s after the last, or when the agent restarts`,
    );
  }

  noteSent(key: string): void {
    this.#tries.set(key, { count: (this.#tries.get(key)?.count ?? 0) + 1, lastMs: this.now() });
  }

  noteRefused(key: string, refusal: string): void {
    const tries = this.#tries.get(key);
    if (tries) tries.refusal = refusal;
  }

  /** For a push that no wait will make work. */
  noteFutile(key: string, why: Blocked): void {
    this.#futile = { key, why };
  }

  /** The remedy for a refusal is to restart the switch, so a new session is worth one more try. */
  noteReconnected(): void {
    for (const tries of this.#tries.values()) if (tries.refusal) tries.lastMs = -Infinity;
  }

  noteConverged(): void {
    this.#tries.clear();
  }
}
