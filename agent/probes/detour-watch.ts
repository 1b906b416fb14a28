import { allowingForLoss, forgetUpTo, type LinkWatch } from "./link-watch.ts";

/*
 * Decides whether one link's packets should take its detour. It has no clock and does no I/O.
 *
 * An overdue echo may mean a cut, or only that this agent or either switch has stalled. So CHECKs are then sent through
 * the detour, which the far switch turns around as it does PINGs. While those come back and PINGs do not, the fault is
 * the link's. That is why this can be ten times as quick as calling a Link Down.
 */

/** An echo is overdue when it takes this much longer than the link's usual round trip. */
const OVERDUE_MS = 3;
/** For how long CHECKs must come back while PINGs do not, and how many PINGs must be lost on a link that loses none. */
const [PROOF_MS, MIN_LOST] = [6, 3];
/** The waits between CHECKs: while a cut is being proved, while the detour is or may be needed, and at other times. */
const [HURRIED_MS, ALERT_MS, ROUTINE_MS] = [3, 25, 1000];
/** A silence, or a new detour's first CHECKs, get the quicker pace for this long. */
const [HURRY_FOR_MS, NEW_FOR_MS] = [100, 500];
/** A link is trusted again once it has echoed for this long with no proof of a cut. */
const WAIT_TO_RESTORE_MS = 1000;
/** A detour that has not replied for so long is left for a link that echoes, and then is reported as not working. */
const [SUSPECT_MS, BROKEN_MS] = [75, 2500];

export interface DetourWatch {
  /** Undefined until probes have shown which way works. The switch may be using either, after a restart of the agent. */
  isWanted(): boolean | undefined;
  /** Whether this end has itself found the link cut, and has had no echo since. */
  isCut(): boolean;
  /** Whether CHECKs come back. */
  works(): boolean;
  /** Whether a detour that has worked has just left several CHECKs unanswered. */
  hasFallenSilent(): boolean;
  checkAtMs(): number;
  /** Notes that a CHECK has been sent. During a silence, a PING must go just before it. */
  checked(sequence: number, nowMs: number): void;
  /** `graceMs` is how much longer than usual a cut must be proved. */
  replied(sequence: number, nowMs: number, graceMs: number): void;
  /** Notes that the link itself has echoed a PING. */
  echoed(nowMs: number): void;
  /** Wants the detour with no proof: the link has lost its carrier, or the far end has found it cut. */
  take(cause: "carrier" | "far end"): void;
}

export function watchDetour(link: Pick<LinkWatch, "silence" | "delayMs" | "loss">, laidAtMs: number): DetourWatch {
  /** When each unanswered CHECK was sent, oldest first. */
  const out = new Map<number, number>();
  let checkedAtMs = Number.NEGATIVE_INFINITY;
  let unansweredSinceMs: number | undefined;
  let hasReplied = false;
  let lastGraceMs = 0;
  let isWanted: boolean | undefined;
  let isCut = false;
  /** When a CHECK first came back during the link's present silence. */
  let provedSinceMs: number | undefined;
  let echoingSinceMs: number | undefined;

  const unansweredMs = (): number => checkedAtMs - (unansweredSinceMs ?? checkedAtMs);

  function take(cause: "proof" | "carrier" | "far end"): void {
    [isWanted, echoingSinceMs] = [true, undefined];
    isCut ||= cause !== "far end";
  }

  return {
    isWanted: () => isWanted,
    isCut: () => isCut,
    works: () => hasReplied && unansweredMs() < BROKEN_MS,
    hasFallenSilent: () => hasReplied && unansweredMs() >= ALERT_MS && unansweredMs() < BROKEN_MS,
    checkAtMs() {
      const isNew = !hasReplied && checkedAtMs < laidAtMs + NEW_FOR_MS;
      // More than one CHECK in a round trip would only add to whatever makes that long.
      const after = (waitMs: number): number => checkedAtMs + Math.max(waitMs, link.delayMs());
      const routineAtMs = after(isWanted || isNew ? ALERT_MS : ROUTINE_MS);
      const silence = link.silence();
      if (!silence || isWanted) return routineAtMs;
      const overdueAtMs = silence.sinceMs + link.delayMs() + OVERDUE_MS + lastGraceMs;
      // A switch that has yet to answer the last CHECK is slow or dead, and is not hurried.
      const isHurried = unansweredSinceMs === undefined && checkedAtMs < overdueAtMs + HURRY_FOR_MS;
      const waitMs = isHurried ? HURRIED_MS : ALERT_MS;
      return Math.min(routineAtMs, Math.max(overdueAtMs, after(waitMs)));
    },
    checked(sequence, nowMs) {
      forgetUpTo(nowMs - BROKEN_MS, out);
      out.set(sequence, nowMs);
      checkedAtMs = nowMs;
      unansweredSinceMs ??= nowMs;
    },
    replied(sequence, nowMs, graceMs) {
      const [sentMs, silence] = [out.get(sequence), link.silence()];
      if (sentMs === undefined) return;
      out.delete(sequence);
      [hasReplied, unansweredSinceMs, lastGraceMs] = [true, undefined, graceMs];
      if (!silence || sentMs < silence.sinceMs) return;
      provedSinceMs ??= nowMs;
      const isLongEnough = sentMs - provedSinceMs >= PROOF_MS + link.delayMs() + graceMs;
      if (isLongEnough && silence.pings >= allowingForLoss(MIN_LOST, link.loss())) take("proof");
    },
    echoed(nowMs) {
      [provedSinceMs, isCut] = [undefined, false];
      echoingSinceMs ??= nowMs;
      if (!isWanted || nowMs - echoingSinceMs >= WAIT_TO_RESTORE_MS || unansweredMs() >= SUSPECT_MS) isWanted = false;
    },
    take,
  };
}
