// What sharing costs on BMv2: a program's packet rate linked with three more residents, over its rate alone.
//
// A pass is one trip through parser, ingress, egress and deparser in which an NF runs: a frame comes
// over a link under a shim, is checked, runs through the NF, is counted, and leaves at an Endpoint.
// A frame from an Endpoint first takes a fabric pass to be classified, and is measured too.
import { loadavg } from "node:os";
import { parseArgs } from "node:util";
import { openSession } from "../agent/p4runtime/session.ts";
import { isBmv2Installed } from "../bmv2/lab/bmv2-process.ts";
import { builtinProgram } from "../p4/builtins.ts";
import type { Program } from "../p4/program.ts";
import { deliver, handOver, resident, rule, testProgram, udp } from "../test/agent/assignments.ts";
import { prepareAgent } from "../test/agent/site.ts";
import { startPipedBmv2 } from "../test/bmv2/link/piped-bmv2.ts";
import { underShim } from "../test/bmv2/link/shim.ts";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "15" } } });
const ROUNDS = Number(values.rounds);
const FRAMES_PER_ROUND = 5000;
const FRAME = udp(53);
const SHIM = { link: 1, path: 1, slot: 1, port: 1 };

const builtin = (name: string): Program => builtinProgram(`builtin:${name}`);
const LIBRARY = ["stateful-firewall", "nat", "monitor"].map(builtin);
/** Programs with headers of their own, which the linker cannot overlay. */
const STRANGERS = ["matching", "parsing", "copying"].map(testProgram);

const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1];

async function pushAlone(address: string, program: Program): Promise<void> {
  const session = await openSession({ address, deviceId: 0n });
  await session.push(program, 0n);
  session.close();
}

/** The first of `programs` gets the frames. */
async function pushLinked(address: string, programs: Program[], from: "link" | "endpoint"): Promise<void> {
  const site = await prepareAgent(address);
  // The switch has no port 3, so no probe gets among the frames.
  await site.startAgent({ ports: [3] });
  await site.controller.assign({
    residents: programs.map((program, at) => resident(`nf-${at}`, at + 1, program)),
    endpointPorts: from === "link" ? [2] : [1, 2],
    rules: [rule("in", [0, 1], handOver(1, 1)), rule("out", [1, 2], deliver(2))],
    arrivals: from === "link" ? [{ shim: SHIM, hop: handOver(1, 1) }] : [],
  });
  await site.stop();
}

async function measure(name: string) {
  const program = builtin(name);
  const linked = (others: Program[], from: "link" | "endpoint") => ({
    push: (address: string) => pushLinked(address, [program, ...others], from),
    frame: from === "link" ? underShim(SHIM, FRAME) : FRAME,
  });
  const runs = Object.entries({
    alone: { push: (address: string) => pushAlone(address, program), frame: FRAME },
    "one pass, beside 3 library NFs": linked(LIBRARY, "link"),
    "one pass, beside 3 with other headers": linked(STRANGERS, "link"),
    "from an Endpoint, beside 3 library NFs": linked(LIBRARY, "endpoint"),
  });
  const switches: Awaited<ReturnType<typeof startPipedBmv2>>[] = [];
  try {
    for (const [at, [, { push }]] of runs.entries()) {
      switches.push(await startPipedBmv2());
      await push(switches[at].address);
    }
    // The switches take turns, so that each ratio is of figures from the same second. The first round warms up.
    const rounds = [];
    for (let round = 0; round <= ROUNDS; round++) {
      const figures = [];
      for (const [at, [, { frame }]] of runs.entries()) {
        figures.push(await switches[at].pump(frame, FRAME.length, FRAMES_PER_ROUND));
      }
      if (round > 0) rounds.push(figures);
    }
    return runs.map(([run], at) => ({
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
  console.table([...(await measure("firewall")), ...(await measure("wire"))]);
} else {
  console.error("simple_switch_grpc is not on PATH, and this bench measures only BMv2");
  process.exitCode = 1;
}
