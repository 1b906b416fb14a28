import type { Program } from "../../p4/program.ts";
import type { Script } from "./rehearsal.ts";
import type { Packet } from "./trial.ts";

/** A switch on which programs take turns, alone or linked. */
export interface Stage {
  /** Such as "linked on bmv2". */
  name: string;
  /** Replaces the program before, with fresh state. */
  load(program: Program, script: Script): Promise<void>;
  /** Sends a packet and returns what has left, once that is `count` frames or `patienceMs` have passed. */
  exchange(packet: Packet, count: number, patienceMs: number): Promise<string[]>;
  counts(): Promise<string[]>;
  /** Frames that left after the last exchange, or that the fabric dropped. */
  strays(): Promise<string[]>;
  /** Whether a program has killed a switch that it shares. Alone, it may. */
  isBreached(): boolean;
  stop(): Promise<void>;
}
