// Edits one entry of 100,000 through a controller and its agent, which share this process. Each time runs from the
// request until a packet through the switch shows the change.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { LocalFleet } from "../../cli/demo/local-fleet.ts";
import { connect } from "../../client/index.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { prefixEntry, prefixQuery, withLargeTable } from "../../test/support/large-table.ts";
import { config, endpoint, nf, rule } from "../../test/support/manifests.ts";

const [FEW, MANY] = [100, 100_000];
const [ROUNDS, APPLY_ROUNDS] = [21, 3];
const GOAL_MS = 100;
const WAIT_MS = 300_000;
/** What the table answers for an address that it has no entry for. */
const MISS = 0xdd;

interface Cost {
  readonly ms: number;
  /** Of the controller, the agent and the client together. */
  readonly cpuMs: number;
}

async function measure(count: number): Promise<Record<string, Cost[]>> {
  let onVerdict = (_verdict: number): void => {};
  const fleet = await LocalFleet.start({
    kind: "bmv2",
    // A check for drift reads every entry, and an edit that meets one waits for it.
    switches: { s1: { auditMs: 3_600_000, silenceMs: 60_000 } },
    cables: [],
    log: pino({ level: "silent" }),
    onFrame: (port, frame) => port === "s1:2" && frame[0] === 7 && onVerdict(frame[1]),
  });
  const { client } = fleet;
  const typed = connect({ config: join(fleet.folder, "controller", "admin.json") });
  const settle = (kind: string, name: string) =>
    waitUntilInEffect(client, [{ kind, name, namespace: "default" }], WAIT_MS);

  async function untilVerdict(address: number, verdict: number, request: () => Promise<unknown>): Promise<Cost> {
    const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
    const requested = request();
    // One question at a time, so that asking takes little from the work that is measured.
    const ask = (): void => fleet.send("s1:1", prefixQuery(address));
    const shown = new Promise<void>((resolve) => {
      onVerdict = (seen) =>
        void (seen === verdict ? resolve() : setTimeout(ask, 1 + (performance.now() - startMs) / 50));
    });
    ask();
    await Promise.race([shown, requested.then(() => shown)]);
    const [ms, { user, system }] = [performance.now() - startMs, process.cpuUsage(startCpu)];
    await requested;
    await settle("NetworkFunctionConfig", "routes");
    await sleep(20);
    return { ms, cpuMs: (user + system) / 1000 };
  }

  try {
    const { packed, p4File } = withLargeTable(2 * MANY);
    const resources = [
      endpoint("h1", "s1:1"),
      endpoint("h2", "s1:2"),
      config("routes", {}),
      nf("router", { p4File, configRef: "routes" }),
      rule("in", "h1", "router:in"),
      rule("out", "router:in", "h2"),
    ];
    await client.apply({ resources: resources.map((each) => JSON.stringify(each)), programs: [packed] });
    for (const name of ["in", "out"]) await settle("FlowRule", name);

    const entries = Array.from({ length: count }, (_, at) => prefixEntry(at));
    const applying = () => {
      const text = JSON.stringify(config("routes", { tables: { prefixes: { entries } } }));
      return () => client.apply({ resources: [text] });
    };
    const load = [await untilVerdict(count - 1, (count - 1) % 200, applying())];
    const [adds, deletes, applies]: Cost[][] = [[], [], []];
    for (let round = 0; round < ROUNDS; round++) {
      const [added, gone] = [count + round, Math.floor((count * round) / ROUNDS)];
      adds.push(await untilVerdict(added, 201, () => typed.addEntry("routes", "prefixes", prefixEntry(added, 201))));
      deletes.push(await untilVerdict(gone, MISS, () => typed.deleteEntry("routes", "prefixes", prefixEntry(gone))));
    }
    await untilVerdict(0, 0, applying());
    for (let round = 0; round < APPLY_ROUNDS; round++) {
      entries[count / 2] = prefixEntry(count / 2, 202 + round);
      applies.push(await untilVerdict(count / 2, 202 + round, applying()));
    }
    return { "apply, all new": load, "apply, one changed": applies, "entry add": adds, "entry delete": deletes };
  } finally {
    await fleet.stop();
  }
}

/** Returns whether the goal is met. */
export async function benchEdits(): Promise<boolean> {
  const [few, many] = [await measure(FEW), await measure(MANY)];
  const sorted = (costs: Cost[], key: keyof Cost): number[] => costs.map((each) => each[key]).sort((a, b) => a - b);
  const median = (costs: Cost[], key: keyof Cost): number => sorted(costs, key)[Math.floor(costs.length / 2)];
  const row = (name: string, cells: string[]): string =>
    name.padEnd(20) + cells.map((each) => each.padStart(9)).join("");
  const cellsOf = (costs: Cost[]): string[] =>
    [median(costs, "ms"), sorted(costs, "ms").at(-1), median(costs, "cpuMs")].map((ms) => ms.toFixed(0));
  console.log(`simple_switch_grpc, ms from request to packet, with ${FEW} entries and then with ${MANY}`);
  console.log(row("", ["median", "slowest", "CPU", "median", "slowest", "CPU"]));
  for (const name of Object.keys(many)) console.log(row(name, [...cellsOf(few[name]), ...cellsOf(many[name])]));
  return median(many["entry add"], "ms") < GOAL_MS;
}
