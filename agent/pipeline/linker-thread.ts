import { LRUCache } from "lru-cache";
import { invalid } from "../../base/fleet-error.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { type StateShape, stateShapeOf } from "../../bmv2/link/channel/gate.ts";
import type { ChannelOptions } from "../../bmv2/link/channel/parts.ts";
import { link as linkPrograms } from "../../bmv2/link/link.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import { readOnce } from "../../bmv2/link/read-once.ts";
import { MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { digestOf, type Program } from "../../p4/program.ts";

/* What runs in the thread that linker.ts starts. */

const seen = new LRUCache<string, Uint8Array>({ max: MAX_SLOTS });

/** Each call brings a new copy of a program, and `readOnce` knows only bytes that it has seen. */
function asSeen({ p4info, deviceConfig }: Program): Program {
  const digest = digestOf(deviceConfig);
  if (!seen.has(digest)) seen.set(digest, deviceConfig);
  return { p4info, deviceConfig: seen.get(digest) ?? deviceConfig };
}

/** Throws if a program cannot be linked. Otherwise it gives the shape of its state, if it has any. */
export function check(program: Program): StateShape | undefined {
  const json = readOnce(asSeen(program).deviceConfig);
  validatePipeline(json, program.p4info);
  const obstacles = linkObstacles(json);
  if (obstacles.length === 0) return stateShapeOf(json);
  throw invalid(`it cannot share a switch: ${obstacles.join("; ")}; use a Dedicated target`);
}

/** Links programs that have passed `check`, by slot. */
export function link({ programs, channel }: { programs: [number, Program][]; channel: ChannelOptions }): Program {
  return linkPrograms(new Map(programs.map(([slot, program]) => [slot, asSeen(program)])), channel);
}
