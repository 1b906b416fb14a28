import { conditionOf } from "../../../resources/conditions.ts";
import { acceptDuplicate, SOLE_AGENT } from "../../reconcilers/health/warnings.ts";
import type { Writer } from "../writer.ts";
import type { Candidate } from "./succession.ts";

const MAX_TEXT_LENGTH = 300;

/** Keeps a target's status saying that a second agent is refused, for as long as that one keeps trying. */
export class Duplicates {
  /** By target. Where several are refused, the status names the first until it has gone. */
  readonly #refused = new Map<string, { process?: string | undefined; untilTick: number }>();

  /** A duplicate is taken to have gone when it has not tried for `memoryTicks`. */
  constructor(
    private readonly writer: Writer,
    private readonly memoryTicks: number,
  ) {
    for (const target of writer.fleet.list("P4Target")) {
      if (conditionOf(target, SOLE_AGENT)) this.#refused.set(target.metadata.name, { untilTick: memoryTicks });
    }
  }

  has(target: string): boolean {
    return this.#refused.has(target);
  }

  refuse(target: string, { agent }: Candidate, why: string, tick: number): void {
    const process = agent?.process ?? "";
    if ((this.#refused.get(target)?.process ?? process) !== process) return;
    this.#refused.set(target, { process, untilTick: tick + this.memoryTicks });
    const label = agent?.label.slice(0, MAX_TEXT_LENGTH) ?? "of an earlier release";
    const message = `a second agent with this target's credential, ${label}, is refused: ${why}`;
    // The agent's next try writes it again.
    this.writer.write((fleet) => acceptDuplicate(fleet, target, message)).catch(() => {});
  }

  /** An agent that was refused and now has the target is no duplicate. */
  admit(target: string, { agent }: Candidate): void {
    if (agent && this.#refused.get(target)?.process === agent.process) this.#forget(target);
  }

  expire(tick: number): void {
    for (const [target, { untilTick }] of this.#refused) if (untilTick <= tick) this.#forget(target);
  }

  #forget(target: string): void {
    this.#refused.delete(target);
    this.writer
      .write((fleet) => acceptDuplicate(fleet, target, undefined))
      .catch(() => this.#refused.has(target) || this.#refused.set(target, { untilTick: 0 }));
  }
}
