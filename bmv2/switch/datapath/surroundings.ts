import type { CounterArray, LearnList, Register, ResolvedTable } from "../../json/program.ts";
import type { Call, Entry } from "./match-table.ts";

export interface Replica {
  port: number;
  instance: number;
}

export type Waiter = "original" | "resubmitted" | "recirculated" | "clone" | "replica";

/** What a packet meets on its way, in order. */
export type TraceEvent =
  /** The parser has run, or a copy has reached egress. `instanceType` is v1model's. */
  | { kind: "ingress" | "egress"; port: number; instanceType: number }
  /** The action is about to run. A miss has no entry, and no call unless the table has a default. */
  | { kind: "table"; table: ResolvedTable; entry: Entry | undefined; call: Call | undefined }
  | { kind: "count"; counter: CounterArray; index: number }
  /** There is no value if the index is outside the register, and then the access has no effect. */
  | { kind: "register"; access: "read" | "write"; register: Register; index: number; value: bigint | undefined }
  /** Ingress is over, and has raised a digest. */
  | { kind: "digest"; list: LearnList; values: bigint[] }
  /** The packet waits its turn, or a copy of it does. Its events go on after the `resume` with the same `pass`. */
  | { kind: "wait"; pass: number; as: Waiter }
  | { kind: "resume"; pass: number }
  /** Egress is over, and the checksums are updated. */
  | { kind: "deparse" }
  | { kind: "drop"; reason: string };

/** The switch around a program. None of these may hand the engine another packet before it returns. */
export interface Surroundings {
  dropPort: number;
  priorityQueues: number;
  /** Microseconds since the switch started. */
  nowUs(): number;
  /** As `Math.random`. */
  random(): number;
  multicastGroup(id: number): readonly Replica[];
  cloneSession(id: number): readonly Replica[];
  /** The frame is the receiver's to keep. */
  transmit(port: number, frame: Uint8Array): void;
  digest(list: LearnList, values: bigint[]): void;
  /** Gets the text of each `log_msg`. */
  log?: ((text: string) => void) | undefined;
  /** Told why a packet was dropped where BMv2 would abort or hang. */
  fault?: ((reason: string) => void) | undefined;
  /** Receives trace events. Without it, the compiled code has no tracing. */
  trace?: ((event: TraceEvent) => void) | undefined;
}
