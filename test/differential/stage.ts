import type { Program } from "../../p4/program.ts";
import type { createInbox } from "../bmv2/switch/rig.ts";
import type { Script } from "./rehearsal.ts";
import type { Packet } from "./trial.ts";

/** A switch on which programs take turns: alone, linked, or on a Dedicated target. */
export interface Stage {
  /** Such as "linked on bmv2". */
  name: string;
  /** Replaces the program before, with fresh state. */
  load(program: Program, script: Script): Promise<void>;
  /** Sends a packet for which `count` frames should leave. */
  send(packet: Packet, count: number): Promise<void>;
  /** Has the agent push another pipeline, and sends these packets while the program's gate is shut. */
  pushAmid?(packets: Packet[]): Promise<void>;
  /** The frames that have left, by the program's own ports. */
  left: ReturnType<typeof createInbox<string>>;
  counts(): Promise<string[]>;
  /** The register cells that are not zero. Only an agent can read them. */
  cells?(): Promise<string[]>;
  /** The packets that were dropped on the program's behalf. It resolves once late frames have had time to leave. */
  losses(): Promise<string[]>;
  /** Whether a program has killed a switch that it shares. Alone, it may. */
  isBreached(): boolean;
  stop(): Promise<void>;
}
