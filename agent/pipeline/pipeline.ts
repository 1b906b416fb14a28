import { createHash } from "node:crypto";
import type { StateShape } from "../../bmv2/link/channel/gate.ts";
import type { ChannelOptions } from "../../bmv2/link/channel/parts.ts";
import type { Driver } from "../../drivers/driver.ts";
import type { Answer } from "../../metrics/counters.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Blobs } from "../data-folder.ts";
import type { Steering } from "../fabric/steering.ts";
import type { Settings } from "../options.ts";
import type { createProber } from "../probes/prober.ts";
import type { StateContext } from "../state/loaded.ts";
import type { NfStates } from "../state/states.ts";
import type { Notice, RefusedRule } from "../status.ts";
import type { PipelineRecord, ReadBack } from "../stored-state.ts";
import type { Entries, Section } from "../tables/section.ts";
import { createShadowTable, type ShadowTable } from "../tables/shadow-table.ts";
import type { WrittenNfs } from "../written/written-nfs.ts";
import type { PushLimiter } from "./push-limiter.ts";

/** A program that can run in the agent's mode. It has `state` if a pipeline would be given a channel to its registers. */
export type Admitted = Program & { readonly state?: StateShape | undefined };

/** A resident, decoded as far as it can be. With an error it gets no traffic, and with no program it is not loaded. */
export interface Nf {
  readonly resident: Resident;
  readonly program?: Admitted;
  readonly entries?: Entries;
  readonly error?: string;
}

/** A pipeline of ours on the switch, with the shadow tables of its fabric and, by uid, of its residents. */
export interface Pipeline {
  readonly record: PipelineRecord;
  readonly fabric: ShadowTable;
  readonly residents: ReadonlyMap<string, ShadowTable>;
}

/** The states in which the switch must be read before anything is written. */
export type Unread = { readonly kind: "unknown" | "uncommitted"; readonly last?: Pipeline };

/** What the agent knows of its switch. reconciler.ts says what each state means, and what follows it. */
export type SwitchState =
  | Unread
  | { readonly kind: "empty" }
  | { readonly kind: "replaceable"; readonly isRepair?: boolean }
  | { readonly kind: "running"; readonly pipeline: Pipeline };

/** Cuts a resident off from traffic, until its program or entries change or the agent reconnects. */
export interface Quarantine {
  readonly resident: Resident;
  readonly part: "program" | "entries";
  readonly error: string;
}

export interface StepOutcome {
  readonly state: SwitchState;
  readonly quarantines?: Quarantine[];
}

export interface FillOutcome {
  readonly quarantines: Quarantine[];
  /** The rules and paths that lack an entry which the switch refused. The others work. */
  readonly refusedRules?: RefusedRule[];
  /** What the switch said, if it refused the fabric's own entries. No resident is at fault for those. */
  readonly fabricError?: string;
}

/** What a step works with. `blobs`, `steering` and `nfs` stay as they are though a new Assignment is stored meanwhile. */
export interface SyncContext extends StateContext {
  readonly states: NfStates;
  readonly written: WrittenNfs;
  readonly mode: Mode;
  readonly pushes: PushLimiter;
  readonly blobs: Blobs;
  readonly steering: Steering;
  readonly nfs: readonly Nf[];
  /** Whether the switch should hold this very Assignment already, so that any difference is drift. */
  readonly isInSync: boolean;
  notify(notice: Notice): void;
}

/** All that differs between a Shared target and a Dedicated one. */
export interface Mode {
  /** Goes into every cookie, so that a pipeline of another mode is not taken for ours. */
  readonly cookieSeed: string;
  /** The digest of the fabric that it links residents with, if any. */
  readonly fabricDigest?: string;
  /** The fabric's part of a pipeline. It is empty where there is no fabric. */
  fabricOf(record: PipelineRecord): Section;
  /** How many bytes the fabric adds to each packet that a resident counts. */
  readonly overheadBytes: number;
  /** Whether a resident's program stays loaded while its entries are bad. */
  readonly loadsWithBadEntries: boolean;
  /** What becomes of the running pipeline when a push is refused, in words for the user. */
  readonly afterRefusedPush: string;
  describe(settings: Settings): { dedicated: boolean; cpuPort: number };
  createProber: typeof createProber;
  sectionOf(slot: number, p4info: P4Info): Section;
  /** Why a resident cannot have its slot, given those that come before it in the Assignment. */
  slotError(slot: number, earlier: readonly Resident[]): string | undefined;
  /** The program as `build` takes it. It rejects if the program cannot run in this mode. */
  admit(program: Program, driver: Driver): Promise<Admitted>;
  needsPush(context: SyncContext, state: SwitchState): boolean;
  /** The program to push, or the quarantine of the newcomer that keeps it from being built. */
  build(context: SyncContext, newcomers: readonly Nf[], channel: ChannelOptions): Promise<Program | Quarantine>;
  /** The multicast groups and clone sessions that will outlive a pipeline, for the record of the next. */
  orphansAfter?(context: SyncContext, old: Pipeline): Promise<PipelineRecord["orphans"]>;
  /** Runs just before the switch is sent a pipeline. */
  beforePush?(context: SyncContext): Promise<void>;
  /** Leads traffic through the `serving` residents, and cuts off the others. */
  steer(context: SyncContext, pipeline: Pipeline, serving: readonly Nf[]): Promise<FillOutcome>;
  /** Runs when the entries of a resident that was in use have been deleted. */
  afterVacate?(context: SyncContext): void;
  /** Reads the fabric's counters, as entities that would set them again and as an answer for the controller. */
  countersToCarry(context: SyncContext, staying: PipelineRecord["residents"]): Promise<Entity[]>;
  countersToReport(context: SyncContext, loaded: Resident[]): Promise<Answer>;
}

