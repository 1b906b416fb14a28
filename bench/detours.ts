// Measures what a cut link costs a path of four hops, on BMv2 in Mininet, at 500 full-size frames a second each way.
// The baseline is the same cut with no detour, which the controller heals. It needs root and `npm run build`.
//
//   npx tsx bench/detours.ts [TRIALS] [PART OF A FAULT'S NAME]
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { connectLink, cutLink } from "../bmv2/lab/link.ts";
import { FABRIC_MTU, interfaceAt } from "../bmv2/lab/network.ts";
import { killRecorded, pidOf } from "../bmv2/lab/recorded-process.ts";
import { runTool } from "../bmv2/lab/run-tool.ts";
import { findPart } from "../cli/lab/parts.ts";
import { PACKETS_PER_SECOND } from "../test/mininet/services/traffic.ts";
import { nf } from "../test/support/manifests.ts";
import { type Bridge, insertBridge, LINE, startSite } from "./detours/site.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";
import { median } from "./passes.ts";

const [TRIALS, ONLY] = [Number(process.argv[2] ?? 20), process.argv[3] ?? ""];
/** Traffic counts as flowing once this many packets in a row have come back. */
const STEADY = 50;
/** A wait of up to one interval of the slowest probes keeps faults from falling in step with them. */
const MAX_DELAY_MS = 150;
/** Long enough for the controller to move the path, and with none, for the agents to go back to a mended link. */
const [CUT_MS, RESTORE_MS] = [600, 1500];
const CPU_SAMPLE_MS = 20_000;

interface Fault {
  readonly name: string;
  /** The limits on the outage's median and maximum. */
  readonly limitsMs?: readonly [number, number];
  prepare?(): Promise<unknown>;
  cut(turn: number): Promise<unknown>;
  mend(turn: number): Promise<unknown>;
  /** Resolves once the traffic is back on the link. */
  settle(): Promise<unknown>;
}

if (!Number.isInteger(TRIALS) || TRIALS < 1) throw new Error("give the number of trials, such as 20");
const site = await startSite();
const { record, traffic, client, view } = site;
let bridge: Bridge | undefined;
const dispose = () => site.dispose().finally(() => bridge?.remove());
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => dispose().finally(() => process.exit(1)));

const middle = site.linkOf("s2", "s3");
const inTurn = (turn: number) => site.linkOf(LINE[turn % 4], LINE[(turn % 4) + 1]);

/** A silent cut of the link that each turn picks. */
function silentCut(linkFor: (turn: number) => typeof middle, phase: "Ready" | undefined) {
  return {
    cut: (turn: number) => cutLink(record, linkFor(turn)),
    mend: (turn: number) => connectLink(record, linkFor(turn)),
    async settle() {
      await site.settle(phase);
      await site.forgive();
      await site.settle(phase);
    },
  };
}

/** Replaces an NF on each end of the middle link, and cuts that link while they relink. */
async function cutDuringRelinks(turn: number): Promise<void> {
  const guests = ["s2", "s3"].map((targetName) =>
    nf(`guest-${targetName}`, { targetName, p4File: turn % 2 ? "builtin:nat" : "builtin:monitor" }),
  );
  await client.apply({ resources: guests.map((each) => JSON.stringify(each)) });
  await sleep(Math.random() * MAX_DELAY_MS);
  await cutLink(record, middle);
}

