/*
 * A standby's end of its checkpoints. Its gate is shut from the start, and its donors run on undisturbed:
 *
 *   standing by   refresh a Checkpoint of each donor, and keep the first donor's in the switch
 *   promoted      put the lost donor's in the switch, while its flows begin to wait at this gate
 *   flipped       once no source can reach the lost donor: set the clock, replay, open
 *
 * With one donor a promotion therefore writes nothing. Checkpoints are not stored, and a restarted agent takes them
 * again. An NF with no registers has no gate, and serves as soon as packets come.
 */
import { ConnectError } from "@connectrpc/connect";
import pLimit from "p-limit";
import { TransferState_Stage as Stage } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Alarm, backOff, createAlarm } from "../waits.ts";
import { Checkpoint } from "./checkpoint.ts";
import { initialValues } from "./start.ts";
import type { StatefulNf } from "./stateful-nf.ts";
import {
  type Heir,
  type Inheritance,
  originOf,
  type Progress,
  type TransferParts,
  type WrittenCopy,
} from "./transfer.ts";

const MAX_RETRY_MS = 500;
/** These take about a second. A donor cannot be read for a moment while it takes over state itself, which is no news. */
const FAILURES_FORGIVEN = 8;
/** A refresh starts early by twice the time that the last one took, and by this share of the interval if that is more. */
const MARGIN = 0.1;
/** However short the interval, a refresh is followed by a rest this many times as long, so that it starves nobody. */
const [REST_FACTOR, MAX_FORCED_REST_MS] = [3, 200];
/** What a report can say. */
const MAX_AGE_MS = 2 ** 32 - 1;
/** The longest sleep of a loop that is woken whenever it has work. */
const IDLE_MS = 60_000;

/** The loop that keeps one donor's checkpoint recent. */
interface Follower {
  readonly checkpoint: Checkpoint;
  readonly life: AbortController;
  readonly updated: Alarm;
  /** When the latest checkpoint that the standby is ready to serve with was taken. */
  takenAtMs?: number | undefined;
  error: string;
}

/** Runs from when it is made until it has been promoted and has opened, or is stopped. */
export class Standby implements Heir {
  readonly id: string;
  readonly #uid: string;
  readonly #life = new AbortController();
  readonly #updated = createAlarm();
  readonly #followers = new Map<string, Follower>();
  readonly #written: WrittenCopy;
  /** Whatever writes to the switch takes this, so that no late checkpoint lands on an NF that serves. */
  readonly #mutex = pLimit(1);
  /** What the NF's registers were last filled with. A push makes a new StatefulNf, whose registers are empty. */
  #filled: { nf: StatefulNf; checkpoint: Checkpoint; version: number } | undefined;
  #promotedAtMs: number | undefined;
  #stage = Stage.STAGED;
  #error = "";

  constructor(
    private readonly parts: TransferParts,
    private latest: Inheritance,
  ) {
    [this.id, this.#uid] = [latest.transfer.id, latest.assigned.resident.uid];
    this.#written = parts.copyWritten(latest.assigned.resident, this.id);
    this.update(latest);
  }

  get isDone(): boolean {
    return this.#stage === Stage.DONE;
  }

  get progress(): Progress {
    const nowMs = this.#promotedAtMs ?? performance.now();
    const checkpoints = [...this.#followers].map(([donor, { takenAtMs, error }]) => ({
      donor,
      ageMs: takenAtMs === undefined ? undefined : Math.min(MAX_AGE_MS, Math.round(nowMs - takenAtMs)),
      error,
    }));
    return { stage: this.#stage, error: this.#error, checkpoints };
  }

