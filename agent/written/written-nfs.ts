import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { failedPrecondition, messageOf } from "../../base/fleet-error.ts";
import type { Program } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Settings } from "../options.ts";
import type { Entries, Section } from "../tables/section.ts";
import type { Layout } from "./entity-set.ts";
import { type Header, Journal, journaledIn, NO_LIFE } from "./journal.ts";
import { vocabularyOf } from "./validate.ts";
import { packP4Info, replay, WrittenNf } from "./written-nf.ts";

const FOLDER = "written";
const MAX_OWNERS_NAMED = 10;

/** A resident, with its program and its config's entries if those are good. */
interface Decoded {
  readonly resident: Resident;
  readonly program?: Program;
  readonly entries?: Entries;
}

export interface WrittenParts {
  readonly settings: Pick<Settings, "dataDir" | "slots" | "name">;
  sectionOf(slot: number, p4info: P4Info): Section;
  /** Raises a StateReset Event. */
  reportLoss(uid: string, message: string): Promise<void>;
}

/**
 * What clients have written to the switch's residents. It is kept by instance id, from a resident's first client until
 * the resident leaves the Assignment. Whatever changes an NF's set must hold the reconciler's mutex.
 */
export class WrittenNfs {
  readonly #nfs = new Map<string, WrittenNf>();
  /** The residents whose journals could not be read. */
  readonly #damaged = new Set<string>();
  readonly #layouts = new WeakMap<WrittenNf, { key: string; layout: Layout }>();
  readonly #queues = new Map<string, { queue: LimitFunction; calls: number }>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The residents that had a program and entries at the last merge. */
  #usable = new Set<string>();

  private constructor(private readonly parts: WrittenParts) {}

  static async open(parts: WrittenParts): Promise<WrittenNfs> {
    const all = new WrittenNfs(parts);
    const { dataDir, name } = parts.settings;
    try {
      for (const uid of await journaledIn(join(dataDir, FOLDER))) {
        const journal = all.#journalOf(uid);
        const stored = await journal.read();
        if (!stored) all.#damaged.add(uid);
        else all.#nfs.set(uid, new WrittenNf(journal, stored.header, [...replay(new Map(), stored.updates).values()]));
      }
    } catch (error) {
      throw failedPrecondition(
        `the agent of ${name} cannot use the data folder ${dataDir}: ${messageOf(error)}; give it another with --data`,
      );
    }
    return all;
  }

  get(uid: string): WrittenNf | undefined {
    return this.#nfs.get(uid);
  }

  /** Whether a resident has had a client that may write. A copy that is still being taken over does not count. */
  has(uid: string): boolean {
    const nf = this.#nfs.get(uid);
    return nf !== undefined && !nf.header.staged && nf.header.life !== NO_LIFE;
  }

