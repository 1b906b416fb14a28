import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { frame } from "./frames.ts";

/** Fewer than a switch's queue holds, so that a slow machine cannot lose any to congestion. */
const MAX_IN_FLIGHT = 24;
const MAX_FRAMES = 50_000;

/** Sends frames of many flows while `work` runs, and fails unless each comes out at `to` exactly once. */
export async function expectNoLoss(fleet, from, to, work) {
  const sent = [];
  const start = fleet.frames.length;
  const arrived = () => fleet.frames.slice(start).filter((each) => each.port === to && each.frame[12] === 0x08);
  let isOver = false;
  const sending = (async () => {
    while (!isOver && sent.length < MAX_FRAMES) {
      if (sent.length - arrived().length < MAX_IN_FLIGHT) {
        sent.push(frame({ srcPort: 1024 + (sent.length % 997) }));
        fleet.send(from, Buffer.from(sent.at(-1)));
      }
      await sleep(2);
    }
  })();
  try {
    await expect.poll(() => arrived().length).toBeGreaterThan(0);
    await work();
  } finally {
    isOver = true;
    await sending;
  }
  await expect.poll(() => arrived().length).toBe(sent.length);
  expect(new Set(arrived().map((each) => each.frame.toString("hex")))).toEqual(
    new Set(sent.map((each) => each.toString("hex"))),
  );
}
