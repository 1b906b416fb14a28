import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/fleet-error.ts";

/** A loaded machine must not fail a run, and a fleet that has lost most of its switches waits two minutes. */
const TIMEOUT_MS = 150_000;
const POLL_MS = 300;
const MAX_LINES = 20_000;

/** What every process has logged, and the promises that were broken meanwhile. */
export class Journal {
  readonly lines: string[] = [];
  readonly violations = new Set<string>();

  constructor(private readonly isEchoed = false) {}

  note(who: string, text: string): void {
    this.lines.push(`${new Date().toISOString().slice(11, 23)} ${who}: ${text}`);
    if (this.isEchoed) console.error(this.lines.at(-1));
    if (this.lines.length > MAX_LINES) this.lines.splice(0, MAX_LINES / 2);
  }

  violate(text: string): void {
    if (!this.violations.has(text)) this.note("VIOLATION", text);
    this.violations.add(text);
  }

  requireClean(): void {
    if (this.violations.size > 0) throw new Error([...this.violations].slice(0, 5).join("; "));
  }

  /** Tries until `attempt` does not throw. A violation ends the wait at once. */
  async eventually<T>(what: string, attempt: () => T | Promise<T>, pollMs = POLL_MS): Promise<T> {
    const deadline = performance.now() + TIMEOUT_MS;
    for (let last = ""; ; await sleep(pollMs)) {
      this.requireClean();
      try {
        return await attempt();
      } catch (error) {
        const obstacle = messageOf(error);
        if (performance.now() > deadline) throw new Error(`gave up waiting until ${what}: ${obstacle}`);
        if (obstacle !== last) this.note("suite", `waiting until ${what}: ${obstacle}`);
        last = obstacle;
      }
    }
  }
}
