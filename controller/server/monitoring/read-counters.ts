import { once } from "node:events";
import { FleetError, invalid, messageOf } from "../../../base/fleet-error.ts";
import { unpackEntities } from "../../../p4/entries/encode.ts";
import { type LiveState, liveState } from "../../../p4/entries/live-state.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { AnswerRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { defineIndex } from "../../state/fleet.ts";
import { rulesOn } from "../../state/indexes.ts";
import type { Sources } from "./sources.ts";

const loadedOn = defineIndex("NetworkFunction", ({ status }) => (status.loaded ? [status.loaded.target] : []));

/** What one target said before the deadline. */
export interface Reading {
  readonly target: string;
  readonly residents: readonly NetworkFunction[];
  tallies?: Pick<AnswerRequest, "rules" | "losses">;
  readonly functions: Map<NetworkFunction, LiveState>;
  isWhole: boolean;
}

/** Asks all targets at once, and returns what has come when all have answered or `deadline` aborts. */
export async function readCounters(sources: Sources, deadline: AbortSignal): Promise<Reading[]> {
  const { fleet } = sources;
  const readings = fleet.list("P4Target").map(
    ({ metadata: { name } }): Reading => ({
      target: name,
      residents: fleet.lookup(loadedOn, name),
      functions: new Map(),
      isWhole: false,
    }),
  );
  await Promise.race([Promise.all(readings.map((each) => fill(each, sources, deadline))), once(deadline, "abort")]);
  return readings;
}

/** One question at a time, so that a slow switch is left with no queue of them. */
async function fill(reading: Reading, { fleet, dispatch }: Sources, deadline: AbortSignal): Promise<void> {
  const session = dispatch.sessionOf(reading.target);
  const tallies = await session?.ask("").catch(unlessBug);
  if (!session || !tallies) return;
  // An agent speaks only for the rules that are on its own target.
  const own = new Set(fleet.lookup(rulesOn, reading.target).map(({ metadata }) => metadata.uid));
  reading.tallies = { rules: tallies.rules.filter(({ uid }) => own.has(uid)), losses: tallies.losses };
  let isWhole = true;
  for (const nf of reading.residents) {
    if (deadline.aborted) return;
    try {
      const { p4info } = fleet.programs.resolve(nf.status.loaded?.program ?? "");
      if (p4info.counters.length + p4info.directCounters.length === 0) continue;
      const { entities } = await session.ask(nf.metadata.uid);
      reading.functions.set(nf, decode(p4info, entities));
    } catch (error) {
      unlessBug(error);
      isWhole = false;
    }
  }
  reading.isWhole = isWhole;
}

/** One agent's bad answer must not fail the scrape of the whole fleet. */
function decode(p4info: P4Info, entities: Uint8Array): LiveState {
  try {
    return liveState(p4info, unpackEntities(entities));
  } catch (error) {
    throw invalid(`an agent's answer cannot be decoded (${messageOf(error)})`);
  }
}

function unlessBug(error: unknown): undefined {
  if (!(error instanceof FleetError)) throw error;
}
