import pLimit from "p-limit";
import { FleetError } from "../../base/fleet-error.ts";
import type { Answer } from "../../metrics/counters.ts";
import { packEntities, unpackEntities } from "../../p4/entries/encode.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Resident, Writer } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { MtuWatch, type PortMtus, smallestMtus } from "../fabric/mtus.ts";
import { createPortMeter, samplePorts } from "../fabric/ports.ts";
import { createRateMeter, type RuleRates } from "../fabric/rates.ts";
import { inForce, linksInUse, nextExpiryMs } from "../fabric/steering.ts";
import type { Tap } from "../fabric/taps.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Prober, Probing } from "../probes/prober.ts";
import { Blocked, CommitRefused, type Holding } from "../status.ts";
import { counterIn, noneIfRefused, readCounters, readLive, withOverhead } from "../tables/read-section.ts";
import { renumber, type Section } from "../tables/section.ts";
import type { ShadowTable } from "../tables/shadow-table.ts";
import { EntitySet } from "../written/entity-set.ts";
import { attach } from "./attach.ts";
import { createCatalog, versionOf } from "./catalog.ts";
import { edit, fillDigests } from "./fill.ts";
import {
  hasResident,
  type Nf,
  type Pipeline,
  type Quarantine,
  runningIn,
  type StepOutcome,
  type SwitchState,
  type SyncContext,
  shadowsOf,
  type Unread,
} from "./pipeline.ts";
import { push } from "./push.ts";
import { PushLimiter } from "./push-limiter.ts";
import { recordConverged, reportLeftOut, unreadableIn } from "./read-back.ts";

/*
 * The reconciler takes one step at a time. The switch's state picks the step, which returns the next state and
 * the residents to quarantine. The switch has converged when a fill quarantines nobody, or no step is left.
 *
 *   State        The switch                                       Step
 *   unknown      must be read before anything is written          attach
 *   uncommitted  is unknown, and has refused a COMMIT             attach, which fails until a COMMIT succeeds
 *   empty        has no pipeline                                  push, if the mode needs one
 *   replaceable  has a pipeline that the agent cannot keep        push, if the mode needs one
 *   running      runs our pipeline, as its shadow tables show it  push if the mode or an edit needs one, or else fill
 *
 * A new session, an audit, a refused push and any error lead back to unknown. Its `last` pipeline is kept, so that
 * attach can tell drift from a change of the Assignment.
 */

const MAX_STRIKES = 2;

export interface Converged extends Holding {
  /** When the Assignment next changes by itself, in ms since 1970 on the controller's clock. */
  readonly untilMs: number;
  readonly probing: Probing;
  /** How many entries the switch holds. */
  readonly entries: number;
}

/** The switch as one loaded resident has it, while nothing else is done to it. */
export interface Turn {
  readonly context: SyncContext;
  readonly pipeline: Pipeline;
  readonly nf: Nf;
  readonly shadow: ShadowTable;
}

/** Owns what is on the switch. Its calls run one at a time, since a read means something else during a push. */
export interface PipelineReconciler {
  /** Makes the switch equal to the stored Assignment. It reads the switch first if `audit` is set or the session is new. */
  converge(session: Session, options: { audit: boolean }): Promise<Converged>;
  /** The fabric's counters, and the live entities of the resident `uid` unless that is empty. */
  answer(uid: string): Promise<Answer & { writers?: Writer[] | undefined }>;
  /** The rates of the metered rules, since an earlier call. */
  readRates(): Promise<RuleRates>;
  /** The counters of the switch's ports, with their rates. It may take a few seconds, in which other calls run. */
  readPorts(): Promise<Answer["ports"]>;
  /** The ports that were losing frames to their MTU at the last audit. */
  mtuFaults(): { port: number; mtu: number; ofInterface: boolean }[];
  /** A resident's counters, as packed entities under its program's ids, and without the bytes that the fabric adds. */
  exportCounters(uid: string): Promise<Uint8Array>;
  importCounters(uid: string, packed: Uint8Array, how: "set" | "add"): Promise<void>;
  /** Runs `work` for a resident's client. It must be short, since all else waits for it. */
  takeTurn<T>(uid: string, work: (turn: Turn) => Promise<T>): Promise<T>;
  /** Reads the switch between two syncs. */
  withSession<T>(read: (session: Session) => Promise<T>): Promise<T>;
  /** Gives the switch the taps that are wanted now. */
  resteer(): Promise<void>;
  /** Runs `change`, which replaces what the resident's clients wrote, and makes the switch equal to the result. */
  resync(uid: string, change: (nf: Nf) => unknown): Promise<void>;
}

