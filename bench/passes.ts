// Packet rates of pipelines on BMv2, for the benches that compare them.
//
// A pass is one trip through parser, ingress, egress and deparser in which an NF runs: a frame comes
// over a link under a shim, is checked, runs through the NF, is counted, and leaves at an Endpoint.
// A frame from an Endpoint first takes a fabric pass, which gives it its shim.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "../agent/agent.ts";
import { builtinProgram } from "../p4/builtins.ts";
import { SHIM_BYTES } from "../p4/fabric/constants.ts";
import type { Program } from "../p4/program.ts";
import { deliver, handOver, resident, rule, send, toPort, udp } from "../test/agent/assignments.ts";
import { prepareAgent } from "../test/agent/site.ts";
import { startPipedBmv2 } from "../test/bmv2/link/piped-bmv2.ts";
import { underShim } from "../test/bmv2/link/shim.ts";

const FRAMES_PER_ROUND = 5000;
const FRAMES_COUNTED = 2000;
const DST_PORT = 53;
export const FRAME = udp(DST_PORT);
const SHIM = { link: 1, path: 1, slot: 1, port: 1 };

/** How a switch is programmed, and the frame that it is then sent. */
export interface Run {
  push(address: string): Promise<void>;
  readonly frame: Buffer;
  /** The frame's length when it leaves. */
  readonly leftBytes: number;
}

/**
 * The way that frames take. They come over a `link` or from an `endpoint`, and leave at an Endpoint. `matched` ones come
 * from an Endpoint by a rule that looks at their headers, and `link to link` ones leave under a shim too.
 */
export type Route = "link" | "link to link" | "endpoint" | "matched" | "dedicated";

export const builtin = (name: string): Program => builtinProgram(`builtin:${name}`);

export const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1];

/** Has an agent program the switch. The first of `programs` gets the frames. */
export function byAgent(programs: Program[], route: Route, start = startAgent): Run {
  const residents = programs.map((program, at) => ({ ...resident(`nf-${at}`, at + 1, program), cpuPort: 255 }));
  const [fromLink, toLink] = [route === "link" || route === "link to link", route === "link to link"];
  const steering = {
    endpointPorts: [...(fromLink ? [] : [1]), ...(toLink ? [] : [2])],
    rules: [
      { ...rule("in", [0, 1], handOver(1, 1)), match: route === "matched" ? toPort(DST_PORT) : [] },
      rule("out", [1, 2], toLink ? send({ ...SHIM, link: 2 }) : deliver(2)),
    ],
    arrivals: fromLink ? [{ shim: SHIM, hop: handOver(1, 1) }] : [],
  };
  return {
    frame: fromLink ? underShim(SHIM, FRAME) : FRAME,
    leftBytes: FRAME.length + (toLink ? SHIM_BYTES : 0),
    async push(address) {
      const site = await prepareAgent(address);
      // The switch has no port 3, so no probe gets among the frames.
      const agent = await start({
        ...site.options,
        ports: [3],
        mode: route === "dedicated" ? route : "shared",
        silenceMs: 60_000,
      });
      await site.controller.assign({ residents, ...(route !== "dedicated" && steering) });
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
      for (const [at, { frame, leftBytes }] of runs.entries()) {
        figures.push(await switches[at].pump(frame, leftBytes, FRAMES_PER_ROUND));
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
export async function instructionsOf({ push, frame, leftBytes }: Run): Promise<number> {
  const bmv2 = await startPipedBmv2([
    "valgrind",
    "--tool=callgrind",
    "--instr-atstart=no",
    "--callgrind-out-file=counts",
    // Leaves out the growth of the switch's pool of headers, which depends on how many frames happen to be in flight.
    "--toggle-collect=bm::PHVFactory::create*",
    "--collect-atstart=yes",
  ]);
  const control = (flag: string): unknown =>
    execFileSync("callgrind_control", [flag, `${bmv2.pid}`], { stdio: "ignore" });
  try {
    await push(bmv2.address);
    // The first frames fill the switch's pool of headers.
    await bmv2.pump(frame, leftBytes, FRAMES_COUNTED);
    control("--instr=on");
    await bmv2.pump(frame, leftBytes, FRAMES_COUNTED);
    control("--dump");
    const [, total] = /^totals: (\d+)/m.exec(readFileSync(join(bmv2.folder, "counts.1"), "utf8")) ?? [];
    return Number(total) / FRAMES_COUNTED;
  } finally {
    await bmv2.stop();
  }
}
