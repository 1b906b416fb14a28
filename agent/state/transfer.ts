import { hash } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import { applyPages, type Image } from "../../p4/registers/image.ts";
import {
  type CheckpointState,
  type PullStateRequestSchema,
  type Resident,
  TransferState_Stage as Stage,
  type StatePart,
  type Transfer,
  type WrittenPart,
} from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { backOff, createAlarm } from "../waits.ts";
import type { Assigned, LoadedNfs, StateContext } from "./loaded.ts";
import { initialValues, reportMisfits } from "./start.ts";
import type { StatefulNf } from "./stateful-nf.ts";

/*
 * The receiving end of a move. The NF here is shut from the start, and the one that it takes over from runs on:
 *
 *   COPYING  pull the other's state, and write it
 *   STAGED   pull what changes, while the controller flips the rules and the flows begin to wait at this gate
 *   DONE     once they have all flipped: pull the last changes, the clock and the counters; replay; open
 *
 * The other NF keeps its state until this one is DONE, so after any failure the transfer just starts again.
 *
 * An NF with no registers has no gate, and only what its clients wrote to take over. It serves from the flip on with
 * the copy that it has. The other NF's clients cannot write by then, so the last changes follow at once.
 */

/**
 * While the rules have not flipped, changes are pulled, so that few are left for when packets wait. The flip is usually
 * quick, so the wait between two pulls starts short, and grows by a tenth of the time that it has taken.
 */
const [MIN_FOLLOW_MS, MAX_FOLLOW_MS] = [20, 250];
const MAX_RETRY_MS = 250;
/** The rules may flip once a round has brought so few of the clients' changes, or after so many rounds. */
const [FEW_CHANGES, MAX_ROUNDS] = [500, 6];

export type Pull = (
  request: MessageInitShape<typeof PullStateRequestSchema>,
  signal: AbortSignal,
) => Promise<StatePart>;

/** The heir's copy of what the other NF's clients wrote. */
export interface WrittenCopy {
  /** What the next part is to follow. */
  readonly cursor: string;
  /** Whether `finish` has been called for this transfer, perhaps by an earlier agent. */
  readonly isDone: boolean;
  /** Undefined says that the other NF has had no client. It resolves to the number of changes. */
  take(part: WrittenPart | undefined): Promise<number>;
  /** Makes the copy the NF's own, and tells of what did not fit. */
  finish(): Promise<void>;
}

export interface TransferParts {
  readonly loaded: LoadedNfs;
  readonly pull: Pull;
  copyWritten(resident: Resident, transferId: string): WrittenCopy;
  /** Sets the NF's counters or adds to them, from packed entities under its program's ids. */
  writeCounters(uid: string, counters: Uint8Array, how: "set" | "add"): Promise<void>;
  /** Resolves when the sync that is under way has ended. It rejects unless the NF is then loaded. */
  afterSync(uid: string): Promise<void>;
  onProgress(): void;
}

/** A resident's Transfer, as of the latest sync. */
export interface Inheritance {
  readonly context: StateContext;
  readonly assigned: Assigned;
  readonly transfer: Transfer;
}

export interface Progress {
  readonly stage: Stage;
  readonly error: string;
  readonly checkpoints?: Omit<CheckpointState, "$typeName">[];
}

/** What carries out a resident's Transfer: an IncomingTransfer, or a Standby. */
export interface Heir {
  readonly id: string;
  readonly progress: Progress;
  readonly isDone: boolean;
  update(latest: Inheritance): void;
  stop(): void;
}

/** Left in the gate at the end, so that an agent which restarts does not copy over an NF that has begun to serve. */
export const originOf = (transferId: string): number => hash("sha256", transferId, "buffer").readUIntBE(0, 6) || 1;

/** Runs from when it is made until it is DONE or stopped. */
export class IncomingTransfer implements Heir {
  readonly id: string;
  progress = { stage: Stage.COPYING, error: "" };
  readonly #life = new AbortController();
  readonly #updated = createAlarm();
  readonly #uid: string;
  readonly #written: WrittenCopy;

