/* Decides from PINGs and PONGs whether one link is up. It has no clock and does no I/O. */

/** The detection time of a quiet link on a quiet host: how long it may go without an echo. */
const DETECTION_MS = 140;
/** The same for a neighbour that answers by no other way either, so that a lossy link cannot be the cause. */
const DEATH_DETECTION_MS = 70;
const MAX_DETECTION_MS = 10_000;
/** An echo is overdue when it takes this much longer than the slowest recent one. */
const DOUBT_MS = 20;
/** The detection time grows by this many times the worst recent delay. */
const DELAY_FACTOR = 3;
const DELAY_HALF_LIFE_MS = 3000;
/** A link is not given up before this many PINGs in a row are lost, or more if it loses some anyway. */
const MIN_LOST = 8;
/** Beyond this many, more PINGs in a hurry would prove nothing, and only add to a slow switch's work. */
const ENOUGH_LOST = 40;
/** A PING that is still out after this long counts towards `loss`. It grows with the delay, as the detection time does. */
const LOST_AFTER_MS = 1500;
const LOSS_WINDOW = 50;
const DELAY_WINDOW = 3;

/** How many PINGs in a row a link that loses this share must lose, to mean as much as `count` do on a clean one. */
export const allowingForLoss = (count: number, loss: number): number => count * (1 + 20 * loss);

const allowingForDelay = (ms: number, delayMs: number): number =>
  Math.min(MAX_DETECTION_MS, ms + DELAY_FACTOR * delayMs);

/** Deletes the probes that were sent up to a time, and returns how many they were. */
export function forgetUpTo(untilMs: number, pings: Map<number, number>): number {
  const before = pings.size;
  for (const [sequence, sentMs] of pings) {
    if (sentMs > untilMs) break;
    pings.delete(sequence);
  }
  return before - pings.size;
}

/** The maximum of some delays, which decays with time. */
export interface DecayingMax {
  note(delayMs: number, nowMs: number): void;
  at(nowMs: number): number;
}

export function createDecayingMax(): DecayingMax {
  let [maxMs, seenAtMs] = [0, 0];
  const at = (nowMs: number): number => maxMs * 0.5 ** ((nowMs - seenAtMs) / DELAY_HALF_LIFE_MS);
  return {
    at,
    note(delayMs, nowMs) {
      [maxMs, seenAtMs] = [Math.max(delayMs, at(nowMs)), nowMs];
    },
  };
}

/** The PINGs that have been sent since the last echo. */
export interface Silence {
  readonly sinceMs: number;
  readonly pings: number;
}

export interface LinkWatch {
  isUp(): boolean;
  silence(): Silence | undefined;
  /** The least of the last few round trips. It follows the link's length and queue, and not a stall of either end. */
  delayMs(): number;
  /** The share of recent PINGs that were not echoed. */
  loss(): number;
  /** From when an echo is overdue, so that more PINGs should follow quickly. Infinity if none is awaited. */
  doubtAtMs(): number;
  /** Whether more lost PINGs would add to the doubt. Otherwise only time does. */
  wantsPings(): boolean;
  /** Only routine PINGs count towards `loss`. The others are sent just when the link is at its worst. */
  sent(sequence: number, nowMs: number, isRoutine: boolean): void;
  echoed(sequence: number, nowMs: number): void;
  /** Starts a hold-down: up to `untilMs`, the link needs no PINGs and its silence does not count. */
  holdDown(untilMs: number): void;
  endHoldDown(nowMs: number): void;
  isHeldDown(nowMs: number): boolean;
  /**
   * Takes the link for down if it has been silent too long by `provenMs`: a time at which the agent
   * and its own switch are known to have been passing packets. `localDelayMs` is their worst recent delay.
   */
  judge(provenMs: number, localDelayMs: number, seemsDead?: boolean): void;
}

export function watchLink(isUp: boolean): LinkWatch {
  const roundTrip = createDecayingMax();
  /** When each unanswered PING was sent, oldest first. They are kept for long, as a flooded switch queues them for seconds. */
  const out = new Map<number, number>();
  /** Those of them that are routine, and have yet to count towards `loss`. */
  const uncounted = new Map<number, number>();
  let results: boolean[] = [];
  const delays: number[] = [];
  /** `needed` is how many PINGs must be lost, given the loss before the silence began. */
  let silence: { sinceMs: number; pings: number; needed: number } | undefined;
  let holdDownUntilMs = 0;

  const loss = (): number => results.filter((wasEchoed) => !wasEchoed).length / Math.max(1, results.length);
  const record = (wasEchoed: boolean): void => {
    if (results.push(wasEchoed) > LOSS_WINDOW) results.shift();
  };

  return {
    isUp: () => isUp,
    silence: () => silence,
    delayMs: () => (delays.length > 0 ? Math.min(...delays) : 0),
    loss,
    doubtAtMs() {
      if (!isUp || !silence) return Number.POSITIVE_INFINITY;
      return Math.max(silence.sinceMs, holdDownUntilMs) + DOUBT_MS + roundTrip.at(silence.sinceMs);
    },
    wantsPings: () => silence === undefined || silence.pings < Math.max(ENOUGH_LOST, silence.needed),
    sent(sequence, nowMs, isRoutine) {
      const lostBeforeMs = nowMs - allowingForDelay(LOST_AFTER_MS, roundTrip.at(nowMs));
      for (let lost = forgetUpTo(lostBeforeMs, uncounted); lost > 0; lost--) record(false);
      forgetUpTo(nowMs - MAX_DETECTION_MS, out);
      out.set(sequence, nowMs);
      if (isRoutine) uncounted.set(sequence, nowMs);
      silence ??= { sinceMs: nowMs, pings: 0, needed: allowingForLoss(MIN_LOST, loss()) };
      silence.pings++;
    },
    echoed(sequence, nowMs) {
      const sentMs = out.get(sequence) ?? nowMs - LOST_AFTER_MS;
      out.delete(sequence);
      if (sentMs >= holdDownUntilMs) roundTrip.note(nowMs - sentMs, nowMs);
      if (delays.push(nowMs - sentMs) > DELAY_WINDOW) delays.shift();
      if (!isUp) {
        // What a cut cost says nothing about the mended link.
        for (const old of uncounted.keys()) if (old < sequence) uncounted.delete(old);
        results = [];
      }
      if (uncounted.delete(sequence)) record(true);
      [isUp, silence] = [true, undefined];
    },
    holdDown(untilMs) {
      holdDownUntilMs = Math.max(holdDownUntilMs, untilMs);
    },
    endHoldDown(nowMs) {
      holdDownUntilMs = Math.min(holdDownUntilMs, nowMs);
    },
    isHeldDown: (nowMs) => nowMs < holdDownUntilMs,
    judge(provenMs, localDelayMs, seemsDead = false) {
      if (!isUp || !silence) return;
      // A silence is no sign that the delay has passed.
      const detectionMs = allowingForDelay(
        seemsDead ? DEATH_DETECTION_MS : DETECTION_MS,
        Math.max(localDelayMs, roundTrip.at(silence.sinceMs)),
      );
      const isLongEnough = provenMs - Math.max(silence.sinceMs, holdDownUntilMs) >= detectionMs;
      if (isLongEnough && silence.pings >= silence.needed) isUp = false;
    },
  };
}
