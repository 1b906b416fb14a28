import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../base/fleet-error.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { stateShapeOf } from "../../bmv2/link/channel/gate.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import type { Program } from "../../p4/program.ts";
import { startAlone } from "./alone.ts";
import { startDedicated } from "./dedicated.ts";
import type { Subject } from "./folder.ts";
import { inventTrial } from "./invent.ts";
import { startLinked } from "./linked.ts";
import { createRandom } from "./random.ts";
import { rehearse, type Script } from "./rehearsal.ts";
import type { Stage } from "./stage.ts";
import { readStf } from "./stf.ts";
import { outputOf, type Trial } from "./trial.ts";
import { withoutChance, withoutLeftovers } from "./variants.ts";

// Not quick: it runs generated traffic through whole programs.

/** How long a missing frame is waited for: in a first attempt, and in one that can only end as a difference. */
const PATIENCE_MS = { first: 2000, last: 15_000 };
/** How many packets arrive while a gate is shut. They are replayed together, and their copies must fit BMv2's queues. */
const HELD_PACKETS = 12;

export interface Totals {
  packets: number;
  /** The frames that left in each run. */
  outputs: number;
  /** Table lookups that found an entry. */
  hits: number;
  counters: number;
  /** Register cells that are not zero at the end. */
  cells: number;
  unsafe: number;
}

/** Nothing excuses a breach, in which a shared switch died. */
interface Difference {
  reason: string;
  isBreach: boolean;
}

export type Verdict =
  /** `edits` names the variants that it took to make the program repeatable. */
  | { outcome: "agrees"; edits: ("pinned" | "zeroed")[]; totals: Totals; hasRegisters: boolean }
  | { outcome: "refused" | "differs"; reason: string };

interface ComparerOptions {
  seed: number;
  packets: number;
  /** Whether a program with registers is linked only with the push, and not without it too. */
  isBrief?: boolean;
}

/**
 * Compares programs packet by packet: alone on the embedded switch, which the others must equal,
 * linked and Dedicated on it, and, where BMv2 is installed, all three on that. A program with registers also
 * runs on each switch with a push in the middle. One of the ports that it sends to is made its CPU port.
 */
export function createComparer({ seed, packets, isBrief }: ComparerOptions) {
  const kinds = availableSwitchKinds();
  let stages: Record<"alone" | "linked" | "dedicated", Stage[]> | undefined;

  async function stop(): Promise<void> {
    await Promise.all(Object.values(stages ?? {}).flatMap((some) => some.map((stage) => stage.stop())));
    stages = undefined;
  }

  async function start(): Promise<typeof stages> {
    const [alone, linked, dedicated] = await Promise.all([
      Promise.all(kinds.filter((kind) => kind !== "embedded").map(startAlone)),
      Promise.all(kinds.map(startLinked)),
      Promise.all(kinds.map(startDedicated)),
    ]);
    return { alone, linked, dedicated };
  }

  /** The script, or the first difference from it. */
  async function attempt(program: Program, trial: Trial, patienceMs: number): Promise<Script | Difference> {
    const script = await rehearse(program, trial);
    stages ??= await start();
    const { alone, linked, dedicated } = stages;
    const playOn = (some: Stage[], options?: PlayOptions): Promise<string[]>[] =>
      some.map(async (stage) => {
        const difference = await play(stage, program, script, patienceMs, options).catch(messageOf);
        return difference ? [`${stage.name}${options ? ", with a push" : ""}: ${difference}`] : [];
      });
    const pushes = hasRegisters(program);
    const differences = (
      await Promise.all(playOn(pushes && isBrief ? alone : [...alone, ...linked, ...(pushes ? [] : dedicated)]))
    ).flat();
    if (pushes && differences.length === 0)
      differences.push(...(await Promise.all(playOn([...linked, ...dedicated], { pushes }))).flat());
    if (differences.length === 0) return script;
    const isBreach = linked.some((stage) => stage.isBreached());
    // A switch may have died, or may yet send frames.
    await stop();
    return { reason: differences.join("\n"), isBreach };
  }

  async function compare({ program: original, stf }: Subject): Promise<Verdict> {
    const reason = refusalOf(original);
    if (reason) return { outcome: "refused", reason };
    const pinned = withoutChance(original);
    const program = pinned ?? original;
    const edits = new Set<"pinned" | "zeroed">(pinned ? ["pinned"] : []);
    const totals: Totals = { packets: 0, outputs: 0, hits: 0, counters: 0, cells: 0, unsafe: 0 };
    const written = stf === undefined ? [] : [readStf(stf, program.p4info)];
    for (const trial of [...written, await inventTrial(program, packets, createRandom(seed))]) {
      let script = await attempt(program, trial, PATIENCE_MS.first);
      if ("reason" in script && !script.isBreach) {
        edits.add("zeroed");
        script = await attempt(withoutLeftovers(program), trial, PATIENCE_MS.last);
      }
      if ("reason" in script) return { outcome: "differs", reason: script.reason };
      totals.packets += script.packets.length;
      totals.outputs += script.outputs.flat().length;
      totals.hits += script.hits;
      totals.counters += script.counts.length;
      totals.cells += script.cells.length;
      totals.unsafe += script.unsafe;
    }
    return { outcome: "agrees", edits: [...edits], totals, hasRegisters: hasRegisters(program) };
  }

  return { compare, stop };
}