type Occupant = Pick<PipelineRecord["residents"][number], "uid" | "slot" | "program">;

/** A cookie depends only on the fabric, programs and CPU ports, so an agent that has lost its records still knows the pipeline it wants. */
function cookieOf(
  { residents, cpuPort, ioPort, fabric, twin }: Omit<PipelineRecord, "cookie" | "serial">,
  { cookieSeed }: Mode,
): bigint {
  const parts = residents
    .map(({ slot, uid, program, cpuPort }) => [slot, uid, program, cpuPort ?? []].flat().join(" "))
    .sort();
  if (cpuPort !== undefined) parts.push(`channel on ${cpuPort}`);
  if (ioPort !== undefined) parts.push(`packet I/O on ${ioPort}`);
  if (fabric !== undefined) parts.push(`fabric ${fabric}`);
  if (twin) parts.push("twin");
  const hash = createHash("sha256").update([cookieSeed, ...parts].join("\n"));
  return hash.digest().readBigUInt64BE() || 1n;
}

/**
 * The record of the next push, which has exactly the residents whose programs are good. They are given packet I/O, and
 * those with registers a channel, unless `isCurrent` is false, which describes what the first release would have pushed.
 */
export function wantedRecord(context: SyncContext, isCurrent = true): PipelineRecord {
  const { nfs, folder, mode, settings } = context;
  const { pipeline, pending } = folder.state;
  const { dedicated } = mode.describe(settings);
  const hasIo = isCurrent && settings.driver.registers === "channel";
  const residents = nfs.flatMap(({ resident, program: admitted }) => {
    const { uid, slot, program } = resident;
    const cpuPort = hasIo && dedicated ? cpuPortToBuild(context, resident) : undefined;
    return admitted ? { uid, slot, program, state: isCurrent ? admitted.state : undefined, cpuPort } : [];
  });
  const cpuPort = residents.some(({ state }) => state) ? settings.cpuPort : undefined;
  const ioPort = hasIo && (!dedicated || residents.length > 0) ? settings.cpuPort : undefined;
  const serial = Math.max(pipeline?.serial ?? 0, pending?.serial ?? 0) + 1;
  const content = { residents, cpuPort, ioPort, fabric: isCurrent ? mode.fabricDigest : undefined };
  return { cookie: cookieOf(content, mode), serial, ...content };
}

/** The same programs under another cookie, so that the agent can tell the pipeline from the one that it replaces. */
export function twinOf(record: PipelineRecord, mode: Mode): PipelineRecord {
  const twin = { ...record, twin: true } as const;
  return { ...twin, cookie: cookieOf(twin, mode) };
}

/** A new `cpuPort` waits for the NF's next load, if a push would now lose its registers. */
function cpuPortToBuild({ folder, states }: SyncContext, resident: Resident): number | undefined {
  const { pipeline } = folder.state;
  const loaded = hasResident(pipeline, resident) ? pipeline?.residents[0] : undefined;
  const isStuck = loaded?.state && !states.loaded.isPortable(resident.uid) && !resident.discardsState;
  return isStuck ? loaded.cpuPort : resident.cpuPort;
}

/** Whether a pipeline's packet I/O is built for another CPU port than the agent's, and a push to mend that loses no registers. */
export const hasStaleIoPort = (record: PipelineRecord, wanted: PipelineRecord): boolean =>
  record.ioPort !== undefined && record.ioPort !== wanted.ioPort && record.cpuPort === undefined;

export function hasResident(record: PipelineRecord | undefined, { uid, slot, program }: Occupant): boolean {
  return record?.residents.some((each) => each.uid === uid && each.slot === slot && each.program === program) ?? false;
}

/** A pipeline's ids are unknown if it was pushed with another fabric or in another mode, or its programs are lost. */
export function hasKnownIds({ blobs, mode }: SyncContext, record: PipelineRecord): boolean {
  const hasKnownFabric = record.fabric === undefined || record.fabric === mode.fabricDigest;
  const hasPrograms = record.residents.every(({ program }) => blobs.has(program));
  return record.cookie === cookieOf(record, mode) && hasKnownFabric && hasPrograms;
}

export function readBackOf({ folder }: SyncContext, { serial }: PipelineRecord): ReadBack {
  const { readBack } = folder.state;
  return readBack?.serial === serial ? readBack : { serial, defaults: {}, written: {}, isRepair: false };
}

/** A pipeline with empty shadow tables. Its ids must be known. `isInSync` is as for `createShadowTable`. */
export function openPipeline(context: SyncContext, record: PipelineRecord, isInSync: boolean): Pipeline {
  const { blobs, mode, folder } = context;
  const { keepsOrder, dialect } = context.settings.driver;
  const background = { ...readBackOf(context, record), dialect };
  const residents = record.residents.map(({ uid, slot, program }): [string, ShadowTable] => {
    const { p4info } = unpackProgram(blobs.get(program) ?? new Uint8Array());
    return [uid, createShadowTable(mode.sectionOf(slot, p4info), isInSync, keepsOrder, background)];
  });
  return {
    record,
    // The taps that a killed agent has left are no drift.
    fabric: createShadowTable(mode.fabricOf(record), isInSync && !folder.state.taps, keepsOrder, background),
    residents: new Map(residents),
  };
}

export const shadowsOf = ({ fabric, residents }: Pipeline): ShadowTable[] => [fabric, ...residents.values()];

export const runningIn = (state: SwitchState): Pipeline | undefined =>
  state.kind === "running" ? state.pipeline : undefined;
