import { expect, test } from "vitest";
import { createFleetClock } from "../../agent/fleet-clock.ts";

const MINUTE_MS = 60_000;
const minutes = (ms) => Math.round(ms / MINUTE_MS) + 0;

function host(skewMs) {
  const folder = { state: {}, save: async (change) => void Object.assign(folder.state, change) };
  const site = {
    folder,
    skewMs,
    steps: 0,
    start: () =>
      createFleetClock(
        folder,
        () => Date.now() + site.skewMs,
        () => site.steps++,
      ),
  };
  return site;
}
const tell = (clock, aheadMs = 0) => clock.observe(BigInt(Date.now() + aheadMs), performance.now());
const errorOf = (clock) => minutes(clock.now() - Date.now());

test.each([10, -10])("a clock that is %i minutes ahead is allowed for, also after a restart", (ahead) => {
  const site = host(ahead * MINUTE_MS);
  const clock = site.start();
  tell(clock);
  expect([errorOf(clock), minutes(clock.skewMs()), site.steps]).toEqual([0, ahead, 1]);
  expect(errorOf(site.start())).toBe(0);
});

test("a step of the host's clock moves nothing, and is measured with no controller", () => {
  const site = host(0);
  const clock = site.start();
  tell(clock);
  site.skewMs = 30 * MINUTE_MS;
  expect([errorOf(clock), minutes(clock.skewMs())]).toEqual([0, 30]);
});

test.skipIf(process.platform !== "linux")("a step while the agent is stopped moves nothing either", () => {
  const site = host(0);
  tell(site.start());
  site.skewMs = 30 * MINUTE_MS;
  expect(errorOf(site.start())).toBe(0);
});

test("after a reboot the last skew is allowed for, and a clock that was reset does not turn the time back", () => {
  const site = host(0);
  const clock = site.start();
  tell(clock);
  site.skewMs = 10 * MINUTE_MS;
  clock.remember();
  site.folder.state.clock.boot = "another";
  expect(errorOf(site.start())).toBe(0);
  site.skewMs = -Date.now();
  expect(errorOf(site.start())).toBe(0);
});

test("a step of the controller's clock is followed either way, and a slow answer is not taken for one", () => {
  const clock = host(0).start();
  for (const ahead of [0, 20, -20, 0]) {
    tell(clock, ahead * MINUTE_MS);
    expect(errorOf(clock)).toBe(ahead);
  }
  clock.observe(BigInt(Date.now() - 5 * MINUTE_MS), performance.now() - 6 * MINUTE_MS);
  expect(errorOf(clock)).toBe(0);
});

test("with a controller that tells no time, the host's clock is all there is", () => {
  const site = host(10 * MINUTE_MS);
  const clock = site.start();
  clock.observe(0n, performance.now());
  expect([errorOf(clock), clock.skewMs(), site.folder.state]).toEqual([10, 0, {}]);
});