const oneEnd = interfaceAt(record, middle.a).interface;
const FAULTS: Fault[] = [
  {
    name: "Silent cut, with no detour",
    prepare: () => site.declareSideMtu(1500).then(() => site.settle(undefined)),
    ...silentCut(inTurn, undefined),
  },
  { name: "Silent cut, each hop in turn", limitsMs: [50, 100], ...silentCut(inTurn, "Ready") },
  {
    name: "Cut in one direction",
    limitsMs: [50, 100],
    ...silentCut(() => middle, "Ready"),
    cut: () => runTool("tc", "qdisc", "replace", "dev", oneEnd, "root", "pfifo", "limit", "0"),
  },
  { name: "Silent cut while both ends relink", ...silentCut(() => middle, "Ready"), cut: cutDuringRelinks },
  {
    name: "Loss of carrier at one end",
    limitsMs: [20, 100],
    ...silentCut(() => middle, "Ready"),
    async prepare() {
      bridge = await insertBridge(site, middle);
    },
    cut: async () => bridge?.setCarrier(false),
    mend: async () => bridge?.setCarrier(true),
  },
  {
    name: "Silent cut in the middle, controller dead",
    limitsMs: [50, 100],
    ...silentCut((turn) => inTurn(1 + (turn % 2)), "Ready"),
    prepare: () => site.settle("Ready").then(() => killRecorded(findPart(record, "controller"))),
    settle: () => sleep(RESTORE_MS),
  },
];

/** The outage is the time for which the lost packets were sent. Going back starts when the link is mended. */
async function trial(fault: Fault, turn: number): Promise<{ outageMs: number; lostGoingBack: number }> {
  let mendedAtMs = 0;
  const { lostAtMs } = await traffic.during(async () => {
    await traffic.streak(STEADY);
    await sleep(Math.random() * MAX_DELAY_MS);
    await fault.cut(turn);
    await sleep(CUT_MS);
    await traffic.streak(STEADY);
    mendedAtMs = Date.now();
    await fault.mend(turn);
    await fault.settle();
    await traffic.streak(STEADY);
  });
  const lost = lostAtMs.filter((atMs) => atMs < mendedAtMs);
  const outageMs = (lost.length * 1000) / PACKETS_PER_SECOND;
  return { outageMs, lostGoingBack: lostAtMs.length - lost.length };
}

/** The share of one core that the agent of s3 takes, under traffic. */
async function agentLoad(): Promise<string> {
  const pid = pidOf(findPart(record, "agent/s3"));
  const ticks = () =>
    readFileSync(`/proc/${pid}/stat`, "utf8")
      .split(" ")
      .slice(13, 15)
      .reduce((sum, each) => sum + Number(each), 0);
  let used = 0;
  await traffic.during(async () => {
    const before = ticks();
    await sleep(CPU_SAMPLE_MS);
    used = ticks() - before;
  });
  return `${((used * 1000) / CPU_SAMPLE_MS).toFixed(1)}%`;
}

try {
  const [rows, loads] = [[], []];
  for (const fault of FAULTS.filter(({ name }) => name.includes(ONLY))) {
    if (fault !== FAULTS[0]) await site.declareSideMtu(FABRIC_MTU);
    await fault.prepare?.();
    if (fault !== FAULTS[0] && fault !== FAULTS.at(-1)) await site.settle("Ready");
    const trials = [];
    for (let turn = 0; turn < TRIALS; turn++) {
      trials.push(await trial(fault, turn));
      console.error(`${fault.name} ${turn + 1}: ${JSON.stringify(trials.at(-1))}`);
    }
    if (fault === FAULTS[0] || fault === FAULTS[1]) {
      const count = view
        .all("Link")
        .filter(({ spec, status }) => status.detour && `${spec.a} ${spec.b}`.includes("s3:")).length;
      loads.push(`An agent whose protected links number ${count} takes ${await agentLoad()} of a core.`);
    }
    const outagesMs = trials.map(({ outageMs }) => outageMs);
    const [medianMs, longestMs] = [median(outagesMs), Math.max(...outagesMs)];
    const lostGoingBack = trials.reduce((sum, each) => sum + each.lostGoingBack, 0);
    if (fault.limitsMs && (medianMs >= fault.limitsMs[0] || longestMs > fault.limitsMs[1] || lostGoingBack > 0))
      process.exitCode = 1;
    rows.push([fault.name, `${medianMs} ms`, `${longestMs} ms`, lostGoingBack]);
  }
  console.log(`${describeMachine()}\n`);
  console.log(markdownTable([["Fault", "Median outage", "Longest", "Packets lost in going back"], ...rows]));
  console.log(`\n${loads.join("\n")}`);
} finally {
  await dispose();
}
