// Measures one P4Runtime client on a bare BMv2, and through `port-forward` to an NF on a Shared and on a Dedicated one.
// The controller, the agent and the forwarder are processes of their own, on loopback. It needs `npm run build`.
//
//   npx tsx bench/port-forward.ts [ROUNDS]
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { packagePath } from "../base/package-path.ts";
import { startLocalSwitch } from "../bmv2/lab/local-switch.ts";
import { connect as connectToFleet } from "../client/rpc.ts";
import { waitUntilInEffect } from "../client/waiting.ts";
import { Update_Type as Change } from "../proto/gen/p4/v1/p4runtime_pb.ts";
import { connect, testProgram } from "../test/bmv2/switch/rig.ts";
import { prefixEntry } from "../test/port-forward/entities.ts";
import { endpoint, nf, rule } from "../test/support/manifests.ts";
import { testProgram as packedProgram } from "../test/support/stamps.ts";
import { markdownTable } from "./outage/markdown.ts";

const ROUNDS = Number(process.argv[2] ?? 5);
const [ENTRIES, BATCH, IN_FLIGHT] = [20_000, 500, 2];
const [OFFERED_PER_S, OFFERED_MS] = [4000, 2000];
const ROUND_TRIPS = 500;

const [MATCHING, STATEFUL] = [testProgram("matching"), testProgram("stateful")];
const batches = Array.from({ length: ENTRIES / BATCH }, (_, batch) =>
  Array.from({ length: BATCH }, (_, at) => prefixEntry(MATCHING, batch * BATCH + at)),
);
/** stateful.p4 sends this to the CPU, and a packet-out with this metadata to port 1. */
const TO_CPU = Buffer.concat([Buffer.of(0x60)], 100);
const TO_PORT_1 = [{ metadataId: 1, value: Buffer.of(1) }];

const folder = mkdtempSync(join(tmpdir(), "p4fleet-bench-"));
const children: ChildProcess[] = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

/** Starts the command, and resolves with the first of its output that matches. */
function start(args: string[], ready: RegExp): Promise<string> {
  const child = spawn(process.execPath, [packagePath("dist/cli/main.js"), ...args]);
  children.push(child);
  return new Promise((resolve, reject) => {
    let output = "";
    const heard = (chunk: Buffer): void => {
      output = `${output}${chunk}`.slice(-4000);
      const [found] = ready.exec(output) ?? [];
      if (found) resolve(found);
    };
    child.stdout.on("data", heard);
    child.stderr.on("data", heard);
    child.once("exit", () => reject(new Error(`p4fleet ${args[0]} ended: ${output}`)));
  });
}

/** Puts an NF on the switch, and gives the address of its forwarder. */
async function forwardTo(address: string, mode: "shared" | "dedicated"): Promise<string> {
  const data = (name: string): string => join(folder, mode, name);
  await start(["controller", "--data", data("controller"), "--listen", "127.0.0.1:0"], /is listening/);
  const agent = ["agent", "--name", "s1", "--switch", address, "--device-id", "0", "--mode", mode];
  await start([...agent, "--data", data("agent"), "--config", data("controller/agent.json")], /following/);
  const config = data("controller/admin.json");
  const [client, { p4File, packed }] = [connectToFleet({ config }), packedProgram("stateful")];
  const manifests = [
    ...[endpoint("h1", "s1:1"), endpoint("h2", "s1:2")],
    nf("subject", { p4File, ports: { out: 1, in: 2 }, cpuPort: 510 }),
    ...[rule("in", "h2", "subject:in"), rule("out", "subject:out", "h1")],
  ];
  const { results } = await client.apply({
    resources: manifests.map((each) => JSON.stringify(each)),
    programs: [packed],
  });
  await waitUntilInEffect(
    client,
    results.map(({ reference }) => reference),
    60_000,
  );
  return start(["port-forward", "subject", "0", "--config", config], /127\.0\.0\.1:\d+/);
}