/** What the reconciler needs of the agent's other parts. */
interface Surroundings {
  readonly prober: Prober;
  /** Asks for a `converge`, whose result is reported. */
  wake(): void;
  streamLossesOf(uid: string): Partial<Record<string, number>>;
  /** The controller's time, by which residents and rules expire. */
  now(): number;
  interfaceMtus(): PortMtus;
  tapsAmong(residents: readonly Resident[]): Tap[];
}

export function createPipelineReconciler(
  parts: Pick<SyncContext, "settings" | "mode" | "folder" | "states" | "written" | "notify" | "reportReset">,
  { prober, wake, streamLossesOf, now, interfaceMtus, tapsAmong }: Surroundings,
): PipelineReconciler {
  const { settings, mode, folder, states, written } = parts;
  const mutex = pLimit(1);
  const decode = createCatalog(mode, settings);
  const meter = createRateMeter();
  const mtuWatch = new MtuWatch();
  const firstGeneration = folder.state.assignment?.generation;
  /** The quarantines in force, by their residents' versions. */
  const quarantined = new Map<string, Quarantine>();
  /** How often each version has been quarantined, where another try takes a push. */
  const strikes = new Map<string, number>();
  // A staged push leaves the old pipeline forwarding, so one more try costs little.
  const pushes = new PushLimiter(settings.driver.stages ? 3 : 2, () => performance.now());
  /** What was last said to be unreadable, by uid. */
  let unreadable: ReadonlyMap<string, string> = new Map();
  /** Why some residents run on with the entries that they had, by uid. */
  let refusedEdits: ReadonlyMap<string, string> = new Map();
  let refusedRules: Holding["refusedRules"] = [];
  let state: SwitchState = { kind: "unknown" };
  /** The context of the latest step. */
  let context: SyncContext | undefined;

  function withQuarantine(nf: Nf): Nf {
    const { part, error = nf.error } = quarantined.get(versionOf(nf.resident)) ?? {};
    if (error === undefined) return nf;
    const isLoaded = part !== "program" && mode.loadsWithBadEntries;
    return { resident: nf.resident, program: isLoaded ? nf.program : undefined, error };
  }

  function quarantine(each: Quarantine): void {
    const version = versionOf(each.resident);
    quarantined.set(version, each);
    if (each.part === "program" || !mode.loadsWithBadEntries) strikes.set(version, (strikes.get(version) ?? 0) + 1);
  }

  /** A new session may be with a switch that has been mended. One that only keeps reconnecting must not be pushed each time. */
  function forgive(): void {
    for (const version of quarantined.keys())
      if ((strikes.get(version) ?? 0) < MAX_STRIKES) quarantined.delete(version);
    pushes.noteReconnected();
  }

  function reportUnreadable(context: SyncContext, pipeline: Pipeline | undefined): string {
    const before = unreadable;
    unreadable = unreadableIn(context, pipeline);
    for (const [uid, message] of unreadable)
      if (before.get(uid) !== message) context.notify({ uid, warning: true, reason: "Unreadable", message });
    return [...unreadable.values()].join(". ");
  }

  /** Takes the next step, and returns undefined if the switch has converged. */
  async function step(context: SyncContext): Promise<StepOutcome | undefined> {
    if (isUnread(state)) return attach(context, state);
    const pipeline = runningIn(state);
    // Gates come first, since a push can carry only the state of an NF that has been started.
    if (pipeline) await states.sync(context, pipeline.record);
    if (mode.needsPush(context, state))
      return (await written.dropUncarried(context.nfs)) ? { state } : prober.pushing(() => push(context, state));
    if (!pipeline) return undefined;
    const edited = await edit(context, pipeline);
    if (edited === "stage") return prober.pushing(() => push(context, state));
    const { quarantines, fabricError } = edited;
    refusedEdits = edited.refusedEdits;
    refusedRules = edited.refusedRules ?? [];
    await fillDigests(context, pipeline);
    if (quarantines.length > 0 || written.needsMerge) return { state, quarantines };
    if (!fabricError) return undefined;
    throw new Blocked(
      "RuleRefused",
      `${fabricError}; the fabric's tables may be full, so remove an NF with many ports`,
    );
  }

  async function converge(session: Session): Promise<Converged> {
    const { assignment } = folder.state;
    const { blobs } = folder;
    const assigned = inForce(assignment, now());
    const portMtus = smallestMtus(assigned.portMtus, interfaceMtus());
    const steering = { ...assigned, portMtus, taps: tapsAmong(assigned.residents) };
    const decoded = await decode(steering.residents, blobs);
    const versions = new Set(steering.residents.map(versionOf));
    for (const byVersion of [quarantined, strikes])
      for (const version of byVersion.keys()) if (!versions.has(version)) byVersion.delete(version);
    const isInSync = assignment?.generation === firstGeneration && nextExpiryMs(inForce(assignment, 0)) > now();

    let wasRead = false;
    for (;;) {
      const nfs = (await written.merge(decoded, assignment?.residents ?? [])).map(withQuarantine);
      context = { ...parts, session, blobs, steering, isInSync, nfs, pushes };
      const outcome = await step(context);
      if (!outcome) break;
      wasRead = isUnread(state) ? true : wasRead && runningIn(outcome.state) === runningIn(state);
      state = outcome.state;
      for (const each of outcome.quarantines ?? []) quarantine(each);
    }
    pushes.noteConverged();
    const pipeline = runningIn(state);
    if (pipeline) await recordConverged(context, pipeline, wasRead);
    return {
      generation: assignment?.generation ?? 0n,
      residents: context.nfs.map(
        ({ resident, error = refusedEdits.get(resident.uid) ?? states.errorOf(resident.uid) }) => ({
          uid: resident.uid,
          loaded: hasResident(pipeline?.record, resident),
          error,
        }),
      ),
      refusedRules,
      unreadable: reportUnreadable(context, pipeline),
      untilMs: nextExpiryMs(steering),
      probing: {
        endpointPorts: steering.endpointPorts,
        linksInUse: linksInUse(steering),
        watchedPorts: assignment?.watchedPorts ?? [],
        detours: pipeline?.record.fabric ? steering.detours : undefined,
      },
      entries: pipeline ? shadowsOf(pipeline).reduce((sum, shadow) => sum + shadow.size(), 0) : 0,
    };
  }

  function convergeOrDistrust(session: Session): Promise<Converged> {
    return converge(session).catch((error) => {
      state = distrust(state);
      if (error instanceof CommitRefused) state = { ...state, kind: "uncommitted" };
      // When even the bare fabric is refused, the residents were not at fault.
      if (error instanceof Blocked && error.reason === "PushFailed")
        for (const each of [quarantined, strikes]) each.clear();
      throw error;
    });
  }

  /** The switch as the last sync left it. */
  function running(): { context: SyncContext; pipeline: Pipeline | undefined; loaded: Resident[] } {
    if (isUnread(state) || !context || context.session.ended.aborted) {
      const message = `the agent of ${settings.name} cannot read its switch; describe the target to see why`;
      throw new FleetError("unavailable", message);
    }
    const pipeline = runningIn(state);
    const loaded = context.steering.residents.filter((resident) => hasResident(pipeline?.record, resident));
    return { context, pipeline, loaded };
  }

  function turnOf(uid: string): Turn {
    const { context, pipeline, loaded } = running();
    const nf = context.nfs.find(({ resident }) => resident.uid === uid && loaded.includes(resident));
    const shadow = pipeline?.residents.get(uid);
    if (pipeline && nf && shadow) return { context, pipeline, nf, shadow };
    throw new FleetError("not_found", `the NF is not loaded on ${settings.name}`);
  }

  const agentLossesOf = (uid: string) => ({ ...streamLossesOf(uid), held: states.loaded.get(uid)?.gate.lost });

  async function answer(uid: string): ReturnType<PipelineReconciler["answer"]> {
    const { context, loaded } = running();
    const turn = uid ? turnOf(uid) : undefined;
    const section = turn?.shadow.section;
    const live =
      section && (await readLive(context.session, section, mode.overheadBytes, reportLeftOut(context, uid, section)));
    const writers = turn && live?.map((entity) => writerOf(entity, turn.nf, turn.shadow.section));
    const { rules, ports, losses = [] } = await mode.countersToReport(context, loaded);
    return {
      entities: live && packEntities(live),
      writers,
      rules,
      ports,
      losses: withAgentLosses(losses, loaded, agentLossesOf),
    };
  }

  async function readRates(): Promise<RuleRates> {
    const { context, pipeline } = running();
    if (!pipeline) return [];
    const { session, steering } = context;
    return meter({
      session,
      serial: pipeline.record.serial,
      rules: steering.rules,
      pairs: folder.state.numbering.tallies,
    });
  }

  async function exportCounters(uid: string): Promise<Uint8Array> {
    const { context, shadow } = turnOf(uid);
    const counters = await readCounters(context.session, shadow.section, reportLeftOut(context, uid, shadow.section));
    return packEntities(
      counters.map((each) => renumber(withOverhead(each, -mode.overheadBytes), shadow.section.toProgram)),
    );
  }

  async function importCounters(uid: string, packed: Uint8Array, how: "set" | "add"): Promise<void> {
    const { context, shadow } = turnOf(uid);
    const entities = unpackEntities(packed)
      .filter(({ entity }) => entity.case === "counterEntry" || entity.case === "directCounterEntry")
      .map((each) => renumber(withOverhead(each, mode.overheadBytes), shadow.section.toSwitch));
    if (how === "add" && entities.length > 0) addTo(entities, await readCounters(context.session, shadow.section));
    // Refusals are ignored: they are for counters and entries that this version of the NF does not have.
    await context.session.write(entities.map((entity) => ({ type: Update_Type.MODIFY, entity })));
  }

  return {
    converge: (session, { audit }) =>
      mutex(async () => {
        if (session !== context?.session) forgive();
        if (audit || session !== context?.session) state = distrust(state);
        const converged = await convergeOrDistrust(session);
        // A port whose MTU is new needs a first reading, from which to count.
        if (context && (audit || !mtuWatch.knows(context.steering))) {
          const ports = await samplePorts(context).then((sample) => sample.ports, noneIfRefused);
          mtuWatch.observe(ports, context.steering, performance.now());
        }
        return converged;
      }),
    answer: (uid) => mutex(answer, uid),
    readRates: () => mutex(readRates),
    readPorts: createPortMeter(() => mutex(() => samplePorts(running().context))),
    mtuFaults: () =>
      mtuWatch.faults().map((each) => ({ ...each, ofInterface: interfaceMtus()[each.port] === each.mtu })),
    exportCounters: (uid) => mutex(exportCounters, uid),
    importCounters: (uid, packed, how) => mutex(importCounters, uid, packed, how),
    takeTurn: (uid, work) => mutex(() => work(turnOf(uid))),
    withSession: (read) => mutex(() => read(running().context.session)),
    resteer: () => mutex(async () => void (await convergeOrDistrust(running().context.session).finally(wake))),
    resync: (uid, change) =>
      mutex(async () => {
        const { context, nf } = turnOf(uid);
        await change(nf);
        await convergeOrDistrust(context.session).finally(wake);
      }),
  };
}