const hasRegisters = ({ deviceConfig }: Program): boolean => Boolean(stateShapeOf(parseBmv2Json(deviceConfig)));

/** What applying the program to a Shared target would say. */
function refusalOf({ p4info, deviceConfig }: Program): string {
  try {
    const json = parseBmv2Json(deviceConfig);
    validatePipeline(json, p4info);
    return linkObstacles(json).join("; ");
  } catch (error) {
    return messageOf(error);
  }
}

interface PlayOptions {
  /** Whether the agent pushes another pipeline halfway through the packets. */
  pushes?: boolean;
}

/** Runs a script on a stage, and describes the first difference from it, if there is one. */
export async function play(
  stage: Stage,
  program: Program,
  script: Script,
  patienceMs: number,
  { pushes }: PlayOptions = {},
): Promise<string | undefined> {
  const { packets, outputs } = script;
  const contrast = (what: string, wanted: string[], got: string[]): string | undefined =>
    isDeepStrictEqual(got, wanted)
      ? undefined
      : [what, ...wanted.map((line) => `  wanted ${line}`), ...got.map((line) => `  got    ${line}`)].join("\n");

  async function expectFrames(what: string, wanted: string[]): Promise<string | undefined> {
    await stage.left.until(wanted.length, patienceMs);
    return contrast(what, wanted, (await stage.left.take(0)).sort());
  }

  /** The last packets may have been dropped, and then only what they leave behind tells when they are through. */
  async function expectSoon(what: string, wanted: string[], read: () => Promise<string[]>) {
    const deadline = Date.now() + patienceMs;
    let got = await read();
    while (!isDeepStrictEqual(got, wanted) && Date.now() < deadline) got = await read();
    return contrast(what, wanted, got);
  }

  await stage.load(program, script);
  for (let at = 0, end = 1; at < packets.length; at = end++) {
    let what = `packet ${at}, ${outputOf(packets[at].port, packets[at].frame)}`;
    if (pushes && at === packets.length >> 1) {
      end = Math.min(at + (script.races ? 1 : HELD_PACKETS), packets.length);
      what = `held packets ${at} to ${end - 1}`;
      await stage.pushAmid(packets.slice(at, end));
    } else {
      await stage.send(packets[at], outputs[at].length);
    }
    const difference = await expectFrames(what, outputs.slice(at, end).flat().sort());
    if (difference) return difference;
  }
  const hasCells = stage.cells && hasRegisters(program);
  return (
    (await expectSoon("counters", script.counts, stage.counts)) ??
    (hasCells ? await expectSoon("registers", script.cells, stage.cells) : undefined) ??
    contrast("after the last packet", [], [...(await stage.losses()), ...(await stage.left.take(0))])
  );
}