  /** Whether `merge` has work to do although nothing in the Assignment has changed. */
  get needsMerge(): boolean {
    return [...this.#usable].some((uid) => this.#nfs.get(uid)?.needsFit);
  }

  /** Begins a resident's first life, with nothing written. */
  begin({ uid, program, transfer }: Resident, { p4info }: Program, life: string = randomUUID()): void {
    this.replace(uid, { life, program, p4info: packP4Info(p4info), origin: transfer?.id }, []);
  }

  /** Gives a resident other entities at the next merge. They are under the ids of the program in `header`. */
  replace(uid: string, header: Header, entities: readonly Entity[]): void {
    const nf = this.#nfs.get(uid) ?? new WrittenNf(this.#journalOf(uid), header);
    nf.replace(header, entities);
    this.#nfs.set(uid, nf);
    this.#damaged.delete(uid);
    this.changed(uid);
  }

  /**
   * Returns `nfs` with their clients' entities among their entries. It forgets the NFs that are not among the
   * `assigned`, which also has those whose leases have run out, since a lease may yet turn out to be extended.
   */
  async merge<T extends Decoded>(nfs: readonly T[], assigned: readonly Resident[]): Promise<T[]> {
    for (const uid of [...this.#nfs.keys(), ...this.#damaged]) {
      const resident = assigned.find((each) => each.uid === uid);
      if (!resident || (this.#nfs.get(uid)?.header.staged && !resident.transfer)) await this.forget(uid);
    }
    const merged: T[] = [];
    for (const nf of nfs) merged.push({ ...nf, entries: await this.#entriesOf(nf) });
    const [before, now] = [
      this.#usable,
      new Set(merged.flatMap(({ resident, entries }) => (entries ? resident.uid : []))),
    ];
    this.#usable = now;
    for (const uid of new Set([...before, ...now])) if (before.has(uid) !== now.has(uid)) this.changed(uid);
    return merged;
  }

  /** Drops the entities of the NFs that do not carry state, before a push. Returns whether there were any. */
  async dropUncarried(nfs: readonly Decoded[]): Promise<boolean> {
    const dropping = nfs.filter(({ resident, entries }) => {
      return entries && resident.discardsState && this.#nfs.get(resident.uid)?.set?.size;
    });
    for (const { resident, program } of dropping) {
      if (program) this.begin(resident, program);
      const why = `the pipeline of ${this.parts.settings.name} was pushed again, and its carryState is false`;
      await this.#reportAllLost(resident, why);
    }
    return dropping.length > 0;
  }

  /** Tells of the entities that an NF has lost since this was last called. */
  async reportLosses({ uid, name }: Resident): Promise<void> {
    const losses = [...(this.#nfs.get(uid)?.losses ?? [])];
    if (losses.length === 0) return;
    this.#nfs.get(uid)?.losses.clear();
    const named = losses
      .slice(0, MAX_OWNERS_NAMED)
      .map(([owner, { count, reason }]) => `${count} of ${owner} (${reason})`);
    const rest = losses.length > named.length ? `, and some of ${losses.length - named.length} more` : "";
    const message = `${name} lost entities that its controller wrote, because they no longer fit: ${named.join(", ")}${rest}`;
    await this.parts.reportLoss(uid, `${message}. It kept any others`);
  }

  /** Starts another life, so that the resident's clients start over. What they wrote stays. */
  async renew(uid: string): Promise<void> {
    const nf = this.#nfs.get(uid);
    if (!nf || nf.header.life === NO_LIFE) return;
    await nf.amend({ life: randomUUID() }).catch(() => {});
    this.changed(uid);
  }

  async forget(uid: string): Promise<void> {
    const nf = this.#nfs.get(uid) ?? this.#journalOf(uid);
    this.#nfs.delete(uid);
    this.#damaged.delete(uid);
    // A file that cannot be removed is found, and tried again, when the agent next starts.
    await nf.remove().catch(() => {});
    this.changed(uid);
  }

  /** Runs `work` when all that was asked of this resident before has ended. */
  async inOrder<T>(uid: string, work: () => Promise<T>): Promise<T> {
    const line = this.#queues.get(uid) ?? { queue: pLimit(1), calls: 0 };
    this.#queues.set(uid, line);
    line.calls++;
    try {
      return await line.queue(work);
    } finally {
      if (--line.calls === 0) this.#queues.delete(uid);
    }
  }

  watch(uid: string, listener: (life: string | undefined) => void): () => void {
    this.#events.on(`life ${uid}`, listener);
    return () => void this.#events.off(`life ${uid}`, listener);
  }

  /** Tells the watchers that a resident's life may have changed. */
  changed(uid: string): void {
    this.#events.emit(`life ${uid}`, this.#nfs.get(uid)?.header.life);
  }

  /** Resolves when every call and every write to a journal so far has ended. */
  async flushed(): Promise<void> {
    await Promise.all([...this.#queues.values()].map(({ queue }) => queue(() => {})));
    await Promise.all([...this.#nfs.values()].map((nf) => nf.flushed()));
  }

  async #entriesOf({ resident, program, entries }: Decoded): Promise<Entries | undefined> {
    if (!program || !entries) return entries;
    if (this.#damaged.has(resident.uid)) {
      await this.#reportAllLost(resident, `its journal on ${this.parts.settings.name} is damaged`);
      this.begin(resident, program);
    }
    const nf = this.#nfs.get(resident.uid);
    if (!nf) return entries;
    const key = `${resident.slot} ${resident.program}`;
    const known = this.#layouts.get(nf);
    const layout = known?.key === key ? known.layout : this.#layoutOf(resident, program);
    this.#layouts.set(nf, { key, layout });
    const set = await nf.fit(resident.program, layout, entries);
    if (!nf.header.staged) await this.reportLosses(resident);
    return set;
  }

  #layoutOf({ slot }: Resident, { p4info }: Program): Layout {
    return { ...vocabularyOf(p4info), section: this.parts.sectionOf(slot, p4info), slots: this.parts.settings.slots };
  }

  #reportAllLost({ uid, name }: Resident, why: string): Promise<void> {
    return this.parts.reportLoss(uid, `${name} lost what its controller wrote, because ${why}`);
  }

  #journalOf(uid: string): Journal {
    return new Journal(join(this.parts.settings.dataDir, FOLDER), uid);
  }
}
