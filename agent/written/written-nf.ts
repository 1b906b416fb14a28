import { setImmediate } from "node:timers/promises";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { type P4Info, P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, type Update, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { WrittenPart } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Entries } from "../tables/section.ts";
import { EntitySet, inWritingOrder, type Layout } from "./entity-set.ts";
import { Feed } from "./feed.ts";
import { recordOf, restatesDefault, type WrittenItem, writtenItem } from "./item.ts";
import { type Header, type Journal, putOf, removeOf } from "./journal.ts";
import { ownerName, translator } from "./translate.ts";
import { orRefusal, validate } from "./validate.ts";

/** Long work lets probes and other NFs' calls run after this many entities. */
export const ENTITIES_AT_ONCE = 1000;

/** More than an NF can have standbys, so the feeds that give way are those whose readers have gone. */
const MAX_FEEDS = 128;

export const packP4Info = (p4info: P4Info): string => Buffer.from(toBinary(P4InfoSchema, p4info)).toString("base64");
export const p4infoOf = ({ p4info }: Pick<Header, "p4info">): P4Info =>
  fromBinary(P4InfoSchema, Buffer.from(p4info, "base64"));

/** Plays updates that are under one program's ids onto its entities, which are by identity. */
export function replay(entities: Map<string, Entity>, updates: readonly Update[]): Map<string, Entity> {
  for (const { type, entity } of updates) {
    if (entity && type === Update_Type.DELETE) entities.delete(identityOf(entity));
    else if (entity) entities.set(identityOf(entity), entity);
  }
  return entities;
}

/** What one resident's clients have written, in memory and in its journal. */
export class WrittenNf {
  /** Undefined until the first `fit`. */
  set: EntitySet | undefined;
  /** How many entities have been lost and not yet been told of, by what they belonged to, and one reason. */
  readonly losses = new Map<string, { count: number; reason: string }>();
  #header: Header;
  /** Entities under the ids of the header's program, which the next `fit` is to make the set of. */
  #unfitted: readonly Entity[] | undefined;
  #isJournaled: boolean;
  /** Why the switch refused some of the set's entities, by identity. The next `fit` leaves them out. */
  readonly #rejected = new Map<string, string>();
  /** One for each standby or heir that reads the entities. The one that was read last comes last. */
  #feeds: Feed[] = [];

