// The embedded switch's packet rate beside BMv2's. Each is a process on the same two veth pairs, in a
// network namespace made for the run, so it needs root. A last column has the embedded engine with no I/O.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { packagePath } from "../base/package-path.ts";
import { availableSwitchKinds, type SwitchKind } from "../bmv2/lab/local-switch.ts";
import { openInterfaces } from "../bmv2/switch/linux/interfaces.ts";
import { loadPipeline } from "../bmv2/switch/p4runtime/pipeline.ts";
import { builtinProgram } from "../p4/builtins.ts";
import { encodeEntries } from "../p4/entries/encode.ts";
import { Update_Type } from "../proto/gen/p4/v1/p4runtime_pb.ts";
import { linkedChain, UDP_FRAME } from "../test/bmv2/switch/linked-chain.ts";
import { bytes, connect } from "../test/bmv2/switch/rig.ts";

const [WARM_UP_MS, ROUND_MS, ROUNDS] = [700, 700, 3];
/** Frames in flight: fewer than one of BMv2's egress queues holds, so that none is lost. */
const WINDOW = 60;
const US_PER_TICK = 10_000;
const ADDRESS = "127.0.0.1:9559";
const INSIDE = "--inside-namespace";
const FRAME = bytes(UDP_FRAME);

const denials = Array.from({ length: 1000 }, (_, at) => ({
  match: { dstAddr: `192.168.${at >> 8}.${at & 255}&&&255.255.255.255`, dstPort: "22..23" },
  priority: at + 1,
  action: "deny",
}));
const WORKLOADS = {
  "wire alone": { program: builtinProgram("builtin:wire"), entries: {} },
  "firewall alone, 1,000 rules": {
    program: builtinProgram("builtin:firewall"),
    entries: { tables: { acl: { entries: denials } } },
  },
  "fabric and 1 NF": linkedChain(1),
  "fabric and 3 NFs": linkedChain(3),
};

const COMMANDS: Record<SwitchKind, string[]> = {
  embedded: [process.execPath, ...process.execArgv, packagePath("test", "bmv2", "switch", "run-switch.ts")],
  bmv2: ["simple_switch_grpc"],
};

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
const rounded = (value: number): number => Number(value.toPrecision(3));

function cpuUs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) * US_PER_TICK;
}

async function overVeths(kind: SwitchKind, { program, entries }) {
  const [command, ...args] = COMMANDS[kind];
  const flags = ["--no-p4", "-i", "1@port1", "-i", "2@port2", "--", "--grpc-server-addr", ADDRESS];
  const child = spawn(command, [...args, ...flags], { stdio: "ignore" });
  const client = connect(ADDRESS);
  const hosts = await openInterfaces(new Map([1, 2].map((port) => [port, `host${port}`])), () => {});
  const done = new AbortController();
  let received = 0;
  const listening = hosts.run((port, frame) => {
    if (port !== 2 || !FRAME.equals(frame)) return;
    received++;
    hosts.transmit(1, FRAME);
  }, done.signal);
  try {
    await client.ready();
    await client.openStream().next();
    await client.push(program);
    await client.fill(program, entries);
    // BMv2's ports start a moment after its first commit.
    await sleep(WARM_UP_MS);
    for (let sent = 0; sent < WINDOW; sent++) hosts.transmit(1, FRAME);
    await sleep(WARM_UP_MS);
    const [rates, costs] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      const [before, startMs, startCpuUs] = [received, performance.now(), cpuUs(child.pid)];
      await sleep(ROUND_MS);
      rates.push((1000 * (received - before)) / (performance.now() - startMs));
      costs.push((cpuUs(child.pid) - startCpuUs) / (received - before));
    }
    return { [`${kind} packets/s`]: rounded(median(rates)), [`${kind} CPU µs`]: rounded(median(costs)) };
  } finally {
    done.abort();
    client.close();
    child.kill("SIGKILL");
    await Promise.all([listening, once(child, "exit")]);
    hosts.close();
  }
}

function engineAlone({ program, entries }): number {
  let sent = 0;
  const pipeline = loadPipeline(program, { transmit: () => sent++ });
  for (const entity of encodeEntries(program.p4info, entries)) pipeline.write(Update_Type.INSERT, entity);
  const rates = Array.from({ length: ROUNDS }, () => {
    const [before, startMs] = [sent, performance.now()];
    while (performance.now() - startMs < ROUND_MS) for (let n = 0; n < 1000; n++) pipeline.engine.process(1, FRAME);
    return (1000 * (sent - before)) / (performance.now() - startMs);
  });
  return rounded(median(rates));
}

async function measure(kinds: SwitchKind[]): Promise<void> {
  const rows = {};
  for (const [name, workload] of Object.entries(WORKLOADS)) {
    rows[name] = {};
    for (const kind of kinds) Object.assign(rows[name], await overVeths(kind, workload));
    rows[name]["engine packets/s"] = engineAlone(workload);
  }
  console.table(rows);
}

if (process.argv.includes(INSIDE)) {
  const ip = (command: string) => execFileSync("ip", command.split(" "));
  ip("link set lo up");
  for (const port of [1, 2]) {
    ip(`link add port${port} type veth peer name host${port}`);
    for (const end of ["port", "host"]) ip(`link set ${end}${port} up`);
  }
  await measure(availableSwitchKinds());
} else if (process.getuid?.() === 0) {
  const again = [process.execPath, ...process.execArgv, process.argv[1], INSIDE];
  process.exitCode = spawnSync("unshare", ["--net", ...again], { stdio: "inherit" }).status ?? 1;
} else {
  console.log("Without root there are no interfaces, so only the engine is measured.");
  await measure([]);
}
