import { seeded } from "../../bmv2/switch/seeded.ts";
import { suits } from "../schedule.ts";
import { CHANGES } from "./changes.ts";
import { RELINK_STAGES, type Stage, TRANSFER_STAGES } from "./stages.ts";

const ROUNDS_PER_SEED = 3;
/** Most stages last only some milliseconds. */
const DELAYS_MS = [0, 0, 0, 0, 1, 2, 5, 10, 30, 100];
/** The longer ones outlast the 2 s in which an NF must serve again, and the time for which an agent lets its switch be silent. */
const DURATIONS_MS = [50, 300, 1000, 3500, 3500, 6000];

/** The part that each of these faults takes away. */
export const PARTS = {
  "kill the leader": "controller",
  "freeze the leader": "controller",
  "kill an agent": "agent",
  "freeze an agent": "agent",
  "cut an agent from the controller": "agent",
  "cut an agent from its switch": "agent",
  "fill an agent's disk": "agent",
  "kill a switch": "switch",
  "freeze a switch": "switch",
} as const;
type Kind = keyof typeof PARTS;

/** One change to an NF with state, and one fault in the middle of it. */
export interface Round {
  readonly change: string;
  /** Chooses among the switches that the change could use. */
  readonly choice: number;
  readonly kind: Kind;
  /** Whose agent or switch it is. In a relink the two are the same. */
  readonly side: "donor" | "heir";
  /** The fault comes `delayMs` after this stage has begun. */
  readonly cue: Stage;
  readonly delayMs: number;
  readonly forMs: number;
}

export function roundsOf(seed: number): Round[] {
  const { below, pick } = seeded(seed);
  const kinds = (Object.keys(PARTS) as Kind[]).filter((kind) => suits(kind, seed));
  // The promise is above all about deaths, so those are twice as likely.
  const weighted = [...kinds, ...kinds.filter((kind) => kind.startsWith("kill"))];
  return Array.from({ length: ROUNDS_PER_SEED }, () => {
    const change = pick(Object.keys(CHANGES));
    return {
      change,
      choice: below(2),
      kind: pick(weighted),
      side: pick(["donor", "heir"] as const),
      cue: pick<Stage>(CHANGES[change].isRelink ? RELINK_STAGES : TRANSFER_STAGES),
      delayMs: pick(DELAYS_MS),
      forMs: pick(DURATIONS_MS),
    };
  });
}
