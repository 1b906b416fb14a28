// What sharing costs on BMv2: a program's packet rate linked with three more residents, over its rate alone.
//
// A pass is one trip through parser, ingress, egress and deparser in which an NF runs: a frame comes
// over a link under a shim, is checked, runs through the NF, is counted, and leaves at an Endpoint.
// A frame from an Endpoint first takes a fabric pass to be classified, and is measured too.
import { loadavg } from "node:os";
import { parseArgs } from "node:util";
import { openSession } from "../agent/p4runtime/session.ts";
import { isBmv2Installed } from "../bmv2/lab/bmv2-process.ts";
import { builtinProgram } from "../p4/library.ts";
import type { Program } from "../p4/program.ts";
import { deliver, handOver, resident, rule, udp } from "../test/agent/assignments.ts";
import { prepareAgent } from "../test/agent/site.ts";
import { startPipedBmv2 } from "../test/bmv2/link/piped-bmv2.ts";
import { underShim } from "../test/bmv2/link/shim.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "15" }, residents: { type: "string", default: "4" } },
});
const [ROUNDS, RESIDENTS] = [Number(values.rounds), Number(values.residents)];
const FRAMES_PER_ROUND = 5000;
const FRAME = udp(53);
const SHIM = { link: 1, path: 1, slot: 1, port: 1 };

const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1];

async function pushAlone(address: string, program: Program): Promise<void> {
  const session = await openSession({ address, deviceId: 0n });
  await session.push(program, 0n);
  session.close();
}

/** Every resident is the same program, and the lowest slot, which is tested last, gets the frames. */
async function pushLinked(address: string, program: Program, from: "link" | "endpoint"): Promise<void> {
  const site = await prepareAgent(address);
  // The switch has no port 3, so no probe gets among the frames.
  await site.startAgent({ ports: [3], slots: RESIDENTS });
  await site.controller.assign({
    residents: Array.from({ length: RESIDENTS }, (_, at) => resident(`nf-${at}`, at + 1, program)),
    endpointPorts: from === "link" ? [2] : [1, 2],
    rules: [rule("in", [0, 1], handOver(1, 1)), rule("out", [1, 2], deliver(2))],
    arrivals: from === "link" ? [{ shim: SHIM, hop: handOver(1, 1) }] : [],
  });
  await site.stop();
}

async function measure(name: string) {
  const program = builtinProgram(`builtin:${name}`);
  const switches = [await startPipedBmv2(), await startPipedBmv2(), await startPipedBmv2()];
  try {
    await pushAlone(switches[0].address, program);
    await pushLinked(switches[1].address, program, "link");
    await pushLinked(switches[2].address, program, "endpoint");
    const frames = [FRAME, underShim(SHIM, FRAME), FRAME];
    // The three take turns, so that each ratio is of figures from the same second. The first round warms up.
    const rounds = [];
    for (let round = 0; round <= ROUNDS; round++) {
      const figures = [];
      for (const [at, each] of switches.entries())
        figures.push(await each.pump(frames[at], FRAME.length, FRAMES_PER_ROUND));
      if (round > 0) rounds.push(figures);
    }
    return ["alone", `one pass, ${RESIDENTS} residents`, "from an Endpoint, two passes"].map((run, at) => ({
      program: name,
      run,
      "packets/s": Math.round(median(rounds.map((round) => round[at].perSecond))),
      "of alone": Number(median(rounds.map((round) => round[at].perSecond / round[0].perSecond)).toFixed(2)),
      "CPU µs": Number(median(rounds.map((round) => round[at].cpuUs)).toFixed(1)),
      "of alone, by CPU": Number(median(rounds.map((round) => round[0].cpuUs / round[at].cpuUs)).toFixed(2)),
    }));
  } finally {
    await Promise.all(switches.map((each) => each.stop()));
  }
}

if (isBmv2Installed()) {
  console.log(`simple_switch_grpc, medians of ${ROUNDS} rounds, load average ${loadavg()[0]} at the start`);
  const rows = [];
  for (const name of positionals.length > 0 ? positionals : ["firewall", "wire"]) rows.push(...(await measure(name)));
  console.table(rows);
} else {
  console.error("simple_switch_grpc is not on PATH, and this bench measures only BMv2");
  process.exitCode = 1;
}