  /** `stored` is what the journal has, if it has been read. */
  constructor(
    private readonly journal: Journal,
    header: Header,
    stored?: readonly Entity[],
  ) {
    [this.#header, this.#unfitted, this.#isJournaled] = [header, stored ?? [], stored !== undefined];
  }

  get header(): Header {
    return this.#header;
  }

  get needsFit(): boolean {
    return this.#unfitted !== undefined || this.#rejected.size > 0;
  }

  /** Has the next `fit` start from other entities, which are under the ids of the program in `header`. */
  replace(header: Header, entities: readonly Entity[]): void {
    [this.#header, this.#unfitted, this.#isJournaled] = [header, entities, false];
    this.losses.clear();
  }

  /** Has the next `fit` leave out an entity that the switch refuses. Returns whether it is a client's. */
  reject(identity: string, reason: string): boolean {
    if (!this.set?.written(identity)) return false;
    this.#rejected.set(identity, `the switch refused it: ${reason}`);
    return true;
  }

  /** Rejects all that the set has among the fabric's entries, and returns whether that is anything. */
  rejectFabric(): boolean {
    const items = this.set?.allWritten().filter((item) => this.set?.placeOf(item) === "fabric") ?? [];
    for (const { identity } of items) this.reject(identity, "it has no room");
    return items.length > 0;
  }

  lose(owner: string, reason: string): void {
    this.losses.set(owner, { count: 1 + (this.losses.get(owner)?.count ?? 0), reason });
  }

  /**
   * Makes `set` anew for a program and a config, unless it is for those already. An entity that the config has too
   * gives way to it, and one that does not fit goes into `losses`.
   */
  async fit(program: string, layout: Layout, config: Entries): Promise<EntitySet> {
    const old = this.set;
    if (old?.layout === layout && old.config === config && !this.needsFit) return old;
    const isSameProgram = program === this.#header.program;
    const from = isSameProgram ? layout.p4info : p4infoOf(this.#header);
    const translate = isSameProgram ? undefined : translator(from, layout.p4info);
    const isSameLayout = !this.#unfitted && old?.layout === layout;
    const sources = this.#unfitted ? inWritingOrder(this.#unfitted, (each) => each) : (old?.allWritten() ?? []);

    const set = new EntitySet(layout, config, old);
    const gone: Entity[] = [];
    const admit = (item: WrittenItem): boolean | StatusError => {
      if (set.configured(item.identity) || restatesDefault(item, layout.section)) return false;
      set.put(item);
      return true;
    };
    const ownOf = (source: WrittenItem | Entity): Entity => ("own" in source ? source.own : source);
    const refit = (own: Entity): WrittenItem =>
      writtenItem(validate(layout, translate?.(own) ?? own, false), layout.section);
    for (const [at, source] of sources.entries()) {
      if (at % ENTITIES_AT_ONCE === ENTITIES_AT_ONCE - 1) await setImmediate();
      const known = isSameLayout && "own" in source ? source : undefined;
      const outcome =
        (known && this.#rejected.get(known.identity)) ?? orRefusal(() => admit(known ?? refit(ownOf(source))));
      if (outcome === true) continue;
      const own = ownOf(source);
      gone.push(own);
      if (outcome) this.lose(ownerName(from, own), outcome instanceof StatusError ? outcome.message : outcome);
    }

    const isIntact = isSameProgram && this.#isJournaled;
    if (!isSameLayout || gone.length > 0) this.#feeds = [];
    if (!isSameProgram)
      this.#header = { ...this.#header, program, p4info: packP4Info(layout.p4info), cookie: undefined };
    [this.set, this.#unfitted, this.#isJournaled] = [set, undefined, true];
    this.#rejected.clear();
    // The switch is tended even on a full disk. The journal is then behind, and no client may write until it is not.
    const fewAreGone = isIntact && gone.length <= ENTITIES_AT_ONCE;
    await (fewAreGone ? this.log(gone.map(removeOf)) : this.#rewrite()).catch(() => {});
    return set;
  }

  /** Stores changes that have been made to the set. */
  async log(updates: Update[]): Promise<void> {
    if (updates.length > 0) await this.journal.append(updates);
  }

  /** Passes on changes that the switch has taken. */
  publish(updates: readonly Update[]): void {
    this.#feeds = this.#feeds.filter((feed) => feed.add(updates));
  }

  /** The header changes even if that cannot be stored. */
  async amend(change: Partial<Header>): Promise<void> {
    this.#header = { ...this.#header, ...change };
    if (this.#isJournaled) await (this.journal.isBehind ? this.#rewrite() : this.journal.append(this.#header));
  }

  /** Rewrites the journal if it is behind, or mostly out of date. It rejects if no change could be stored after it. */
  async tidy(): Promise<void> {
    await this.journal.flushed();
    if (this.journal.isBehind || this.journal.isBloated(this.set?.size ?? 0)) await this.#rewrite();
  }

  partAfter(cursor: string): Omit<WrittenPart, "$typeName"> {
    const { life, cookie, program, p4info } = this.#header;
    const known = this.#feeds.find((feed) => feed.continues(cursor));
    const feed = known ?? new Feed(this.records());
    this.#feeds = [...this.#feeds.filter((each) => each !== feed), feed].slice(-MAX_FEEDS);
    const part = feed.partAfter(known && cursor);
    return { ...part, life, cookie, program, p4info: known ? undefined : Buffer.from(p4info, "base64") };
  }

  remove(): Promise<void> {
    return this.journal.remove();
  }

  flushed(): Promise<void> {
    return this.journal.flushed();
  }

  /** Under the ids of the header's program. */
  records(): Update[] {
    return this.#unfitted?.map(putOf) ?? this.set?.allWritten().map((item) => recordOf(Update_Type.MODIFY, item)) ?? [];
  }

  #rewrite(): Promise<void> {
    return this.journal.rewrite(this.#header, this.records());
  }
}
