import type { Program } from "../p4/program.ts";
import type { Dialect } from "./dialect.ts";
import type { Limits, Unsupported } from "./limits.ts";

/** What differs between P4Runtime servers. The agent acts on it, and the controller places NFs and checks configs by it. */
export interface Driver {
  /** The architecture that its targets have, unless the agent is told another. */
  readonly arch: string;
  /** Whether it can run the fabric, and so be Shared. */
  readonly shares: boolean;
  /**
   * Whether a saved pipeline takes entries while the old one forwards. If so a push is SAVE, Write,
   * COMMIT. Otherwise it is VERIFY_AND_COMMIT, then Write.
   */
  readonly stages: boolean;
  /** Whether it carries out a batch's updates in their order, which P4Runtime does not promise. */
  readonly keepsOrder: boolean;
  /** Whether multicast groups and clone sessions outlive a push, unseen. */
  readonly leaksReplication: boolean;
  /** Whether it receives on none of its ports while the interface of one is set down. The embedded switch never does so. */
  readonly stallsWhenPortIsDown?: boolean;
  /** How registers are reached, if they can be: through the CPU port, with code that is added to the program, or by P4Runtime. */
  readonly registers?: "channel" | "p4runtime";
  /** The lowest device id that it takes. */
  readonly firstDeviceId: bigint;
  readonly limits: Limits;
  /** Absent for a server that takes entities, and reads them back, as the specification says. */
  readonly dialect?: Dialect;
  /** Why it cannot load a program, such as one for another target or packed for another server. */
  refuses(program: Program): Unsupported | undefined;
  /** A program that it does not refuse, as this server wants it, to run alone. */
  pack(program: Program): Program;
  /** A program that forwards nothing, to push when an NF leaves a Dedicated target. */
  idle?(): Program;
}
