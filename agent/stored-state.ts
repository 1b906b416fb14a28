import { randomBytes, randomInt } from "node:crypto";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { type Assignment, AssignmentSchema } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { NO_NUMBERS, REPLICATION_IDS } from "./fabric/numbering.ts";

/** Raise it with any change that an older agent would misread. */
export const FORMAT = 2;

const assignment = z.codec(z.base64(), z.custom<Assignment>(), {
  decode: (text) => fromBinary(AssignmentSchema, Buffer.from(text, "base64")),
  encode: (message) => Buffer.from(toBinary(AssignmentSchema, message)).toString("base64"),
});

const stateShape = z.object({
  registers: z.array(z.object({ name: z.string(), width: z.int(), size: z.int() })).readonly(),
  loops: z.boolean(),
});

const pipelineRecord = z.object({
  cookie: z.codec(z.string().regex(/^\d+$/), z.bigint(), { decode: BigInt, encode: String }),
  /** Counts pushes, so that each gets replication ids of its own. */
  serial: z.int(),
  /** The keys in `numbering.replication` of the groups and sessions that earlier pipelines have left on the switch. */
  orphans: z.array(z.string()).optional(),
  residents: z.array(
    z.object({
      uid: z.string(),
      slot: z.int(),
      program: z.string(),
      /** Present if the pipeline has a channel to the resident's registers. */
      state: stateShape.optional(),
      /** Present if its gate starts shut: for the state of the pipeline before, or for a config's values or a transfer. */
      gate: z.enum(["carried", "shut"]).optional(),
      /** The number by which its program knows the CPU port, on a Dedicated target, whose pipeline is built for that. */
      cpuPort: z.int().optional(),
    }),
  ),
  /** The port that the channel was built for, if the pipeline has one. */
  cpuPort: z.int().optional(),
  /** The port that its NFs' packet I/O was built for. The first release's pipelines have none, and drop digests too. */
  ioPort: z.int().optional(),
  /** The digest of its fabric. A Dedicated target's pipeline has none, and the first release's does not say. */
  fabric: z.string().optional(),
  /** Present if it replaced a pipeline of the very same programs, from whose cookie its own must differ. */
  twin: z.literal(true).optional(),
});

/** What is known of a pipeline that its switch does not show. An agent that ignores it only writes more. */
const readBack = z.object({
  /** That of the pipeline's record. */
  serial: z.int(),
  /** The content that each default entry started with, by its identity, where the P4Info does not say. */
  defaults: z.record(z.string(), z.string()),
  /** A fingerprint of what was written to each part that the switch cannot read. */
  written: z.record(z.string(), z.string()),
  /** Whether it was pushed to make the tables readable, and they have not been since. That is then not tried again. */
  isRepair: z.boolean(),
});
export type ReadBack = z.infer<typeof readBack>;

const allocation = z.object({ next: z.int(), ids: z.record(z.string(), z.int()) });

export const storedState = z.object({
  /** Format 1 lacks only fields that are optional. */
  format: z.codec(z.literal([1, FORMAT]), z.literal(FORMAT), {
    decode: (): typeof FORMAT => FORMAT,
    encode: (format) => format,
  }),
  name: z.string(),
  credential: z.string(),
  /** What the ports' probe tokens are derived from. */
  secret: z.string(),
  assignment: assignment.optional(),
  /** The last pipeline that is known to be committed. */
  pipeline: pipelineRecord.optional(),
  /** One that was about to be pushed, and may be saved, committed or neither. */
  pending: pipelineRecord.optional(),
  readBack: readBack.optional(),
  numbering: z.object({
    tallies: allocation,
    spreads: allocation,
    replication: allocation,
    grants: z.record(z.string(), z.object({ groups: z.int(), sessions: z.int() })).optional(),
  }),
  /** The numbers of the captures' taps that the fabric may hold, if any. An agent that is killed leaves them to the next. */
  taps: z.array(z.int()).optional(),
  neighbours: z.array(z.object({ port: z.int(), heard: z.string(), up: z.boolean() })),
  /** The controller's time at one moment, with how far ahead the host's clock was then, and its boot id and uptime. */
  clock: z
    .object({ atMs: z.number(), skewMs: z.number(), boot: z.string().optional(), uptimeMs: z.number() })
    .optional(),
  /** The StateReset notices that the controller has yet to take. */
  resets: z.array(z.object({ uid: z.string(), message: z.string() })).optional(),
});

/** All that an agent remembers across restarts, apart from its blobs. */
export type StoredState = z.infer<typeof storedState>;

/** Which programs are in a pipeline. A resident that has left stays in it until the next push. */
export type PipelineRecord = z.infer<typeof pipelineRecord>;

export function firstState(name: string): StoredState {
  return {
    format: FORMAT,
    name,
    credential: randomBytes(32).toString("base64url"),
    secret: randomBytes(32).toString("base64url"),
    // The switch may hide groups that an earlier agent left, so ours start somewhere unlikely.
    numbering: { ...NO_NUMBERS, replication: { next: randomInt(REPLICATION_IDS), ids: {} } },
    neighbours: [],
  };
}

export function digestsOf(assignment: Assignment | undefined): string[] {
  return assignment?.residents.flatMap(({ program, entries }) => [program, ...entries]) ?? [];
}