async function startCase(name: string, mode?: "shared" | "dedicated") {
  const on = { frame() {}, packetIn(_payload: Uint8Array) {} };
  const device = await startLocalSwitch("bmv2", {
    onTransmit: (port, frame) => port === 1 && frame[0] === 0x60 && on.frame(),
  });
  const client = connect(mode ? await forwardTo(device.address, mode) : device.address);
  const stream = client.openStream();
  await stream.next();
  stream.call.removeAllListeners("data").on("data", ({ update }) => on.packetIn(update.value.payload));
  const expectOk = (outcome: unknown): void => {
    if (outcome !== "OK") throw new Error(`${name}: ${String(outcome).slice(0, 200)}`);
  };

  async function writesPerSecond(): Promise<number> {
    expectOk(await client.push(MATCHING));
    const startMs = performance.now();
    await pMap(batches, async (batch) => expectOk(await client.write(Change.INSERT, batch)), {
      concurrency: IN_FLIGHT,
    });
    return (1000 * ENTRIES) / (performance.now() - startMs);
  }

  /** From a frame's arrival at the switch, through the client, to its leaving. */
  async function roundTripsMs(): Promise<number[]> {
    on.packetIn = (payload) => stream.send("packet", { payload, metadata: TO_PORT_1 });
    const times: number[] = [];
    while (times.length < ROUND_TRIPS) {
      const [startMs, back] = [performance.now(), new EventTarget()];
      on.frame = () => back.dispatchEvent(new Event("frame"));
      device.inject(2, TO_CPU);
      await once(back, "frame", { signal: AbortSignal.timeout(10_000) });
      times.push(performance.now() - startMs);
    }
    return times;
  }

  async function packetInsPerSecond(): Promise<number> {
    const startMs = performance.now();
    let [sent, received, lastMs] = [0, 0, startMs];
    on.packetIn = () => {
      [received, lastMs] = [received + 1, performance.now()];
    };
    for (; performance.now() - startMs < OFFERED_MS; await sleep(1)) {
      for (; sent < ((performance.now() - startMs) * OFFERED_PER_S) / 1000; sent++) device.inject(2, TO_CPU);
    }
    while (received < sent && performance.now() - lastMs < 500) await sleep(10);
    return (1000 * received) / Math.max(OFFERED_MS, lastMs - startMs);
  }

  const figures = { writes: [] as number[], packetIns: [] as number[], trips: [] as number[] };
  return {
    name,
    figures,
    /** A round that is not kept warms the processes up. */
    async round(isKept: boolean): Promise<void> {
      const writes = await writesPerSecond();
      expectOk(await client.push(STATEFUL));
      const [trips, packetIns] = [await roundTripsMs(), await packetInsPerSecond()];
      if (!isKept) return;
      figures.writes.push(writes);
      figures.packetIns.push(packetIns);
      figures.trips.push(...trips);
    },
  };
}

const quantile = (all: number[], share = 0.5): number => all.toSorted((a, b) => a - b)[Math.floor(share * all.length)];

const cases = [
  await startCase("Direct"),
  await startCase("Shared", "shared"),
  await startCase("Dedicated", "dedicated"),
];
for (let round = 0; round <= ROUNDS; round++) for (const each of cases) await each.round(round > 0);

const direct = cases[0].figures;
const rows = cases.map(({ name, figures: { writes, packetIns, trips } }) => [
  name,
  quantile(writes),
  (quantile(writes) / quantile(direct.writes)).toFixed(2),
  quantile(packetIns),
  ...[quantile(trips), quantile(trips, 0.99), quantile(trips) - quantile(direct.trips)].map((ms) => ms.toFixed(2)),
]);
const packetIns = `Packet-ins/s, of ${OFFERED_PER_S.toLocaleString("en-US")} offered`;
console.log(
  markdownTable([["Way", "Entries/s", "Of direct", packetIns, "Round trip, ms", "p99, ms", "Added, ms"], ...rows]),
);
console.log(
  `\nsimple_switch_grpc, ${availableParallelism()} cores of ${cpus()[0]?.model}, load average ${loadavg()[0].toFixed(1)}`,
);
process.exit();
