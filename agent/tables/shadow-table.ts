import { asReadBack, type Dialect } from "../../drivers/dialect.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import { BATCH, type Refusal } from "../p4runtime/write.ts";
import { diff, isPermanent } from "./diff.ts";
import { byScope, fingerprintOf, type Gap, scopeOf, scopeOfItem, unknownItemsOf } from "./gaps.ts";
import { type Change, levelsOf, type Steps, safeOrder } from "./order.ts";
import { digestReader, type Reader, settableReader } from "./read-section.ts";
import { type Item, type Items, indexItems, isProgramDefault, itemOf, type Section } from "./section.ts";

export interface Outcome {
  readonly refusals: readonly Refusal<Change>[];
  /** The changes that undid someone else's. */
  readonly repairs: readonly Change[];
}

/** What one section of the switch holds, kept in memory so that a change costs no read. */
export interface Shadow {
  readonly section: Section;
  size(): number;
  /** What the last sync that ended was given. */
  lastWanted(): Items | undefined;
  /** Replaces the shadow table with what the switch says. Call it after any call that rejected. Returns whether the switch answered any query. */
  reread(session: Session): Promise<boolean>;
  /** What the switch cannot read. There the shadow table has what was written. */
  gaps(): readonly Gap[];
  /** What each gap holds, by its scope, for the `written` of a later agent. */
  fingerprints(): [scope: string, fingerprint: string][];
  /** Writes the difference. Given the very same `wanted` again, it does nothing until the next reread. */
  sync(session: Session, wanted: Items): Promise<Outcome>;
  /**
   * Does what `sync` does, in such a way that each lookup meanwhile gets its old result or its new one. If it cannot,
   * it says why, and leaves the tables in a state of which that holds. It stops at the first refusal.
   */
  syncUnderTraffic(session: Session, wanted: Items): Promise<Outcome | string>;
  /** Says that the switch has taken a change which was made to `wanted` itself. Undefined stands for a removal. */
  note(identity: string, item: Item | undefined): void;
}

export interface ShadowTable extends Shadow {
  /** Digests' configs are apart, because BMv2 gives them to the pipeline that forwards, and not to one that is saved. */
  readonly digests: Shadow;
}

/** What is known of a switch beside what it reads back. */
export interface Background {
  readonly dialect?: Dialect | undefined;
  /** The content that each default entry starts with, by its identity, where the P4Info does not say. */
  readonly defaults?: Readonly<Record<string, string>>;
  /** The `fingerprints` of the last agent's shadow tables. */
  readonly written?: Readonly<Record<string, string>>;
}

/**
 * The shadow table of an empty section. With `isInSync`, the switch is expected to hold the first `wanted`
 * already, so that every difference is a repair. `keepsOrder` is as its driver says.
 */
export function createShadowTable(
  section: Section,
  isInSync: boolean,
  keepsOrder: boolean,
  background: Background = {},
): ShadowTable {
  const { dialect = {} } = background;
  const shared = { ...background, keepsOrder, wipes: { count: 0 } };
  const tables = createShadow(section, isInSync, settableReader(section, dialect), shared);
  const digests = createShadow(section, false, digestReader(section, dialect), shared);
  return {
    ...tables,
    digests,
    reread: async (session) => [await tables.reread(session), await digests.reread(session)].includes(true),
    gaps: () => [...tables.gaps(), ...digests.gaps()],
    fingerprints: () => [...tables.fingerprints(), ...digests.fingerprints()],
  };
}

/** What one call of `Session.write` is given. */
interface Write {
  readonly changes: Change[];
  readonly inOrder: boolean;
}

/** A switch that keeps a batch's order gets a step's small levels together. Any other gets one level at a time. */
function writesOf(step: readonly Change[], keepsOrder: boolean): Write[] {
  const writes: Write[] = [];
  for (const level of levelsOf(step)) {
    const inOrder = keepsOrder && level.length < BATCH;
    const last = writes.at(-1);
    if (inOrder && last?.inOrder && last.changes.length + level.length <= BATCH) last.changes.push(...level);
    else writes.push({ changes: level, inOrder });
  }
  return writes;
}

