import { conditionOf } from "../../resources/conditions.ts";
import { acceptDuplicate, SOLE_AGENT } from "../reconcilers/health/warnings.ts";
import type { Candidate } from "./agents/succession.ts";
import type { Writer } from "./writer.ts";

const MAX_TEXT_LENGTH = 300;

/** Keeps a target's status saying that a second agent is refused, for as long as that one keeps trying. */
export class Duplicates {
  /**
   * By target and process, the tick at which it counts as gone. The status names the first of a target's. One that an
   * earlier controller refused has no process.
   */
  readonly #refused = new Map<string, Map<string | undefined, number>>();

  /** A duplicate is taken to have gone when it has not tried for `memoryTicks`. */
  constructor(
    private readonly writer: Writer,
    private readonly memoryTicks: number,
  ) {
    for (const target of writer.fleet.list("P4Target")) {
      if (conditionOf(target, SOLE_AGENT)) this.#refused.set(target.metadata.name, new Map([[undefined, memoryTicks]]));
    }
  }

  has(target: string): boolean {
    return this.#refused.has(target);
  }

  hasRefused(target: string, { agent }: Candidate): boolean {
    return this.#refused.get(target)?.has(agent?.process ?? "") ?? false;
  }

  refuse(target: string, { agent }: Candidate, why: string, tick: number): void {
    const process = agent?.process ?? "";
    const processes = this.#refused.get(target) ?? new Map<string | undefined, number>();
    processes.delete(undefined);
    this.#refused.set(target, processes.set(process, tick + this.memoryTicks));
    if (processes.keys().next().value !== process) return;
    const label = agent?.label.slice(0, MAX_TEXT_LENGTH) ?? "of an earlier release";
    const message = `a second agent with this target's credential, ${label}, is refused: ${why}`;
    // The agent's next try writes it again.
    this.writer.write((fleet) => acceptDuplicate(fleet, target, message)).catch(() => {});
  }

  /** An agent that was refused and now has the target is no duplicate. */
  admit(target: string, { agent }: Candidate): void {
    if (agent) this.#refused.get(target)?.delete(agent.process);
  }

  expire(tick: number): void {
    for (const [target, processes] of this.#refused) {
      for (const [process, goneAt] of processes) if (goneAt <= tick) processes.delete(process);
      if (processes.size === 0) this.#forget(target);
    }
  }

  #forget(target: string): void {
    this.#refused.delete(target);
    this.writer
      .write((fleet) => acceptDuplicate(fleet, target, undefined))
      .catch(() => this.#refused.has(target) || this.#refused.set(target, new Map()));
  }
}
