import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import type { DataFolder } from "../../agent/data-folder.ts";
import type { Settings } from "../../agent/options.ts";
import type { Session } from "../../agent/p4runtime/session.ts";
import { decodeProbe, encodeProbe } from "../../agent/probes/frame.ts";
import { createProber } from "../../agent/probes/prober.ts";
import { createStatus } from "../../agent/status.ts";

test("a link that carries a path is pinged twice as often as one that does not", () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const log = pino({ level: "silent" });
  const neighbours = [1, 2].map((port) => ({ port, heard: "", up: true }));
  const prober = createProber(
    { mode: "shared", ports: [1, 2], cpuPort: 510, log } as unknown as Settings,
    { state: { secret: "secret", neighbours } } as unknown as DataFolder,
    createStatus(log),
  );
  const pinged: number[] = [];
  function sendPacket(packet: Uint8Array): void {
    const probe = decodeProbe(packet);
    if (probe?.kind !== "ping") return;
    pinged.push(probe.port);
    setTimeout(() => prober.receive(encodeProbe({ ...probe, kind: "pong" })), 1);
  }

  prober.run({ sendPacket } as Session, [], [2]);
  vi.advanceTimersByTime(1499);
  prober.halt();

  expect([1, 2].map((port) => pinged.filter((each) => each === port).length)).toEqual([10, 20]);
});
