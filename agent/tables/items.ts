import { contentOf, identityOf } from "../../p4/entries/identity.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** An entity, ready to be compared. */
export interface Item {
  readonly identity: string;
  readonly content: string;
  readonly entity: Entity;
  /** Whether a switch said so, rather than a config. */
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
