import { EventEmitter, once } from "node:events";
import { cached } from "../../../base/cached.ts";
import { same } from "../../../base/same.ts";
import type { ReportRequest, ResidentState } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { FinalCounters, RuleRates, Switches } from "../../reconcilers/reconciler.ts";
import { desiredState } from "../../reconcilers/steering/assignment.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Reader } from "../../state/tracker.ts";
import type { Store } from "../../store/store.ts";
import { Session } from "./session.ts";
import type { Candidate } from "./succession.ts";

/* Tracker topics for what agents have been sent and have reported, which is not part of any resource. */
const SENT = "!sent";
const targetTopic = (target: string): string => `!heard ${target}`;
const residentTopic = (uid: string): string => `!resident ${uid}`;
const refusalsTopic = (target: string): string => `!refusals ${target}`;
const finalCountersTopic = (uid: string): string => `!final counters ${uid}`;
const ratesTopic = (target: string): string => `!rates ${target}`;

const refusalsIn = cached(
  ({ refusedRules }: ReportRequest) => new Map(refusedRules.map(({ uid, path, reason }) => [uid || path, reason])),
);

/** Assignments that have been computed, and may be sent only once the state that they come from is on disk. */
export interface Batch {
  send(): void;
  discard(): void;
}

/** Keeps each connected agent's Assignment up to date, and knows how far each has got. */
export class Dispatch implements Switches {
  readonly drainMs = 250;
  readonly listeningSinceMs: number;
  onWork: () => void = () => {};

  readonly #sessions = new Map<string, Session>();
  readonly #readers = new Map<Session, Reader>();
  readonly #stale = new Set<Session>();
  /** Emits "progress" whenever an agent may have caught up. */
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The revision that the Assignments sent so far reflect. */
  #sentRevision = 0;

  constructor(
    private readonly fleet: Fleet,
    private readonly store: Pick<Store, "id" | "epoch">,
  ) {
    this.listeningSinceMs = fleet.now;
  }

  get isStale(): boolean {
    return this.#stale.size > 0 || this.#sentRevision < this.fleet.revision;
  }

  sessionOf(target: string): Session | undefined {
    return this.#sessions.get(target);
  }

