import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../base/fleet-error.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import type { Program } from "../../p4/program.ts";
import { startAlone } from "./alone.ts";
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

export interface Totals {
  packets: number;
  /** The frames that left in each run. */
  outputs: number;
  /** Table lookups that found an entry. */
  hits: number;
  counters: number;
  unsafe: number;
}

/** Nothing excuses a breach, in which a shared switch died. */
interface Difference {
  reason: string;
  isBreach: boolean;
}

export type Verdict =
  /** `edits` names the variants that it took to make the program repeatable. */
  | { outcome: "agrees"; edits: ("pinned" | "zeroed")[]; totals: Totals }
  | { outcome: "refused" | "differs"; reason: string };

/**
 * Compares programs packet by packet: alone on the embedded switch, which the others must equal,
 * linked on it, and, where BMv2 is installed, alone and linked on that.
 */
export function createComparer({ seed, packets }: { seed: number; packets: number }) {
  let stages: Stage[] | undefined;

  async function stop(): Promise<void> {
    await Promise.all(stages?.map((stage) => stage.stop()) ?? []);
    stages = undefined;
  }

  /** The script, or the first difference from it. */
  async function attempt(program: Program, trial: Trial, patienceMs: number): Promise<Script | Difference> {
    const script = await rehearse(program, trial);
    const kinds = availableSwitchKinds();
    stages ??= await Promise.all([
      ...kinds.filter((kind) => kind !== "embedded").map(startAlone),
      ...kinds.map(startLinked),
    ]);
    const differences = await Promise.all(
      stages.map(async (stage) => {
        const difference = await play(stage, program, script, patienceMs).catch(messageOf);
        return difference ? [`${stage.name}: ${difference}`] : [];
      }),
    );
    if (differences.flat().length === 0) return script;
    const isBreach = stages.some((stage) => stage.isBreached());
    // A switch may have died, or may yet send frames.
    await stop();
    return { reason: differences.flat().join("\n"), isBreach };
  }

  async function compare({ program: original, stf }: Subject): Promise<Verdict> {
    const reason = refusalOf(original);
    if (reason) return { outcome: "refused", reason };
    const pinned = withoutChance(original);
    const program = pinned ?? original;
    const edits = new Set<"pinned" | "zeroed">(pinned ? ["pinned"] : []);
    const totals: Totals = { packets: 0, outputs: 0, hits: 0, counters: 0, unsafe: 0 };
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
      totals.unsafe += script.unsafe;
    }
    return { outcome: "agrees", edits: [...edits], totals };
  }

  return { compare, stop };
}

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

/** Runs a script on a stage, and describes the first difference from it, if there is one. */
export async function play(
  stage: Stage,
  program: Program,
  script: Script,
  patienceMs: number,
): Promise<string | undefined> {
  const contrast = (what: string, wanted: string[], got: string[]): string =>
    [what, ...wanted.map((line) => `  wanted ${line}`), ...got.map((line) => `  got    ${line}`)].join("\n");
  await stage.load(program, script);
  for (const [at, packet] of script.packets.entries()) {
    const wanted = script.outputs[at];
    const got = (await stage.exchange(packet, wanted.length, patienceMs)).sort();
    if (!isDeepStrictEqual(got, wanted))
      return contrast(`packet ${at}, ${outputOf(packet.port, packet.frame)}`, wanted, got);
  }
  // The last packets may have been dropped, and then only the counters tell when they are through.
  const deadline = Date.now() + patienceMs;
  let counts = await stage.counts();
  while (!isDeepStrictEqual(counts, script.counts) && Date.now() < deadline) counts = await stage.counts();
  if (!isDeepStrictEqual(counts, script.counts)) return contrast("counters", script.counts, counts);
  const strays = await stage.strays();
  return strays.length > 0 ? contrast("after the last packet", [], strays) : undefined;
}
