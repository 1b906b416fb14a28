import { once } from "node:events";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { type LiveState, liveState } from "../../p4/entries/live-state.ts";
import { FleetError } from "../../p4/fleet-error.ts";
import type { AnswerRequest } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { defineIndex } from "../state/fleet.ts";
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
  reading.tallies = await session?.ask("").catch(unlessBug);
  if (!session || !reading.tallies) return;
  let isWhole = true;
  for (const nf of reading.residents) {
    if (deadline.aborted) return;
    try {
      const { p4info } = fleet.programs.resolve(nf.status.loaded?.program ?? "");
      if (p4info.counters.length + p4info.directCounters.length === 0) continue;
      const { entities } = await session.ask(nf.metadata.uid);
      reading.functions.set(nf, liveState(p4info, unpackEntities(entities)));
    } catch (error) {
      unlessBug(error);
      isWhole = false;
    }
  }
  reading.isWhole = isWhole;
}

function unlessBug(error: unknown): undefined {
  if (!(error instanceof FleetError)) throw error;
}
