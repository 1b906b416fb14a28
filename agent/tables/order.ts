import { aliasOf, byId, idOf } from "../../p4/p4info/lookup.ts";
import { MatchField_MatchType as MatchType } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Item, Section } from "./section.ts";

/*
 * The order in which a table can change under traffic, so that each lookup gets its old result or its new one.
 *
 * An entry's precedence is its priority or its prefix length, and the default entry's is lowest. First entries are
 * inserted and modified, from the highest precedence down. Every old key is still there, so an entry that is not yet
 * written wins only where it won before. One that has been written has all new entries above it in place, so it wins
 * only where it will win. Then entries are deleted from the lowest up: the same argument, with old and new swapped.
 *
 * This needs room for both at once, and that no member or group changes under the entries that use it.
 */

export interface Change {
  readonly type: Update_Type;
  readonly entity: Entity;
  /** What the switch will hold, or what it will no longer hold. */
  readonly item: Item;
  readonly removes: boolean;
}

/** Each step must be done before the next is begun. Within one, changes are in the order of `inWritingOrder`. */
export interface Steps {
  readonly upserts: Change[][];
  readonly removals: Change[][];
}

/** Undefined for what is not a table's entry. */
function tableIdOf({ item }: Change): number | undefined {
  if (item.plain) return item.plain.tableId;
  const { entity } = item.entity;
  return entity.case === "tableEntry" ? entity.value.tableId : undefined;
}

const DEFAULT_PRECEDENCE = -1;

const precedenceOf = ({ item }: Change): number => item.plain?.precedence ?? precedenceIn(item.entity);

export function precedenceIn({ entity }: Entity): number {
  if (entity.case !== "tableEntry") return 0;
  const { isDefaultAction, priority, match } = entity.value;
  if (isDefaultAction) return DEFAULT_PRECEDENCE;
  if (priority > 0) return priority;
  for (const { fieldMatchType } of match) if (fieldMatchType.case === "lpm") return fieldMatchType.value.prefixLen;
  return 0;
}

/**
 * Sorts upserts, or with `areRemovals` the opposite way. A table tends to lead to those after it in the P4Info, as a
 * route does to its next hop, so the last table is written first.
 */
export function inWritingOrder(changes: Change[], { p4info, toSwitch }: Section, areRemovals: boolean): Change[] {
  const positions = new Map(p4info.tables.map((table, at) => [toSwitch(idOf(table)), at]));
  const sign = areRemovals ? 1 : -1;
  return changes
    .map((change) => ({ change, table: positions.get(tableIdOf(change) ?? 0) ?? -1, rank: precedenceOf(change) }))
    .sort((a, b) => sign * (a.table - b.table || a.rank - b.rank))
    .map(({ change }) => change);
}

/** Cuts a step into levels, each of whose changes may be made in any order. */
export function levelsOf(step: readonly Change[]): Change[][] {
  const levels: Change[][] = [];
  let last: Change | undefined;
  for (const change of step) {
    if (!last || tableIdOf(last) !== tableIdOf(change) || precedenceOf(last) !== precedenceOf(change)) levels.push([]);
    levels.at(-1)?.push(change);
    last = change;
  }
  return levels;
}

/** The steps in an order that is safe under traffic, or why there is none. `held` is what the section has now. */
export function safeOrder(steps: Steps, held: ReadonlyMap<string, Item>, section: Section): Change[][] | string {
  const [upserts, removals] = [steps.upserts.flat(), steps.removals.flat()];
  const changes = upserts.concat(removals);
  const shared = changes.find((each) => each.type === Update_Type.MODIFY && isInProfile(each.item.entity));
  if (shared) return `${roomOf(shared.item.entity, section)?.name} would change under the entries that use it`;

  const crowded = crowdedRooms(upserts, removals, held, section);
  const [room] = crowded;
  if (!room) return [...steps.upserts, ...steps.removals];
  // In an exact table no two entries overlap, so the old ones may go first, unless that uncovers a default that changes.
  const isIndependent = (change: Change): boolean =>
    isInProfile(change.item.entity) || (tableIdOf(change) === room.id && precedenceOf(change) !== DEFAULT_PRECEDENCE);
  if (crowded.length > 1 || !room.isExact || !changes.every(isIndependent))
    return `${room.name} has no room for its old entries and its new ones together`;
  const deletesEntries = (step: Change[]): boolean => step.every((change) => tableIdOf(change) === room.id);
  return [
    ...steps.removals.filter(deletesEntries),
    ...steps.upserts,
    ...steps.removals.filter((step) => !deletesEntries(step)),
  ];
}

const isInProfile = ({ entity }: Entity): boolean =>
  entity.case === "actionProfileMember" || entity.case === "actionProfileGroup";

/** A table, or a profile's members or groups. */
interface Room {
  readonly id: number;
  readonly name: string;
  readonly size: number;
  readonly isExact: boolean;
}

/** Names the room that an entity takes a place in. */
function roomKeyOf({ entity }: Entity): number | string | undefined {
  if (entity.case === "tableEntry") return entity.value.isDefaultAction ? undefined : entity.value.tableId;
  if (entity.case !== "actionProfileMember" && entity.case !== "actionProfileGroup") return undefined;
  return `${entity.case} ${entity.value.actionProfileId}`;
}

function roomOf({ entity }: Entity, { p4info, toProgram }: Section): Room | undefined {
  if (entity.case === "tableEntry") {
    const id = entity.value.tableId;
    const table = byId(p4info.tables, toProgram(id));
    const isExact = table?.matchFields.every(({ match }) => match.value === MatchType.EXACT) ?? false;
    return table && { id, name: `table ${aliasOf(table)}`, size: Number(table.size), isExact };
  }
  if (entity.case !== "actionProfileMember" && entity.case !== "actionProfileGroup") return undefined;
  const id = entity.value.actionProfileId;
  const profile = byId(p4info.actionProfiles, toProgram(id));
  return profile && { id, name: `action profile ${aliasOf(profile)}`, size: Number(profile.size), isExact: false };
}

/** The rooms in which the inserts fit only after the deletes. */
function crowdedRooms(
  upserts: Change[],
  removals: Change[],
  held: ReadonlyMap<string, Item>,
  section: Section,
): Room[] {
  const freed = new Map(removals.map(({ entity }) => [roomKeyOf(entity), entity]));
  freed.delete(undefined);
  return [...freed].flatMap(([key, sample]) => {
    const room = roomOf(sample, section);
    const inserts = upserts.filter(({ type, entity }) => type === Update_Type.INSERT && roomKeyOf(entity) === key);
    if (!room || inserts.length === 0 || held.size + inserts.length <= room.size) return [];
    let count = inserts.length;
    for (const { entity } of held.values()) if (roomKeyOf(entity) === key) count++;
    return count > room.size ? room : [];
  });
}
