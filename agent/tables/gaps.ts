import { create } from "@bufbuild/protobuf";
import { aliasOf, byId, type P4Object } from "../../p4/p4info/lookup.ts";
import { digestOf } from "../../p4/program.ts";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Item, itemOf, renumber, type Section } from "./section.ts";

/*
 * A switch may be unable to read a part of a pipeline: a table, a meter, a profile's members. That part is still
 * written, and the agent goes by what it wrote there, but drift in it goes unseen.
 */

export interface Gap {
  /** What was asked for, under the switch's ids. */
  readonly query: Entity;
  /** What the switch said. Undefined if its driver knows better than to ask. */
  readonly reason?: string;
}

/** Names the part of a pipeline that an entity is in, or that a query asks for. */
export function scopeOf({ entity }: Entity): string {
  switch (entity.case) {
    case "tableEntry":
      return `${entity.value.isDefaultAction ? "default" : "table"} ${entity.value.tableId}`;
    case "actionProfileMember":
    case "actionProfileGroup":
      return `${entity.case} ${entity.value.actionProfileId}`;
    case "meterEntry":
      return `meter ${entity.value.meterId}`;
    case "digestEntry":
      return `digest ${entity.value.digestId}`;
    case "packetReplicationEngineEntry":
      return String(entity.value.type.case);
    default:
      return String(entity.case);
  }
}

export const scopeOfItem = (item: Item): string => (item.plain ? `table ${item.plain.tableId}` : scopeOf(item.entity));

/** The items that are in each of some scopes. */
export function byScope(scopes: Iterable<string>, items: Iterable<Item>): Map<string, Item[]> {
  const found = new Map([...scopes].map((scope): [string, Item[]] => [scope, []]));
  if (found.size > 0) for (const item of items) found.get(scopeOfItem(item))?.push(item);
  return found;
}

/** The same for the same items, in any order. */
export const fingerprintOf = (items: readonly Item[]): string =>
  digestOf(
    items
      .map(({ identity, content }) => `${identity} ${content}`)
      .sort()
      .join("\n"),
  );

/**
 * Stands for what a gap may hold when nothing is known of it. Meter cells and default entries always exist, so each is
 * taken to differ from all that could be wanted, and is then set or reset. Other entities cannot be listed.
 */
export function unknownItemsOf({ query }: Gap, { p4info, toProgram }: Section): Item[] {
  const unknown = (entity: Entity): Item => ({ ...itemOf(entity), content: "unknown" });
  const { entity } = query;
  if (entity.case === "tableEntry") return entity.value.isDefaultAction ? [unknown(query)] : [];
  if (entity.case !== "meterEntry") return [];
  const { meterId } = entity.value;
  return Array.from({ length: Number(byId(p4info.meters, toProgram(meterId))?.size ?? 0) }, (_, at) =>
    unknown(create(EntitySchema, { entity: { case: "meterEntry", value: { meterId, index: { index: BigInt(at) } } } })),
  );
}

const MAX_LISTED = 5;

/** "meter police, and table acl (the switch's reason)", in the program's own words. */
export function describeGaps(gaps: readonly Gap[], section: Section): string {
  const listed = gaps.slice(0, MAX_LISTED).map(({ query, reason }) => {
    const what = describeQuery(renumber(query, section.toProgram), section);
    return reason === undefined ? what : `${what} (${reason})`;
  });
  return [...listed, ...(gaps.length > MAX_LISTED ? [`and ${gaps.length - MAX_LISTED} more`] : [])].join(", ");
}

function describeQuery({ entity }: Entity, { p4info }: Section): string {
  const name = (objects: P4Object[], id: number): string => aliasOf(byId(objects, id) ?? {});
  switch (entity.case) {
    case "tableEntry":
      return `${entity.value.isDefaultAction ? "the default action of " : ""}table ${name(p4info.tables, entity.value.tableId)}`;
    case "actionProfileMember":
      return `the members of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "actionProfileGroup":
      return `the groups of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "meterEntry":
      return `meter ${name(p4info.meters, entity.value.meterId)}`;
    case "counterEntry":
      return `counter ${name(p4info.counters, entity.value.counterId)}`;
    case "digestEntry":
      return `the config of digest ${name(p4info.digests, entity.value.digestId)}`;
    case "packetReplicationEngineEntry":
      return entity.value.type.case === "cloneSessionEntry" ? "clone sessions" : "multicast groups";
    default:
      return `a ${entity.case}`;
  }
}
