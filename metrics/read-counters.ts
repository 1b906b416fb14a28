import { invalid, messageOf } from "../base/fleet-error.ts";
import { unpackEntities } from "../p4/entries/encode.ts";
import { type LiveState, liveState } from "../p4/entries/live-state.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import type { RuleTally } from "../proto/gen/p4fleet/v1/agent_pb.ts";

/** How long a scrape waits for counters: well within Prometheus's default timeout of 10 s. */
export const READ_TIMEOUT_MS = 3000;

interface Answer {
  entities?: Uint8Array;
  rules?: Partial<Omit<RuleTally, "$typeName">>[];
  losses?: { uid?: string; packets?: Record<string, bigint> }[];
}

/** One switch's counters, as far as they have been read. */
export interface Reading<Nf> {
  /** The NFs that are loaded, by uid. */
  readonly residents: ReadonlyMap<string, Nf>;
  fabric?: Answer;
  readonly functions: Map<Nf, LiveState>;
  isWhole: boolean;
}

export function emptyReading<Nf>(residents: [uid: string, nf: Nf][]): Reading<Nf> {
  return { residents: new Map(residents), functions: new Map(), isWhole: false };
}

interface Source<Nf> {
  /** Asks for the fabric's counters, and for the live entities of the NF `uid` unless that is empty. */
  ask(uid: string): Promise<Answer>;
  p4infoOf(nf: Nf): P4Info;
  /** Whether to go on to the next NF after this error. Without it, any error ends the reading. */
  canSkip?(error: unknown): boolean;
}

/**
 * Fills `reading` in place, so that a caller who stops waiting at the `deadline` has what came before it.
 * It asks one question at a time, so that a slow switch is left with no queue of them.
 */
export async function readInto<Nf>(reading: Reading<Nf>, source: Source<Nf>, deadline: AbortSignal): Promise<void> {
  reading.fabric = await source.ask("");
  let isWhole = true;
  for (const [uid, nf] of reading.residents) {
    if (deadline.aborted) return;
    try {
      const p4info = source.p4infoOf(nf);
      if (p4info.counters.length + p4info.directCounters.length > 0)
        reading.functions.set(nf, decode(p4info, await source.ask(uid)));
    } catch (error) {
      if (!source.canSkip?.(error)) throw error;
      isWhole = false;
    }
  }
  reading.isWhole = isWhole;
}

/** Bad bytes are a FleetError, because one agent's answer must not fail the scrape of the whole fleet. */
function decode(p4info: P4Info, { entities = new Uint8Array() }: Answer): LiveState {
  try {
    return liveState(p4info, unpackEntities(entities));
  } catch (error) {
    throw invalid(`an agent's answer cannot be decoded (${messageOf(error)})`);
  }
}
