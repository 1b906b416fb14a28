import { fromBytes } from "../../p4/bytes.ts";
import { contentOf, identityOf, type Replication, replicationOf } from "../../p4/entries/identity.ts";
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

/** Changes the P4Info ids in an entity, in place: there may be a hundred thousand to do. */
export function renumber(subject: Entity, ids: IdMap): Entity {
  const inAction = (action: Action | undefined): void => {
    if (action) action.actionId = ids(action.actionId);
  };
  const inEntry = (entry: TableEntry | undefined): void => {
    if (!entry) return;
    entry.tableId = ids(entry.tableId);
    if (entry.action?.type.case === "action") inAction(entry.action.type.value);
  };
  const { entity } = subject;
  switch (entity.case) {
    case "tableEntry":
      inEntry(entity.value);
      break;
    case "directCounterEntry":
    case "directMeterEntry":
      inEntry(entity.value.tableEntry);
      break;
    case "actionProfileMember":
      entity.value.actionProfileId = ids(entity.value.actionProfileId);
      inAction(entity.value.action);
      break;
    case "actionProfileGroup":
      entity.value.actionProfileId = ids(entity.value.actionProfileId);
      break;
    case "meterEntry":
      entity.value.meterId = ids(entity.value.meterId);
      break;
    case "counterEntry":
      entity.value.counterId = ids(entity.value.counterId);
      break;
  }
  return subject;
}

/**
 * Whether an entity, under the switch's ids, is the default entry that its program starts with, and so
 * as good as absent. Undefined for a default entry where an old p4c's P4Info does not say.
 */
export function isProgramDefault({ entity }: Entity, { p4info, toProgram }: Section): boolean | undefined {
  if (entity.case !== "tableEntry" || !entity.value.isDefaultAction) return false;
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
}

/** A section's entities, by their identity. */
export type Items = ReadonlyMap<string, Item>;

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
}

/** The part of a resident's entries that comes from one blob. */
export type Chunk = {
  readonly items: Item[];
  readonly replications: Replication[];
  readonly registers: RegisterEntry[];
};

/** Derives what a section holds for a program's `entities`, whose ids it changes in place. */
export function deriveChunk(entities: Entity[], section: Section): Chunk {
  const chunk: Chunk = { items: [], replications: [], registers: [] };
  for (const each of entities) {
    const { entity } = renumber(each, section.toSwitch);
    if (entity.case === "registerEntry") chunk.registers.push(entity.value);
    else if (entity.case === "packetReplicationEngineEntry" && !section.replicates)
      chunk.replications.push(replicationOf(entity.value));
    else if (!isProgramDefault(each, section)) chunk.items.push(itemOf(each));
  }
  return chunk;
}

export const joinChunks = (chunks: Chunk[]): Entries => ({
  items: indexItems(chunks.flatMap(({ items }) => items)),
  replications: chunks.flatMap(({ replications }) => replications),
  registers: chunks.flatMap(({ registers }) => registers),
});
