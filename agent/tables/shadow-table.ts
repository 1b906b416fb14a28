import type { Session } from "../p4runtime/session.ts";
import type { Refusal } from "../p4runtime/write.ts";
import { type Change, diff } from "./diff.ts";
import { readDigests, readSettable } from "./read-section.ts";
import { type Item, type Items, indexItems, isProgramDefault, itemOf, type Section } from "./section.ts";

interface Outcome {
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
  /** Says that the switch has taken a change which was made to `wanted` itself. Undefined stands for a removal. */
  note(identity: string, item: Item | undefined): void;
}

export interface ShadowTable extends Shadow {
  /** Digests' configs are apart, because BMv2 gives them to the pipeline that forwards, and not to one that is saved. */
  readonly digests: Shadow;
}

/**
 * The shadow table of an empty section. With `isInSync`, the switch is expected to hold the first `wanted`
 * already, so that every difference is a repair.
 */
export function createShadowTable(section: Section, isInSync: boolean): ShadowTable {
  const [tables, digests] = [createShadow(section, isInSync, readSettable), createShadow(section, false, readDigests)];
  return { ...tables, digests, reread: (session) => tables.reread(session).then(() => digests.reread(session)) };
}

function createShadow(section: Section, isInSync: boolean, read: typeof readSettable): Shadow {
  let held = new Map<string, Item>();
  let lastWanted: Items | undefined;
  let settled: Outcome | undefined;

  async function apply(session: Session, steps: Change[][]): Promise<Refusal<Change>[]> {
    let refusals: Refusal<Change>[] = [];
    for (const step of steps) {
      const refused = await session.write(step);
      const failed = new Set(refused.map(({ update }) => update.item));
      for (const { item, removes } of step) {
        if (failed.has(item)) continue;
        if (removes) held.delete(item.identity);
        else held.set(item.identity, item);
      }
      refusals = refusals.concat(refused);
    }
    return refusals;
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
    async sync(session, wanted) {
      if (settled && wanted === lastWanted) return settled;
      const { upserts, removals } = diff(held, wanted, section);
      const early = await apply(session, upserts);
      let refusals = await apply(session, removals);
      // A full table has room only now.
      const isWorthRetrying = early.length > 0 && removals.length > 0;
      refusals = refusals.concat(isWorthRetrying ? await apply(session, diff(held, wanted, section).upserts) : early);

      const expected = lastWanted ?? (isInSync ? wanted : undefined);
      const failed = new Set(refusals.map(({ update }) => update.item));
      const isRepair = ({ item, removes }: Change): boolean =>
        removes
          ? !expected?.has(item.identity) && isProgramDefault(item.entity, section) === false
          : expected?.get(item.identity)?.content === item.content;
      const done = expected ? [...upserts, ...removals].flat().filter(({ item }) => !failed.has(item)) : [];
      lastWanted = wanted;
      settled = { refusals, repairs: [] };
      return { refusals, repairs: done.filter(isRepair) };
    },
  };
}