/** `wipes` counts how often the section was found empty, as after a restart of a switch that keeps its pipeline. */
function createShadow(
  section: Section,
  isInSync: boolean,
  reader: Reader,
  {
    dialect,
    defaults = {},
    written = {},
    keepsOrder,
    wipes,
  }: Background & { keepsOrder: boolean; wipes: { count: number } },
): Shadow {
  const indexGaps = (all: readonly Gap[]): Map<string, Gap> => new Map(all.map((gap) => [scopeOf(gap.query), gap]));
  const readBack = dialect && ((entity: Entity): Entity => asReadBack(dialect, section.p4info, entity));
  let gaps = indexGaps(reader.knownGaps);
  let fingerprints: [string, string][] | undefined;
  let isJustRead = false;
  let wipesSeen = 0;
  const isInGap = (item: Item): boolean => gaps.size > 0 && gaps.has(scopeOfItem(item));
  let held = new Map<string, Item>();
  let lastWanted: Items | undefined;
  let settled: Outcome | undefined;

  async function apply(
    session: Session,
    steps: Change[][],
    { stopsAtRefusal = false } = {},
  ): Promise<Refusal<Change>[]> {
    let refusals: Refusal<Change>[] = [];
    for (const { changes, inOrder } of steps.flatMap((step) => writesOf(step, keepsOrder))) {
      // Until the sync has ended, the shadow table is equal to nothing that was wanted.
      settled = undefined;
      fingerprints = undefined;
      const refused = await mendGuesses(session, await session.write(changes, { inOrder }));
      const failed = new Set(refused.map(({ update }) => update.item));
      for (const { item, removes } of changes) {
        if (failed.has(item)) continue;
        if (removes) held.delete(item.identity);
        else held.set(item.identity, item);
      }
      refusals = refusals.concat(refused);
      if (stopsAtRefusal && refusals.length > 0) break;
    }
    return refusals;
  }

  /** In a gap, an entity that was to be inserted may be there already, and one that was to be deleted may be gone. */
  async function mendGuesses(session: Session, refusals: Refusal<Change>[]): Promise<Refusal<Change>[]> {
    const failedAs = (code: string): Refusal<Change>[] =>
      refusals.filter(({ update, reason }) => isInGap(update.item) && reason.includes(code));
    const present = failedAs("ALREADY_EXISTS");
    const mended = new Set([...present, ...failedAs("NOT_FOUND").filter(({ update }) => update.removes)]);
    if (mended.size === 0) return refusals;
    const modifies = present.map(({ update: { entity, item } }) => ({
      type: Update_Type.MODIFY,
      entity,
      item,
      removes: false,
    }));
    return [...refusals.filter((each) => !mended.has(each)), ...(await session.write(modifies))];
  }

  /** Completes what was just read with what is known in other ways. */
  function recall(wanted: Items): void {
    isJustRead = false;
    for (const [identity, content] of Object.entries(defaults))
      if (held.get(identity)?.content === content && !wanted.has(identity)) held.delete(identity);
    if (gaps.size === 0) return;
    const expected = [...(lastWanted ?? wanted).values()].filter((item) => !isInGap(item) && !isPermanent(item.entity));
    if (expected.length > 0 && !expected.some(({ identity }) => held.has(identity))) wipes.count++;
    const isWiped = wipes.count > wipesSeen;
    wipesSeen = wipes.count;
    if (lastWanted && !isWiped) return;

    for (const item of held.values()) if (isInGap(item)) held.delete(item.identity);
    const wantedIn = byScope(gaps.keys(), wanted.values());
    for (const [scope, gap] of gaps) {
      const items = wantedIn.get(scope) ?? [];
      const isAsWanted = !isWiped && written[scope] === fingerprintOf(items);
      for (const item of isAsWanted ? items : unknownItemsOf(gap, section)) held.set(item.identity, item);
    }
  }

  /** After a sync with no refusals the switch has what was wanted then, so only what has changed since can differ. */
  function stepsTo(wanted: Items): Steps {
    if (isJustRead) recall(wanted);
    const changed = lastWanted && settled?.refusals.length === 0 ? wanted.changedSince?.(lastWanted) : undefined;
    return diff(held, wanted, section, changed);
  }

  function finish(wanted: Items, { upserts, removals }: Steps, refusals: Refusal<Change>[]): Outcome {
    const expected = lastWanted ?? (isInSync ? wanted : undefined);
    const isForeign = ({ entity, identity }: Item): boolean =>
      !(isProgramDefault(entity, section) ?? !(identity in defaults));
    const isRepair = ({ item, removes }: Change): boolean =>
      removes
        ? !held.has(item.identity) && !expected?.has(item.identity) && isForeign(item)
        : held.get(item.identity) === item && expected?.get(item.identity)?.content === item.content;
    const repairs = expected
      ? [...upserts, ...removals].flat().filter((each) => isRepair(each) && !isInGap(each.item))
      : [];
    lastWanted = wanted;
    settled = { refusals, repairs: [] };
    return { refusals, repairs };
  }

  async function sync(session: Session, wanted: Items): Promise<Outcome> {
    if (settled && wanted === lastWanted) return settled;
    const steps = stepsTo(wanted);
    const early = await apply(session, steps.upserts);
    const refusals = await apply(session, steps.removals);
    // A full table has room only now.
    const isWorthRetrying = early.length > 0 && steps.removals.length > 0;
    const late = isWorthRetrying ? await apply(session, diff(held, wanted, section).upserts) : early;
    return finish(wanted, steps, refusals.concat(late));
  }

  async function syncUnderTraffic(session: Session, wanted: Items): Promise<Outcome | string> {
    // Drift is no edit: what the tables hold has no verdicts that are worth keeping.
    if (wanted === lastWanted) return sync(session, wanted);
    const steps = stepsTo(wanted);
    const order = safeOrder(steps, held, section);
    if (typeof order === "string") return order;
    const refusals = await apply(session, order, { stopsAtRefusal: true });
    // A table may be full before it has as many entries as its P4Info says.
    const upsert = refusals.find(({ update }) => !update.removes);
    if (upsert && steps.removals.length > 0)
      return `the switch refuses a new entry beside the old ones (${upsert.reason})`;
    const outcome = finish(wanted, steps, refusals);
    if (refusals.length > 0) settled = undefined;
    return outcome;
  }

  /**
   * Whether a client set an entry that was read. If the P4Info does not name the program's default action, `recall` decides.
   * Failing that, it counts as set until the first sync has reset it, and from then on only if the agent wrote it.
   */
  function isSet({ entity, identity }: Item): boolean {
    const isOwn = isProgramDefault(entity, section);
    return isOwn === undefined ? identity in defaults || !lastWanted || held.has(identity) : !isOwn;
  }

  return {
    section,
    size: () => held.size,
    lastWanted: () => lastWanted,
    async reread(session) {
      const reading = await reader.read(session);
      gaps = indexGaps([...reader.knownGaps, ...reading.gaps]);
      const read = reading.entities.map((entity): Item => ({ ...itemOf(entity, true), readBack })).filter(isSet);
      held = indexItems([read, ...byScope(gaps.keys(), held.values()).values()].flat());
      [settled, fingerprints, isJustRead] = [undefined, undefined, true];
      return reading.isAnswered;
    },
    gaps: () => [...gaps.values()],
    fingerprints() {
      fingerprints ??= [...byScope(gaps.keys(), held.values())].map(([scope, items]) => [scope, fingerprintOf(items)]);
      return fingerprints;
    },
    note(identity, item) {
      fingerprints = undefined;
      if (item) held.set(identity, item);
      else held.delete(identity);
    },
    sync,
    syncUnderTraffic,
  };
}
