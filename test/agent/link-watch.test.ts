import { expect, test } from "vitest";
import { type LinkWatch, watchLink } from "../../agent/probes/link-watch.ts";

const PING_MS = 150;

/**
 * Plays the prober's part on a clock of its own, and returns when the link was first taken for down.
 * `delayAt` gives the round trip of a PING, or undefined if it is lost.
 */
function downAt(
  delayAt: (nowMs: number) => number | undefined,
  each = (_watch: LinkWatch, _nowMs: number) => {},
  localDelayMs = 1,
) {
  const watch = watchLink(true);
  const echoes = new Map<number, number[]>();
  let [sequence, hurryAtMs] = [0, 0];
  for (let nowMs = 0; nowMs < 30_000; nowMs++) {
    each(watch, nowMs);
    for (const echo of echoes.get(nowMs) ?? []) watch.echoed(echo, nowMs);
    const isInDoubt = watch.doubtAtMs() <= nowMs && nowMs >= hurryAtMs;
    for (let pings = isInDoubt && watch.wantsPings() ? 2 : Number(nowMs % PING_MS === 0); pings > 0; pings--) {
      watch.sent(++sequence, nowMs, nowMs % PING_MS === 0 && pings === 1);
      const dueMs = nowMs + Math.ceil(delayAt(nowMs) ?? Number.POSITIVE_INFINITY);
      echoes.set(dueMs, [...(echoes.get(dueMs) ?? []), sequence]);
    }
    if (isInDoubt) watch.judge(nowMs, localDelayMs);
    if (!watch.isUp()) return nowMs;
    if (isInDoubt) hurryAtMs = nowMs + 15;
  }
  return undefined;
}

function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state * 48271) % 0x7fffffff;
    return state / 0x7fffffff;
  };
}

test("a cut is noticed within 310 ms, wherever it falls between two PINGs", () => {
  for (const cutMs of [4950, 4951, 5025, 5099]) {
    expect(downAt((nowMs) => (nowMs < cutMs ? 1 : undefined)) - cutMs).toBeLessThan(310);
  }
});

test("a link that fills up, so that it delays PINGs by 600 ms and loses a third, stays up", () => {
  for (let seed = 1; seed <= 20; seed++) {
    const random = seeded(seed);
    const saturated = (nowMs: number) => (random() < 1 / 3 ? undefined : Math.min(600, 1 + (nowMs - 5000) / 2));
    expect(downAt((nowMs) => (nowMs < 5000 ? 1 : saturated(nowMs)))).toBeUndefined();
  }
});

test("a flooded switch that queues PINGs for 3 s, and now and then answers none for 4 s, stays up", () => {
  const flooded = (nowMs: number) => {
    const dueMs = nowMs + Math.min(3000, 1 + Math.max(0, nowMs - 2000) / 2);
    return (dueMs > 15_000 && dueMs < 19_000 ? 19_000 : dueMs) - nowMs;
  };
  expect(downAt(flooded)).toBeUndefined();
});

test("a saturated link that is then cut still goes down", () => {
  const random = seeded(1);
  expect(
    downAt((nowMs) => (nowMs > 10_000 || random() < 0.2 ? undefined : Math.min(300, 1 + nowMs / 4))),
  ).toBeGreaterThan(10_000);
});

test("a stall is not taken for a cut while the neighbour says that it is pushing, or while this host is slow too", () => {
  const stalled = (nowMs: number) => (nowMs > 5000 && nowMs < 5600 ? 5601 - nowMs : 1);
  expect(downAt(stalled)).toBeDefined();
  expect(downAt(stalled, (watch, nowMs) => nowMs === 4990 && watch.holdDown(9990))).toBeUndefined();
  expect(downAt(stalled, undefined, 200)).toBeUndefined();
});

test("loss is the share of recent PINGs that never came back", () => {
  let loss = 0;
  downAt(
    (nowMs) => (Math.floor(nowMs / PING_MS) % 5 === 0 ? undefined : 1),
    (watch) => {
      loss = watch.loss();
    },
  );
  expect(loss).toBeCloseTo(0.2, 1);
});

test("a neighbour that seems dead is given up sooner than a link that only loses PINGs", () => {
  const isUpAfter100Ms = (seemsDead) => {
    const watch = watchLink(true);
    for (let sequence = 1; sequence <= 10; sequence++) watch.sent(sequence, 10 * sequence, false);
    watch.judge(110, 1, seemsDead);
    return watch.isUp();
  };
  expect([isUpAfter100Ms(true), isUpAfter100Ms(false)]).toEqual([false, true]);
});
