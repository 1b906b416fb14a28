import type { Session } from "../p4runtime/session.ts";
import { BATCH, type Refusal } from "../p4runtime/write.ts";
import { diff } from "./diff.ts";
import { type Change, levelsOf, type Steps, safeOrder } from "./order.ts";
import { readDigests, readSettable } from "./read-section.ts";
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
  /** Replaces the shadow table with what the switch says. Call it after any call that rejected. */
  reread(session: Session): Promise<void>;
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

/**
 * The shadow table of an empty section. With `isInSync`, the switch is expected to hold the first `wanted`
 * already, so that every difference is a repair. `keepsOrder` is as its driver says.
 */
export function createShadowTable(section: Section, isInSync: boolean, keepsOrder: boolean): ShadowTable {
  const tables = createShadow(section, isInSync, keepsOrder, readSettable);
  const digests = createShadow(section, false, keepsOrder, readDigests);
  return { ...tables, digests, reread: (session) => tables.reread(session).then(() => digests.reread(session)) };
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

function createShadow(section: Section, isInSync: boolean, keepsOrder: boolean, read: typeof readSettable): Shadow {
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
      const refused = await session.write(changes, { inOrder });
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

  /** After a sync with no refusals the switch has what was wanted then, so only what has changed since can differ. */
  function stepsTo(wanted: Items): Steps {
    const changed = lastWanted && settled?.refusals.length === 0 ? wanted.changedSince?.(lastWanted) : undefined;
    return diff(held, wanted, section, changed);
  }

  function finish(wanted: Items, { upserts, removals }: Steps, refusals: Refusal<Change>[]): Outcome {
    const expected = lastWanted ?? (isInSync ? wanted : undefined);
    const isRepair = ({ item, removes }: Change): boolean =>
      removes
        ? !held.has(item.identity) && !expected?.has(item.identity) && isProgramDefault(item.entity, section) === false
        : held.get(item.identity) === item && expected?.get(item.identity)?.content === item.content;
    const repairs = expected ? [...upserts, ...removals].flat().filter(isRepair) : [];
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
   * Whether a client set an entry that was read. If the P4Info does not name the program's default action, a default
   * entry counts as set until the first sync has reset it, and from then on only if the agent wrote it.
   */
  function isSet({ entity, identity }: Item): boolean {
    const isOwn = isProgramDefault(entity, section);
    return isOwn === undefined ? !lastWanted || held.has(identity) : !isOwn;
  }

  return {
    section,
    size: () => held.size,
    lastWanted: () => lastWanted,
    async reread(session) {
      held = indexItems((await read(session, section)).map((entity) => itemOf(entity, true)).filter(isSet));
      settled = undefined;
    },
    note(identity, item) {
      if (item) held.set(identity, item);
      else held.delete(identity);
    },
    sync,
    syncUnderTraffic,
  };
}