  update(latest: Inheritance): void {
    const before = this.latest.transfer;
    this.latest = latest;
    const { donors = [], intervalMs, promoted } = latest.transfer.checkpoints ?? {};
    for (const [donor, { life, updated }] of this.#followers) {
      if (promoted || !donors.includes(donor)) life.abort();
      if (!donors.includes(donor)) this.#followers.delete(donor);
      if (intervalMs !== before.checkpoints?.intervalMs) updated.ring();
    }
    if (!promoted) {
      for (const donor of donors) if (!this.#followers.has(donor)) void this.#follow(donor);
    } else if (this.#promotedAtMs === undefined) {
      this.#promotedAtMs = performance.now();
      void this.#takeOver(this.#followers.get(donors[0] ?? ""));
    } else if (latest.transfer.flipped) {
      this.#updated.ring();
    }
  }

  stop(): void {
    this.#life.abort();
    for (const { life } of this.#followers.values()) life.abort();
  }

  async #follow(donor: string): Promise<void> {
    const checkpoint = new Checkpoint();
    const follower: Follower = { checkpoint, life: new AbortController(), updated: createAlarm(), error: "" };
    const { signal } = follower.life;
    this.#followers.set(donor, follower);
    for (let failures = 0; !signal.aborted; ) {
      try {
        const startedMs = performance.now();
        await checkpoint.refresh((read) => this.parts.pull({ uid: this.#uid, transfer: this.id, donor, read }, signal));
        if (donor === this.latest.transfer.checkpoints?.donors[0]) await this.#load(checkpoint, signal);
        signal.throwIfAborted();
        [follower.takenAtMs, follower.error, failures] = [checkpoint.takenAtMs, "", 0];
        this.parts.onProgress();
        await follower.updated.sleep(this.#restAfter(performance.now() - startedMs), signal);
      } catch (error) {
        if (signal.aborted) return;
        if (failures >= FAILURES_FORGIVEN) follower.error = ConnectError.from(error).rawMessage;
        await backOff(failures++, MAX_RETRY_MS, signal);
      }
    }
  }

  /** How long to wait after a refresh, so that the next one ends before this one is an interval old. */
  #restAfter(tookMs: number): number {
    const intervalMs = this.latest.transfer.checkpoints?.intervalMs ?? 0;
    const marginMs = MARGIN * intervalMs;
    const dueInMs = intervalMs - tookMs - Math.max(marginMs, 2 * tookMs);
    return Math.max(dueInMs, Math.min(REST_FACTOR * tookMs, MAX_FORCED_REST_MS));
  }

  /** Makes the NF's entries and registers those of a checkpoint, with its gate shut. */
  #load(checkpoint: Checkpoint, signal: AbortSignal): Promise<void> {
    return this.#mutex(async () => {
      signal.throwIfAborted();
      // Clients may have written here since the copy was finished, and a restart of the switch has not lost that.
      const parts = this.#written.isDone ? [] : checkpoint.writtenAfter(this.#written.cursor);
      for (const part of parts) await this.#written.take(part);
      await this.#withGate(signal, async (nf) => {
        const { version } = checkpoint;
        const filled = this.#filled;
        if (filled?.nf === nf && filled.checkpoint === checkpoint && filled.version === version) return;
        this.#filled = undefined;
        if (filled?.nf !== nf) await nf.vacate();
        await nf.fill(checkpoint.image, initialValues(this.latest.assigned));
        this.#filled = { nf, checkpoint, version };
      });
    });
  }

  async #takeOver(follower: Follower | undefined): Promise<void> {
    const { signal } = this.#life;
    const checkpoint = follower?.checkpoint ?? new Checkpoint();
    if (follower) follower.takenAtMs = checkpoint.takenAtMs;
    for (let failures = 0; !signal.aborted && !this.isDone; failures++) {
      try {
        if (!(await this.#hasOpened(signal))) await this.#open(checkpoint, signal);
        [this.#stage, this.#error] = [Stage.DONE, ""];
        this.parts.onProgress();
      } catch (error) {
        this.#error = ConnectError.from(error).rawMessage;
        this.parts.onProgress();
        await backOff(failures, MAX_RETRY_MS, signal);
      }
    }
  }

  /** Whether the promotion was done before, as by an earlier agent. */
  async #hasOpened(signal: AbortSignal): Promise<boolean> {
    return (await this.#withGate(signal, (nf) => nf.hasStateFrom(originOf(this.id)))) ?? this.#written.isDone;
  }

  async #open(checkpoint: Checkpoint, signal: AbortSignal): Promise<void> {
    await this.#load(checkpoint, signal);
    if (!this.#written.isDone) await this.#written.finish();
    const hasState = checkpoint.takenAtMs !== undefined;
    const { context, assigned } = this.latest;
    if (!hasState && this.parts.loaded.get(this.#uid))
      await context.reportReset(assigned.resident, "it was promoted with no checkpoint");
    while (!this.latest.transfer.flipped && !signal.aborted) await this.#updated.sleep(IDLE_MS, signal);
    // The Assignment that promotes it also brings the rules that leave it.
    await this.parts.afterSync(this.#uid);
    signal.throwIfAborted();
    await this.#withGate(signal, async (nf) => {
      // A relink may have come meanwhile.
      if (this.#filled?.nf !== nf) await nf.fill(checkpoint.image, initialValues(assigned));
      await nf.gate.set();
      const clock = hasState ? nf.gate.offsetFor(checkpoint.clockUs) : 0;
      await nf.start({ clock, origin: originOf(this.id) }, { isUrgent: true });
    });
  }

  /** Does nothing for an NF with no registers. */
  async #withGate<T>(signal: AbortSignal, work: (nf: StatefulNf) => Promise<T>): Promise<T | undefined> {
    const { loaded } = this.parts;
    if (!loaded.get(this.#uid)) return undefined;
    return loaded.use(this.#uid, (nf) => (signal.aborted ? Promise.reject(signal.reason) : work(nf)));
  }
}
