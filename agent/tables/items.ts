import { contentOf, identityOf, type Replication, replicationOf } from "../../p4/entries/identity.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { isProgramDefault, renumber, type Section } from "./section.ts";

/** An entity, ready to be compared. */
export interface Item {
  readonly identity: string;
  readonly content: string;
  readonly entity: Entity;
  /** Whether the entity was read from a switch, rather than from a config. */
  readonly wasRead: boolean;
}

/** By identity. */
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
}

/** The part of a resident's entries that comes from one blob. */
export type Chunk = { readonly items: Item[]; readonly replications: Replication[] };

/** Derives what a section holds for a program's `entities`, whose ids it changes in place. */
export function deriveChunk(entities: Entity[], section: Section): Chunk {
  const chunk: Chunk = { items: [], replications: [] };
  for (const each of entities) {
    const { entity } = renumber(each, section.toSwitch);
    if (entity.case === "packetReplicationEngineEntry" && !section.replicates)
      chunk.replications.push(replicationOf(entity.value));
    else if (!isProgramDefault(each, section)) chunk.items.push(itemOf(each));
  }
  return chunk;
}

export const joinChunks = (chunks: Chunk[]): Entries => ({
  items: indexItems(chunks.flatMap(({ items }) => items)),
  replications: chunks.flatMap(({ replications }) => replications),
});
