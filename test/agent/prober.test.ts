import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import type { DataFolder } from "../../agent/data-folder.ts";
import type { Settings } from "../../agent/options.ts";
import type { Session } from "../../agent/p4runtime/session.ts";
import { decodeProbe, encodeProbe } from "../../agent/probes/frame.ts";
import { createProber } from "../../agent/probes/prober.ts";
import { createStatus } from "../../agent/status.ts";

vi.mock("../../agent/host-usage.ts", () => ({ hostUsage: () => ({ cpu: 0 }) }));

const CPU_PORT = 510;

/** A prober on a fake clock, with links on ports 1 and 2 that echo in 1 ms. A path leaves by port 2. */
function startProber() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const log = pino({ level: "silent" });
  const neighbours = [1, 2].map((port) => ({ port, heard: "", up: true }));
  const prober = createProber(
    { ports: [1, 2, 3], cpuPort: CPU_PORT, log } as unknown as Settings,
    { state: { secret: "secret", neighbours }, save: async () => {} } as unknown as DataFolder,
    createStatus(log),
  );
  onTestFinished(() => {
    prober.halt();
    vi.useRealTimers();
  });
  const pinged: number[] = [];
  const cut = new Set<number>();
  function sendPacket(packet: Uint8Array): void {
    const probe = decodeProbe(packet);
    if (!probe || probe.kind === "hello") return;
    pinged.push(probe.port);
    if (!cut.has(probe.port)) setTimeout(() => prober.receive(encodeProbe({ ...probe, kind: "pong" })), 1);
  }
  prober.run({ sendPacket } as Session, { endpointPorts: [], linksInUse: [2], watchedPorts: [], detours: undefined });
  return { prober, cut, pingsOn: (port: number) => pinged.filter((each) => each === port).length };
}

test("a link that carries a path is pinged twice as often as one that does not", () => {
  const { pingsOn } = startProber();
  vi.advanceTimersByTime(1490);
  expect([1, 2].map(pingsOn)).toEqual([10, 20]);
});

test("once every echo is in, the prober sleeps until the next PING", () => {
  startProber();
  vi.advanceTimersByTime(3000 + 1);
  vi.advanceTimersToNextTimer();
  expect(performance.now()).toBe(3075);
});

test("a cut shows within 230 ms on a link in use, while another link echoes", () => {
  const { prober, cut } = startProber();
  vi.advanceTimersByTime(3000 + 1);
  cut.add(2);
  vi.advanceTimersByTime(230);
  expect(prober.ports().map(({ up }) => up)).toEqual([true, false]);
});

test("a new neighbour does not put off the PINGs of other links", () => {
  const { prober, pingsOn } = startProber();
  vi.advanceTimersByTime(3000 + 70);
  const before = pingsOn(2);
  prober.receive(encodeProbe({ kind: "hello", port: 3, token: "ab".repeat(16), number: 0 }));
  vi.advanceTimersByTime(5);
  expect(pingsOn(2)).toBe(before + 1);
});
