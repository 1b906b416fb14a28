// Packet rates of pipelines on BMv2, for the benches that compare them.
//
// A pass is one trip through parser, ingress, egress and deparser in which an NF runs: a frame comes
// over a link under a shim, is checked, runs through the NF, is counted, and leaves at an Endpoint.
// A frame from an Endpoint first takes a fabric pass to be classified.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "../agent/agent.ts";
import { builtinProgram } from "../p4/builtins.ts";
import type { Program } from "../p4/program.ts";
import { deliver, handOver, resident, rule, udp } from "../test/agent/assignments.ts";
import { prepareAgent } from "../test/agent/site.ts";
import { startPipedBmv2 } from "../test/bmv2/link/piped-bmv2.ts";
import { underShim } from "../test/bmv2/link/shim.ts";

const FRAMES_PER_ROUND = 5000;
const FRAMES_COUNTED = 2000;
export const FRAME = udp(53);
const SHIM = { link: 1, path: 1, slot: 1, port: 1 };

/** How a switch is programmed, and the frame that it is then sent. */
export interface Run {
  push(address: string): Promise<void>;
  readonly frame: Buffer;
}

export const builtin = (name: string): Program => builtinProgram(`builtin:${name}`);

export const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1];

/** Has an agent program the switch. The first of `programs` gets the frames. */
export function byAgent(programs: Program[], from: "link" | "endpoint" | "dedicated", start = startAgent): Run {
  const residents = programs.map((program, at) => ({ ...resident(`nf-${at}`, at + 1, program), cpuPort: 255 }));
  const steering = {
    endpointPorts: from === "link" ? [2] : [1, 2],
    rules: [rule("in", [0, 1], handOver(1, 1)), rule("out", [1, 2], deliver(2))],
    arrivals: from === "link" ? [{ shim: SHIM, hop: handOver(1, 1) }] : [],
  };
  return {
    frame: from === "link" ? underShim(SHIM, FRAME) : FRAME,
    async push(address) {
      const site = await prepareAgent(address);
      // The switch has no port 3, so no probe gets among the frames.
      const agent = await start({
        ...site.options,
        ports: [3],
        mode: from === "dedicated" ? from : "shared",
        silenceMs: 60_000,
      });
      await site.controller.assign({ residents, ...(from !== "dedicated" && steering) });
      await agent.stop();
      await site.stop();
    },
  };
}

/** Each round's figures, by run. The switches take turns, so that each ratio is of figures from the same second. */
export async function inTurns(runs: readonly Run[], count: number): Promise<{ perSecond: number; cpuUs: number }[][]> {
  const switches: Awaited<ReturnType<typeof startPipedBmv2>>[] = [];
  try {
    for (const [at, { push }] of runs.entries()) {
      switches.push(await startPipedBmv2());
      await push(switches[at].address);
    }
    const rounds = [];
    for (let round = 0; round <= count; round++) {
      const figures = [];
      for (const [at, { frame }] of runs.entries()) {
        figures.push(await switches[at].pump(frame, FRAME.length, FRAMES_PER_ROUND));
      }
      rounds.push(figures);
    }
    // The first round warms up.
    return rounds.slice(1);
  } finally {
    await Promise.all(switches.map((each) => each.stop()));
  }
}

/** How many instructions the whole switch runs for each frame, by Callgrind. Unlike a time, it is the same in every run. */
export async function instructionsOf({ push, frame }: Run): Promise<number> {
  const bmv2 = await startPipedBmv2([
    "valgrind",
    "--tool=callgrind",
    "--instr-atstart=no",
    "--callgrind-out-file=counts",
  ]);
  const control = (flag: string): unknown =>
    execFileSync("callgrind_control", [flag, `${bmv2.pid}`], { stdio: "ignore" });
  try {
    await push(bmv2.address);
    // The first frames fill the switch's pool of headers.
    await bmv2.pump(frame, FRAME.length, FRAMES_COUNTED);
    control("--instr=on");
    await bmv2.pump(frame, FRAME.length, FRAMES_COUNTED);
    control("--dump");
    const [, total] = /^totals: (\d+)/m.exec(readFileSync(join(bmv2.folder, "counts.1"), "utf8")) ?? [];
    return Number(total) / FRAMES_COUNTED;
  } finally {
    await bmv2.stop();
  }
}
