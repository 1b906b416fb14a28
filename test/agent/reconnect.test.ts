import { expect, onTestFinished, test, vi } from "vitest";
import { backOff } from "../../agent/waits.ts";
import { isReady, prepareRig } from "./rig.ts";

vi.mock("../../agent/waits.ts", { spy: true });

test("an outage of the controller does not slow the agent's return after the next one", async () => {
  const { controller, startAgent } = await prepareRig("embedded");
  const waits = vi.mocked(backOff).mock;
  await controller.pause();
  await startAgent();
  await expect.poll(() => waits.calls.length).toBeGreaterThan(3);
  await controller.resume();
  await controller.until(isReady);

  const now = performance.now.bind(performance);
  const minuteLater = vi.spyOn(performance, "now").mockImplementation(() => now() + 60_000);
  onTestFinished(() => minuteLater.mockRestore());
  const before = waits.calls.length;
  await controller.pause();
  await expect.poll(() => waits.calls.length).toBeGreaterThan(before);
  const [failures] = waits.calls[before];
  expect(failures).toBe(0);
});
