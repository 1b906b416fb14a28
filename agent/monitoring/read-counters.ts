import { once } from "node:events";
import { messageOf } from "../../base/fleet-error.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { type LiveState, liveState } from "../../p4/entries/live-state.ts";
import { unpackProgram } from "../../p4/program.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Answer } from "../pipeline/answer.ts";
import type { Watched } from "./watched.ts";

/** What the switch said before the deadline. */
export interface Reading {
  readonly residents: readonly Resident[];
  tallies?: Answer;
  readonly functions: Map<Resident, LiveState>;
  isWhole: boolean;
}

/**
 * Makes a reader that returns what has come when the switch has answered or `deadline` aborts.
 * One reading runs at a time and callers share it, so scrapes do not queue up behind a stalled switch.
 */
export function createCounterReader(watched: Watched): (deadline: AbortSignal) => Promise<Reading> {
  let current: { reading: Reading; done: Promise<void> } | undefined;
  return async (deadline) => {
    if (!current) {
      const loaded = new Set(watched.status.current().residents.flatMap(({ uid, loaded }) => (loaded ? [uid] : [])));
      const residents = watched.folder.state.assignment?.residents.filter(({ uid }) => loaded.has(uid)) ?? [];
      const reading: Reading = { residents, functions: new Map(), isWhole: false };
      const done = fill(reading, watched, deadline)
        .catch((error: unknown) => watched.settings.log.debug(`cannot read the counters: ${messageOf(error)}`))
        .finally(() => {
          current = undefined;
        });
      current = { reading, done };
    }
    const { reading, done } = current;
    await Promise.race([done, once(deadline, "abort")]);
    return reading;
  };
}

async function fill(reading: Reading, { reconciler, folder }: Watched, deadline: AbortSignal): Promise<void> {
  reading.tallies = await reconciler.answer("");
  for (const resident of reading.residents) {
    const program = folder.blobs.get(resident.program);
    if (!program || deadline.aborted) return;
    const { p4info } = unpackProgram(program);
    if (p4info.counters.length + p4info.directCounters.length === 0) continue;
    const { entities = new Uint8Array() } = await reconciler.answer(resident.uid);
    reading.functions.set(resident, liveState(p4info, unpackEntities(entities)));
  }
  reading.isWhole = true;
}
