import { pino } from "pino";
import { expect, test } from "vitest";
import { createCounterReader } from "../../agent/monitoring/scrape.ts";
import { counterMetrics, readCounters } from "../../controller/server/monitoring/scrape.ts";
import { Rig } from "../controller/workloads/rig.ts";

const never = () => new Promise(() => {});

test("at the deadline the controller keeps what has come, and waits no longer for a silent agent", async () => {
  const { fleet } = new Rig({ quick: 1, silent: 1 });
  const ask = { quick: async () => ({ rules: [], losses: [] }), silent: never };
  const deadline = new AbortController();
  const reading = readCounters({ fleet, dispatch: { sessionOf: (name) => ({ ask: ask[name] }) } }, deadline.signal);
  setImmediate(() => deadline.abort());
  expect(await reading).toMatchObject([
    { target: "quick", isWhole: true },
    { target: "silent", isWhole: false },
  ]);
});

test("an agent's scrapes end at their deadlines, and leave a stalled switch with only one read", async () => {
  let reads = 0;
  const read = createCounterReader({
    settings: { log: pino({ enabled: false }) },
    folder: { state: {} },
    status: { current: () => ({ residents: [] }) },
    reconciler: { answer: () => ++reads && never() },
  });
  for (let scrape = 0; scrape < 3; scrape++)
    expect(await read(AbortSignal.timeout(1))).toMatchObject({ isWhole: false });
  expect(reads).toBe(1);
});

test("an NF with many entries gets series for 500, and the rest are counted", async () => {
  const entries = Array.from({ length: 520 }, (_, at) => ({
    table: "t",
    match: { id: `${at}` },
    packets: 1,
    bytes: 9,
  }));
  const functions = new Map([[{ metadata: { namespace: "default", name: "big" } }, { entries, counters: [] }]]);
  const text = await counterMetrics(new Rig().fleet, [
    { target: "s1", residents: new Map(), functions, isWhole: true },
  ]).metrics();
  expect(text.match(/^p4fleet_nf_entry_packets_total/gm)).toHaveLength(500);
  expect(text).toContain('p4fleet_nf_omitted_counters{namespace="default",nf="big",target="s1"} 20');
});