  sessions(): Session[] {
    return [...this.#sessions.values()];
  }

  open(target: string, greeting?: Candidate): Session {
    const earlier = this.#sessions.get(target);
    if (earlier) this.close(earlier);
    const session = new Session(target, greeting);
    const reader: Reader = { topics: [], wake: () => this.#markStale(session) };
    this.#sessions.set(target, session);
    this.#readers.set(session, reader);
    this.#markStale(session);
    return session;
  }

  close(session: Session): void {
    const reader = this.#readers.get(session);
    if (!reader) return;
    this.fleet.tracker.forget(reader);
    this.#readers.delete(session);
    this.#stale.delete(session);
    this.#sessions.delete(session.target);
    session.close();
    this.acceptRates(session, new Map());
    this.#announceResidents(session.report?.residents ?? [], []);
    this.#announce(session);
  }

  acknowledge(session: Session, report: ReportRequest): void {
    const before = session.report;
    session.report = report;
    this.#announceResidents(before?.residents ?? [], report.residents);
    if (!same(before?.refusedRules ?? [], report.refusedRules)) this.fleet.tracker.touch(refusalsTopic(session.target));
    if (before?.generation !== report.generation || before.health?.state !== report.health?.state)
      this.#announce(session);
  }

  acceptRates(session: Session, rates: Session["rates"]): void {
    session.rates = rates;
    this.fleet.tracker.touch(ratesTopic(session.target));
  }

  rates(target: string, uid: string): RuleRates | undefined {
    this.fleet.tracker.read(ratesTopic(target));
    return this.#sessions.get(target)?.rates.get(uid);
  }

  acceptFinalCounters(session: Session, byUid: ReadonlyMap<string, FinalCounters>): void {
    for (const [uid, counters] of byUid) {
      session.finalCounters.set(uid, counters);
      this.fleet.tracker.touch(finalCountersTopic(uid));
    }
  }

  finalCounters(target: string, uid: string): FinalCounters | undefined {
    this.fleet.tracker.read(finalCountersTopic(uid));
    return this.#sessions.get(target)?.finalCounters.get(uid);
  }

  hasApplied(target: string, revision: number): boolean {
    this.fleet.tracker.read(targetTopic(target));
    if (revision > this.#sentRevision) {
      this.fleet.tracker.read(SENT);
      return false;
    }
    const session = this.#sessions.get(target);
    return session !== undefined && (session.isUpToDate || session.generation >= revision);
  }

  refusal(target: string, uidOrPath: string | number): string | undefined {
    this.fleet.tracker.read(refusalsTopic(target));
    const report = this.#sessions.get(target)?.report;
    return report && refusalsIn(report).get(uidOrPath);
  }

  resident(target: string, uid: string): ResidentState | undefined {
    this.fleet.tracker.read(residentTopic(uid));
    return this.#sessions.get(target)?.report?.residents.find((resident) => resident.uid === uid);
  }

  /** Resolves when every agent that can take an Assignment has applied `revision`, or when the signal aborts. */
  async allHold(revision: number, signal: AbortSignal): Promise<void> {
    const isBehind = (target: string): boolean =>
      this.sessionOf(target)?.canApply === true && !this.hasApplied(target, revision);
    // The check runs at every report, so it scans the whole fleet only when the known laggards have caught up.
    let laggards: string[] = [];
    const isDone = (): boolean => {
      for (let last = laggards.at(-1); last !== undefined && !isBehind(last); last = laggards.at(-1)) laggards.pop();
      if (laggards.length === 0) laggards = [...this.#sessions.keys()].filter(isBehind);
      return signal.aborted || laggards.length === 0;
    };
    while (!isDone()) await once(this.#events, "progress", { signal }).catch(() => {});
  }

  prepare(): Batch {
    const { fleet } = this;
    const generation = fleet.revision;
    const sessions = [...this.#stale];
    this.#stale.clear();
    const changed = sessions.flatMap((session) => {
      const desired = fleet.tracker.track(this.#readers.get(session), () => desiredState(fleet, session.target));
      return same(desired.assignment, session.wanted?.assignment) ? [] : [{ session, desired }];
    });
    return {
      send: () => {
        for (const { session, desired } of changed) {
          session.wanted = { generation, ...desired };
          const identity = { storeId: this.store.id, epoch: BigInt(this.store.epoch), generation: BigInt(generation) };
          session.outbox.put("assignment", {
            message: { case: "assignment", value: { ...identity, ...desired.assignment } },
          });
          this.#announce(session);
        }
        this.#sentRevision = generation;
        fleet.tracker.touch(SENT);
        this.#events.emit("progress");
      },
      discard: () => {
        for (const session of sessions) this.#markStale(session);
      },
    };
  }

  #markStale(session: Session): void {
    if (this.#readers.has(session)) this.#stale.add(session);
    this.onWork();
  }

  /** Wakes only the NFs whose reported state changed, so that a new NF does not have its neighbours reconciled. */
  #announceResidents(before: readonly ResidentState[], after: readonly ResidentState[]): void {
    if (same(before, after)) return;
    const earlier = new Map(before.map((state) => [state.uid, state]));
    for (const state of after) {
      if (!same(earlier.get(state.uid), state)) this.fleet.tracker.touch(residentTopic(state.uid));
      earlier.delete(state.uid);
    }
    for (const uid of earlier.keys()) this.fleet.tracker.touch(residentTopic(uid));
  }

  #announce({ target }: Session): void {
    this.fleet.tracker.touch(targetTopic(target));
    this.#events.emit("progress");
  }
}
