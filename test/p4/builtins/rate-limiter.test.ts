import { expect, test } from "vitest";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { startExample } from "./example.ts";
import { at, H1, H2, ping, pong, udp } from "./packets.ts";

const sized = (from, to, bytes) => udp(at(from, 5000), at(to, 5000), { data: Buffer.alloc(bytes - 42) });
const limit = (match, name, parameters) => ({ priority: 1, match, action: { name, parameters } });

onEverySwitch("rate-limiter", (kind) => {
  test("charges each frame to its entry's bucket, and with an empty config passes everything", async () => {
    const limiter = await startExample(kind, "rate-limiter");
    await limiter.expectPass("h1", ping(H1, H2, 1));
    await limiter.expectPass("h1", sized(H1, H2, 1514));
    await limiter.expectPass("h2", pong(H2, H1, 1));
    expect(await limiter.counters()).toEqual({ passed: { 0: 1, 1: 1, 2: 1 } });

    await limiter.configure({});
    for (let sent = 0; sent < 10; sent++) await limiter.expectPass("h1", ping(H1, H2, 1));
    expect(await limiter.counters()).toEqual({ passed: { 0: 1, 1: 1, 2: 1 } });
  });

  test("passes a burst to the byte, drops the rest but for ARP and discovery, and refills at its rate", async () => {
    const limiter = await startExample(kind, "rate-limiter");
    // A bucket with no rate never refills, so what passes does not depend on the clock.
    const atRate = (rate) =>
      limiter.configure({
        limits: {
          entries: [
            limit({ inPort: 1 }, "limit_bandwidth", { bucket: 7, kilobitsPerSecond: rate, burstBytes: 2100 }),
            limit({ inPort: 2 }, "limit_packets", { bucket: 255, packetsPerSecond: rate, burstPackets: 2 }),
          ],
        },
      });
    await atRate(0);
    await limiter.expectPass("h1", sized(H1, H2, 1000));
    await limiter.expectPass("h1", sized(H1, H2, 1000));
    await limiter.expectDrop("h1", "dropped", sized(H1, H2, 101));
    await limiter.expectPass("h1", sized(H1, H2, 100));
    await limiter.expectPass("h2", sized(H2, H1, 1514));
    await limiter.expectPass("h2", sized(H2, H1, 1514));
    await limiter.expectDrop("h2", "dropped", sized(H2, H1, 60));
    await limiter.expectDiscovery();
    expect(await limiter.counters()).toEqual({ passed: { 7: 3, 255: 2 }, dropped: { 7: 1, 255: 1 } });

    await atRate(100);
    for (const [from, frame, bucket, before] of [
      ["h1", sized(H1, H2, 1000), 7, 3],
      ["h2", sized(H2, H1, 1000), 255, 2],
    ]) {
      const passedAfterAnother = async () => {
        limiter.send(from, frame);
        return (await limiter.counters()).passed[bucket] - before;
      };
      await expect.poll(passedAfterAnother).toBeGreaterThan(3);
    }
  });
});
