import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { digestOf, packProgram } from "../../p4/program.ts";
import { testProgram as compiledProgram } from "../agent/assignments.ts";
import { frame } from "./frames.ts";

/** One of test/programs, packed for an Apply, with the `p4File` that names it. */
export function testProgram(name) {
  const packed = packProgram(compiledProgram(name));
  return { packed, p4File: `${name}@${digestOf(packed)}` };
}

/** Where test/programs/include/stamping.p4 writes, and where the sender puts its own count of the flow's packets. */
const [STAMP_AT, SENT_AT] = [54, 80];

export function stampable(flow, count) {
  const made = frame({ srcPort: flow });
  made.writeUInt32BE(count, SENT_AT);
  return made;
}

export const stampOf = (stamped) => ({
  flow: stamped.readUInt16BE(34),
  sent: stamped.readUInt32BE(SENT_AT),
  inCount: stamped.readUInt32BE(STAMP_AT),
  outCount: stamped.readUInt32BE(STAMP_AT + 4),
  inUs: stamped.readUIntBE(STAMP_AT + 8, 6),
  outUs: stamped.readUIntBE(STAMP_AT + 14, 6),
  version: stamped[STAMP_AT + 20],
});

/** More than a move holds at this rate, and few enough that a slow machine loses none to congestion when they are let go. */
const MAX_IN_FLIGHT = 56;
const MAX_FRAMES = 200_000;
const FLOWS = 97;

/**
 * Sends 500 frames a second through a stamping NF while `work` runs. It fails unless each flow's frames come out at `to`
 * stamped 1, 2, 3... in the order in which they were sent, by a clock that never goes back. Returns the stamps.
 */
export async function expectExactStamps(fleet, from, to, work) {
  const stamps = [];
  let [sent, seen, isOver] = [0, fleet.frames.length, false];
  const collect = () => {
    for (const each of fleet.frames.slice(seen))
      if (each.port === to && each.frame[12] === 0x08) stamps.push(stampOf(each.frame));
    seen = fleet.frames.length;
    return stamps.length;
  };
  const sending = (async () => {
    for (let dueMs = performance.now(); !isOver && sent < MAX_FRAMES; await sleep(1)) {
      for (dueMs = Math.max(dueMs, performance.now() - 20); dueMs <= performance.now(); dueMs += 2) {
        if (sent - collect() < MAX_IN_FLIGHT)
          fleet.send(from, stampable(1 + 41 * (sent % FLOWS), 1 + Math.floor(sent++ / FLOWS)));
      }
    }
  })();
  try {
    await expect.poll(collect).toBeGreaterThan(FLOWS);
    await work();
    const before = sent;
    await expect.poll(collect).toBeGreaterThan(before + FLOWS);
  } finally {
    isOver = true;
    await sending;
  }
  await expect.poll(collect).toBe(sent);

  const last = new Map();
  const wrong = stamps.filter((stamp) => {
    const { sent: count = 0, inUs = 0, outUs = 0 } = last.get(stamp.flow) ?? {};
    last.set(stamp.flow, stamp);
    const isNext = [stamp.sent, stamp.inCount, stamp.outCount].every((each) => each === count + 1);
    return !isNext || stamp.inUs < inUs || stamp.outUs < outUs;
  });
  expect(wrong.slice(0, 5)).toEqual([]);
  return stamps;
}