  /** `isRetry` says that an earlier attempt may have left packets, which are too old by now. */
  constructor(
    private readonly parts: TransferParts,
    private latest: Inheritance,
    private isRetry: boolean,
  ) {
    [this.id, this.#uid] = [latest.transfer.id, latest.assigned.resident.uid];
    this.#written = parts.copyWritten(latest.assigned.resident, this.id);
    void this.#run(this.#life.signal);
  }

  get isDone(): boolean {
    return this.progress.stage === Stage.DONE;
  }

  update(latest: Inheritance): void {
    const hasFlipped = latest.transfer.flipped && !this.latest.transfer.flipped;
    this.latest = latest;
    if (hasFlipped) this.#updated.ring();
  }

  stop(): void {
    this.#life.abort();
  }

  async #run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        await this.#attempt(signal);
        return this.#report(Stage.DONE);
      } catch (error) {
        this.#report(Stage.COPYING, ConnectError.from(error).rawMessage);
        await backOff(failures, MAX_RETRY_MS, signal);
      }
    }
  }

  async #attempt(signal: AbortSignal): Promise<void> {
    const { loaded, pull, writeCounters } = this.parts;
    const uid = this.#uid;
    const origin = originOf(this.id);
    const use = <T>(work: (nf: StatefulNf) => Promise<T>): Promise<T> =>
      loaded.use(uid, (nf) => (signal.aborted ? Promise.reject(signal.reason) : work(nf)));

    const hasGate = loaded.get(uid) !== undefined;
    const written = this.#written;
    const isDone = !hasGate
      ? written.isDone
      : await use(async (nf) => {
          if (await nf.hasStateFrom(origin)) return true;
          await nf.vacate();
          if (this.isRetry) await nf.gate.dropHeld();
          this.isRetry = false;
          return false;
        });
    if (isDone) return;

    const image: Image = new Map();
    let stagedAtMs: number | undefined;
    for (let cursor = "", exact = false, isMidway = false, changes = 0, rounds = 0; ; ) {
      // The parts of one reading are all exact or none is, whatever has flipped meanwhile.
      if (!isMidway) [exact, changes] = [this.latest.transfer.flipped, 0];
      const { splits } = this.latest.transfer;
      // Clients may have written here since the copy was finished, and a restart of the switch has not lost that.
      const writtenCursor = written.isDone ? undefined : written.cursor;
      const read = { cursor, exact, counters: exact && !splits, writtenCursor };
      const part = await pull({ uid, transfer: this.id, read }, signal);
      const receivedMs = performance.now();
      signal.throwIfAborted();
      if (writtenCursor !== undefined) changes += await written.take(part.written);
      if (part.first) image.clear();
      applyPages(image, part.registers);
      [cursor, isMidway] = [part.cursor, part.more];
      if (isMidway) continue;

      const { context, assigned } = this.latest;
      if (!exact) {
        if (hasGate) await use((nf) => nf.fill(image, initialValues(assigned)));
        if (changes > FEW_CHANGES && ++rounds < MAX_ROUNDS) continue;
        this.#report(Stage.STAGED);
        stagedAtMs ??= performance.now();
        await this.#updated.sleep(
          Math.min(MIN_FOLLOW_MS + (performance.now() - stagedAtMs) / 10, MAX_FOLLOW_MS),
          signal,
        );
        continue;
      }
      signal.throwIfAborted();
      if (!hasGate && image.size > 0) await reportMisfits(context, assigned, [...image.keys()]);
      if (writtenCursor !== undefined) await written.finish();
      // With no gate it has been counting since the flip. Its copy is finished first, so that no retry adds twice.
      await writeCounters(uid, part.counters, hasGate ? "set" : "add");
      if (!hasGate) return;
      return use(async (nf) => {
        await nf.fill(image, initialValues(assigned));
        const misfits = nf.misfitsIn(image);
        if (misfits.length > 0) await reportMisfits(context, assigned, misfits);
        const clockUs = Number(part.clockUs) + Math.round(1000 * (performance.now() - receivedMs));
        await nf.start({ clock: nf.gate.offsetFor(clockUs), origin });
      });
    }
  }

  #report(stage: Stage, error = ""): void {
    if (this.#life.signal.aborted || (stage === this.progress.stage && error === this.progress.error)) return;
    this.progress = { stage, error };
    this.parts.onProgress();
  }
}
