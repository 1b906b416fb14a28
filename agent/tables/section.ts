import { fromBytes } from "../../p4/bytes.ts";
import { contentOf, identityOf, type Replication, replicationOf } from "../../p4/entries/identity.ts";
import type { PackedEntity } from "../../p4/entries/pack.ts";
import { mapActions, withFields } from "../../p4/entries/rewrite.ts";
import type { IdMap } from "../../p4/fabric/merge-p4info.ts";
import { allObjects, byId, idOf } from "../../p4/p4info/lookup.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Action, Entity, RegisterEntry, TableEntry } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** The part of a pipeline that one program owns. */
export interface Section {
  /** Under the program's own ids. */
  readonly p4info: P4Info;
  readonly toSwitch: IdMap;
  readonly toProgram: IdMap;
  /** Whether the switch's multicast groups and clone sessions count as this section's. */
  readonly replicates: boolean;
  /** An entry is written after those of lower rank, and deleted before them. */
  rankOf(entry: TableEntry): number;
}

export function createSection(
  p4info: P4Info,
  toSwitch: IdMap,
  { replicates = false, rankOf = () => 0 }: Partial<Pick<Section, "replicates" | "rankOf">> = {},
): Section {
  const own = new Map(allObjects(p4info).map((object) => [toSwitch(idOf(object)), idOf(object)]));
  return { p4info, toSwitch, toProgram: (id) => own.get(id) ?? 0, replicates, rankOf };
}

/** An entity under other P4Info ids. It shares all else with the original, since there may be a hundred thousand to do. */
export function renumber(subject: Entity, ids: IdMap): Entity {
  const inAction = (action: Action | undefined): Action | undefined =>
    action && { ...action, actionId: ids(action.actionId) };
  const inEntry = (entry: TableEntry): TableEntry => ({
    ...entry,
    tableId: ids(entry.tableId),
    action: mapActions(entry.action, inAction),
  });
  const changed = (fields: object): Entity => withFields(subject, fields);
  const { entity } = subject;
  switch (entity.case) {
    case "tableEntry":
      return { ...subject, entity: { case: entity.case, value: inEntry(entity.value) } };
    case "directCounterEntry":
    case "directMeterEntry":
      return changed({ tableEntry: entity.value.tableEntry && inEntry(entity.value.tableEntry) });
    case "actionProfileMember":
      return changed({ actionProfileId: ids(entity.value.actionProfileId), action: inAction(entity.value.action) });
    case "actionProfileGroup":
      return changed({ actionProfileId: ids(entity.value.actionProfileId) });
    case "meterEntry":
      return changed({ meterId: ids(entity.value.meterId) });
    case "counterEntry":
      return changed({ counterId: ids(entity.value.counterId) });
    case "digestEntry":
      return changed({ digestId: ids(entity.value.digestId) });
    default:
      return subject;
  }
}

/**
 * Whether an entity, under the switch's ids, is the default entry that its program starts with, and so
 * as good as absent. Undefined for a default entry where an old p4c's P4Info does not say.
 */
export function isProgramDefault({ entity }: Entity, { p4info, toProgram }: Section): boolean | undefined {
  if (entity.case !== "tableEntry" || !entity.value.isDefaultAction || entity.value.metadata.length > 0) return false;
  const call = entity.value.action?.type;
  if (call?.case !== "action") return true;
  const initial = byId(p4info.tables, toProgram(entity.value.tableId))?.initialDefaultAction;
  if (!initial) return undefined;
  return (
    initial.actionId === toProgram(call.value.actionId) &&
    initial.arguments.every((argument) =>
      call.value.params.some(
        ({ paramId, value }) => paramId === argument.paramId && fromBytes(value) === fromBytes(argument.value),
      ),
    )
  );
}

/** An entity, ready to be compared. */
export interface Item {
  readonly identity: string;
  readonly content: string;
  readonly entity: Entity;
  /** Whether the entity was read from a switch, rather than from a config. */
  readonly wasRead: boolean;
  /** How that switch shows an entity, if it rounds or drops some of what it is sent. */
  readonly readBack?: ((entity: Entity) => Entity) | undefined;
  /** Present for a plain entry that is kept packed, whose `entity` is costly to look at. */
  readonly plain?: { readonly packed: PackedEntity; readonly tableId: number; readonly precedence: number };
}

/** A section's entities, by their identity. */
export interface Items {
  get(identity: string): Item | undefined;
  has(identity: string): boolean;
  values(): Iterable<Item>;
  /** The identities under which `other` may have something else, if that is known without looking at them all. */
  changedSince?(other: Items): string[] | undefined;
}

export const NOTHING: Items = new Map();

export function itemOf(entity: Entity, wasRead = false): Item {
  return { identity: identityOf(entity), content: contentOf(entity), entity, wasRead };
}

/** Of two items with one identity, the first counts. */
export function indexItems(items: Iterable<Item>): Map<string, Item> {
  const index = new Map<string, Item>();
  for (const item of items) if (!index.has(item.identity)) index.set(item.identity, item);
  return index;
}

/** A resident's entries, under the switch's ids. */
export interface Entries {
  readonly items: Items;
  /** Its multicast groups and clone sessions, on a Shared target, where they belong to the fabric's section. */
  readonly replications: readonly Replication[];
  /** What its registers start with, in order and under the program's own ids. */
  readonly registers: readonly RegisterEntry[];
  /** Its digests' configs, which only a client writes. */
  readonly digests?: Items;
}

/** The part of a resident's entries that comes from one blob. */
export type Chunk = {
  readonly items: Item[];
  readonly replications: Replication[];
  readonly registers: RegisterEntry[];
};

/** Derives what a section holds for a program's `entities`. */
export function deriveChunk(entities: Entity[], section: Section): Chunk {
  const chunk: Chunk = { items: [], replications: [], registers: [] };
  for (const own of entities) {
    const each = renumber(own, section.toSwitch);
    const { entity } = each;
    if (entity.case === "registerEntry") chunk.registers.push(entity.value);
    else if (entity.case === "packetReplicationEngineEntry" && !section.replicates)
      chunk.replications.push(replicationOf(entity.value));
    else if (!isProgramDefault(each, section)) chunk.items.push(itemOf(each));
  }
  return chunk;
}
