import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import type { DataFolder } from "../../agent/data-folder.ts";
import type { Settings } from "../../agent/options.ts";
import type { Session } from "../../agent/p4runtime/session.ts";
import { decodeDetourProbe, decodeProbe, encodeDetourProbe, encodeProbe } from "../../agent/probes/frame.ts";
import { createProber } from "../../agent/probes/prober.ts";
import { createStatus } from "../../agent/status.ts";

vi.mock("../../agent/host-usage.ts", () => ({ hostUsage: () => ({ cpu: 0 }) }));

const CPU_PORT = 510;

/** A prober on a fake clock, with links on ports 1 and 2 that echo in 1 ms. A path leaves by port 2. */
function startProber(detours = undefined) {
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
  /** Whether each SELECT chose the detour. */
  const selected: boolean[] = [];
  const network = { stalledUntilMs: 0, delayMs: 1, loses: () => false, sent: 0 };
  function sendPacket(packet: Uint8Array): void {
    const [probe, check] = [decodeProbe(packet), decodeDetourProbe(packet)];
    const answer = (reply) =>
      setTimeout(
        () => prober.receive(reply),
        Math.max(0, network.stalledUntilMs - performance.now()) + network.delayMs,
      );
    network.sent++;
    if (check?.kind === "check") answer(encodeDetourProbe({ ...check, kind: "reply" }));
    if (probe?.kind === "select") {
      selected.push(Buffer.from(packet).readUIntBE(6, 6) !== 0);
      answer(packet);
    }
    if (probe?.kind !== "ping" && probe?.kind !== "pong") return;
    pinged.push(probe.port);
    if (!cut.has(probe.port) && !(probe.port === 2 && network.loses())) answer(encodeProbe({ ...probe, kind: "pong" }));
  }
  prober.run({ sendPacket } as Session, { endpointPorts: [], linksInUse: [2], watchedPorts: [], detours });
  return { prober, cut, selected, network, pingsOn: (port: number) => pinged.filter((each) => each === port).length };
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

const DETOURS = [{ id: 9, link: 2, port: 1 }];

test.each([0, 10, 20, 30])(
  "a detour is taken within 55 ms of a cut, even in a push, and left 1 s after it (%d)",
  async (phaseMs) => {
    const { prober, cut, selected } = startProber(DETOURS);
    vi.advanceTimersByTime(3001 + phaseMs);
    await prober.pushing(async () => {
      cut.add(2);
      vi.advanceTimersByTime(55);
      expect(selected.at(-1)).toBe(true);
    });
    cut.clear();
    vi.advanceTimersByTime(950);
    expect(prober.ports()[1]).toMatchObject({ up: true, detour: 9, detoured: true });
    vi.advanceTimersByTime(150);
    expect([selected.at(-1), prober.ports()[1].detoured]).toEqual([false, false]);
  },
);

test("loss of carrier takes the detour with no wait", () => {
  const { prober, selected } = startProber(DETOURS);
  vi.advanceTimersByTime(3000);
  prober.noteNoCarrier(2);
  expect(selected.at(-1)).toBe(true);
});

test("no detour is taken for a switch that stalls, or a link that loses every other PING", () => {
  const { selected, network } = startProber(DETOURS);
  for (const stallMs of [10, 50, 200, 1000]) {
    vi.advanceTimersByTime(3000);
    network.stalledUntilMs = performance.now() + stallMs;
  }
  let pings = 0;
  network.loses = () => pings++ % 2 === 0;
  vi.advanceTimersByTime(10_000);
  expect(selected).not.toContain(true);
});

test("a switch that is slow to answer is sent no more probes than a quick one", () => {
  const [quick, slow] = [1, 400].map((delayMs) => {
    const { prober, network } = startProber(DETOURS);
    network.delayMs = delayMs;
    vi.advanceTimersByTime(5000);
    network.sent = 0;
    vi.advanceTimersByTime(5000);
    prober.halt();
    return network.sent;
  });
  expect(slow).toBeLessThanOrEqual(quick);
});