/** `entity` is under the program's own ids. */
function writerOf(entity: Entity, { entries }: Nf, section: Section): Writer {
  const identity = identityOf(renumber(entity, section.toSwitch));
  if (entries instanceof EntitySet && entries.written(identity)) return Writer.CLIENT;
  return entries?.items.has(identity) ? Writer.CONFIG : Writer.PROGRAM;
}

/** Adds to each of `counters`, in place, what the same counter has among `others`. */
function addTo(counters: readonly Entity[], others: readonly Entity[]): void {
  const counted = new Map(others.map((each) => [identityOf(each), counterIn(each)]));
  for (const each of counters) {
    const [data, more] = [counterIn(each), counted.get(identityOf(each))];
    if (!data || !more) continue;
    data.packetCount = BigInt.asIntN(64, data.packetCount + more.packetCount);
    data.byteCount = BigInt.asIntN(64, data.byteCount + more.byteCount);
  }
}

const isUnread = (state: SwitchState): state is Unread => state.kind === "unknown" || state.kind === "uncommitted";

const distrust = (state: SwitchState): Unread =>
  isUnread(state) ? state : { kind: "unknown", last: runningIn(state) };

/** Adds what the agent has lost of each resident's held packets and its controller's messages, once there is any. */
function withAgentLosses(
  losses: NonNullable<Answer["losses"]>,
  loaded: readonly Resident[],
  lossesOf: (uid: string) => Partial<Record<string, number>>,
): Answer["losses"] {
  const byUid = new Map(losses.map(({ uid, packets }) => [uid, packets]));
  for (const { uid } of loaded) {
    for (const [loss, count] of Object.entries(lossesOf(uid))) {
      const packets = byUid.get(uid);
      if (count) byUid.set(uid, { ...packets, [loss]: (packets?.[loss] ?? 0n) + BigInt(count) });
    }
  }
  return [...byUid].map(([uid, packets]) => ({ uid, packets }));
}
