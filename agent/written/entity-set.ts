import { status } from "@grpc/grpc-js";
import { demand } from "../../bmv2/switch/p4runtime/protocol.ts";
import { type Replication, replicationOf } from "../../p4/entries/identity.ts";
import { aliasOf, idOf } from "../../p4/p4info/lookup.ts";
import type { Entity, RegisterEntry } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Entries, type Item, type Items, itemOf, type Section } from "../tables/section.ts";
import { PlainEntry, type WrittenItem } from "./item.ts";
import { entityOf, type Vocabulary, weightOf } from "./validate.ts";

/** What an entity takes of something that can run out, or of which the users must be known. */
type Charge = readonly [account: string, amount: number];

/** Where an entity is on the switch: in the NF's own section, in the fabric's, or among the digests' configs. */
export type Place = "section" | "fabric" | "digests";

/** A program as it is loaded for one resident. */
export interface Layout extends Vocabulary {
  readonly section: Section;
  /** How many NFs may come to share the switch. */
  readonly slots: number;
}

/** Bounds the agent's memory and disk for one NF, by the length of its entities as text. */
const MAX_TEXT = 64 << 20;
/** The sum of the weights in all of an NF's groups and one-shot sets. */
const MAX_WEIGHT = 1 << 14;
/**
 * All clients of a switch get half of the fabric's room for multicast groups and for clone sessions, and half of BMv2's
 * for their nodes, of which each needs one for each distinct `instance`. The other halves are left for configs.
 */
const [SWITCH_REPLICATIONS, SWITCH_NODES] = [512, 2048];

const setsByItems = new WeakMap<Items, EntitySet>();

/**
 * An NF's entities: its config's, and beside them its clients'. It says which changes are allowed. As `Entries` it is a
 * live view of both, so whoever changes it must change the switch to match.
 */
export class EntitySet implements Entries {
  readonly items: Items;
  readonly #written: Record<Place, Map<string, WrittenItem>> = {
    section: new Map(),
    fabric: new Map(),
    digests: new Map(),
  };
  readonly #configuredInFabric: Items;
  readonly #used = new Map<string, number>();
  readonly #usedByConfig: ReadonlyMap<string, number>;
  readonly #limits = new Map<string, { max: number; of: string }>();

  /** `earlier` is the set that this one replaces. With it, the work follows what has changed in the config. */
  constructor(
    readonly layout: Layout,
    readonly config: Entries,
    earlier?: EntitySet,
  ) {
    const written = this.#written.section;
    this.items = {
      get: (identity) => written.get(identity) ?? config.items.get(identity),
      has: (identity) => written.has(identity) || config.items.has(identity),
      *values() {
        yield* config.items.values();
        yield* written.values();
      },
      changedSince: (other) => this.#changedSince(setsByItems.get(other)),
    };
    setsByItems.set(this.items, this);
    this.#configuredInFabric = new Map(config.replications.map(replicationItem).map((item) => [item.identity, item]));
    this.#chargeConfig(earlier?.layout === layout ? earlier : undefined);
    this.#usedByConfig = new Map(this.#used);

    const limit = (account: string, max: bigint | number, of: string): unknown =>
      this.#limits.set(account, { max: Math.floor(Number(max)), of });
    const { p4info, section, slots } = layout;
    for (const table of p4info.tables)
      limit(`entries ${section.toSwitch(idOf(table))}`, table.size, `entries in table ${aliasOf(table)}`);
    for (const profile of p4info.actionProfiles) {
      for (const kind of ["members", "groups"])
        limit(`${kind} ${section.toSwitch(idOf(profile))}`, profile.size, `${kind} in ${aliasOf(profile)}`);
    }
    limit("multicast group", SWITCH_REPLICATIONS / slots, "multicast groups");
    limit("clone session", SWITCH_REPLICATIONS / slots, "clone sessions");
    limit("nodes", SWITCH_NODES / slots, "distinct instances, summed over its groups and sessions");
    limit("weight", MAX_WEIGHT, "for the sum of all weights");
    limit("text", MAX_TEXT, "bytes of entities");
  }

  get replications(): Replication[] {
    const written = [...this.#written.fabric.values()].flatMap(({ entity: { entity } }) =>
      entity.case === "packetReplicationEngineEntry" ? replicationOf(entity.value) : [],
    );
    return [...this.config.replications, ...written];
  }

  get registers(): readonly RegisterEntry[] {
    return this.config.registers;
  }

  get digests(): Items {
    return this.#written.digests;
  }

  /** How many entities clients have written. */
  get size(): number {
    return Object.values(this.#written).reduce((sum, { size }) => sum + size, 0);
  }

  placeOf(item: Item): Place {
    if (item instanceof PlainEntry) return "section";
    const { entity } = item.entity;
    if (entity.case === "digestEntry") return "digests";
    return entity.case === "packetReplicationEngineEntry" && !this.layout.section.replicates ? "fabric" : "section";
  }

  written(identity: string): WrittenItem | undefined {
    const { section, fabric, digests } = this.#written;
    return section.get(identity) ?? fabric.get(identity) ?? digests.get(identity);
  }

  configured(identity: string): Item | undefined {
    return this.config.items.get(identity) ?? this.#configuredInFabric.get(identity);
  }

  /** The clients' entities, each after those that it refers to. */
  allWritten(): WrittenItem[] {
    const all = Object.values(this.#written).flatMap((items) => [...items.values()]);
    const others = all.filter((item) => !(item instanceof PlainEntry));
    return [...inWritingOrder(others, ({ own }) => own), ...all.filter((item) => item instanceof PlainEntry)];
  }

  *all(): Generator<Item | WrittenItem> {
    yield* this.items.values();
    yield* this.#configuredInFabric.values();
    yield* this.#written.fabric.values();
    yield* this.#written.digests.values();
  }

  /** Adds or replaces a client's entity, or throws the StatusError that says why not. */
  put(item: WrittenItem): void {
    const old = this.written(item.identity);
    const charges = this.#chargesOf(item);
    if (!(item instanceof PlainEntry)) this.#checkReferences(item);
    const freed = old ? this.#chargesOf(old) : [];
    for (const [account, amount] of charges) {
      const limit = this.#limits.get(account);
      const growth = amount - (freed.find(([other]) => other === account)?.[1] ?? 0);
      if (!limit || growth <= 0 || this.#use(account) + growth <= limit.max) continue;
      demand(false, `the NF has reached its limit of ${limit.max} ${limit.of}`, status.RESOURCE_EXHAUSTED);
    }
    this.#charge(freed, -1);
    this.#charge(charges, 1);
    this.#written[this.placeOf(item)].set(item.identity, item);
  }

  /** Removes a client's entity, unless another uses it. */
  remove(item: WrittenItem): void {
    demand(this.#use(item.identity) === 0, "it is in use", status.FAILED_PRECONDITION);
    this.force(item.identity, undefined);
  }

  /** Sets or removes an entity with no check, to undo or redo a change. */
  force(identity: string, item: WrittenItem | undefined): void {
    const old = this.written(identity);
    if (old) {
      this.#charge(this.#chargesOf(old), -1);
      this.#written[this.placeOf(old)].delete(identity);
    }
    if (!item) return;
    this.#charge(this.#chargesOf(item), 1);
    this.#written[this.placeOf(item)].set(identity, item);
  }

  #chargeConfig(earlier: EntitySet | undefined): void {
    const { items } = this.config;
    const charge = (item: Item | undefined, sign: 1 | -1): void =>
      this.#charge(item ? chargesOf(this.layout, item.entity) : [], sign);
    const changed = earlier && items.changedSince?.(earlier.config.items);
    if (!earlier || !changed) {
      for (const item of items.values()) charge(item, 1);
      return;
    }
    this.#charge([...earlier.#usedByConfig], 1);
    for (const identity of changed) {
      charge(earlier.config.items.get(identity), -1);
      charge(items.get(identity), 1);
    }
  }

  /** A set changes in place, so nothing is known of how it differs from itself. */
  #changedSince(other: EntitySet | undefined): string[] | undefined {
    const inConfig = other && other !== this ? this.config.items.changedSince?.(other.config.items) : undefined;
    if (!other || !inConfig) return undefined;
    const [now, before] = [this.#written.section, other.#written.section];
    const differing = [...now.keys(), ...before.keys()].filter((each) => now.get(each) !== before.get(each));
    return [...new Set([...inConfig, ...differing])];
  }

  #checkReferences({ identity, entity: { entity } }: WrittenItem): void {
    const mixes = "one-shot sets cannot be mixed with members and groups";
    if (entity.case === "actionProfileMember" || entity.case === "actionProfileGroup")
      demand(this.#use(`one-shots ${entity.value.actionProfileId}`) === 0, mixes);
    if (entity.case === "actionProfileGroup") {
      const { actionProfileId, members } = entity.value;
      for (const { memberId } of members)
        demand(
          this.items.has(`member ${actionProfileId} ${memberId}`),
          `there is no member ${memberId}`,
          status.NOT_FOUND,
        );
      // BMv2 dies when a packet meets an empty group.
      demand(
        members.length > 0 || this.#use(identity) === 0,
        "a group in use cannot be emptied",
        status.FAILED_PRECONDITION,
      );
    }
    const type = entity.case === "tableEntry" ? entity.value.action?.type : undefined;
    if (entity.case !== "tableEntry" || !type?.case || type.case === "action") return;
    const profile = profileOf(this.layout, entity.value.tableId);
    if (type.case === "actionProfileActionSet") {
      demand(this.#use(`members ${profile}`) + this.#use(`groups ${profile}`) === 0, mixes);
      return;
    }
    demand(this.#use(`one-shots ${profile}`) === 0, mixes);
    const kind = type.case === "actionProfileMemberId" ? "member" : "group";
    const target = this.items.get(`${kind} ${profile} ${type.value}`);
    demand(target, `there is no ${kind} ${type.value}`, status.NOT_FOUND);
    demand(target.content !== "", `group ${type.value} is empty`, status.FAILED_PRECONDITION);
  }

  #chargesOf(item: WrittenItem): Charge[] {
    const text: Charge = ["text", item.identity.length + item.content.length];
    if (item instanceof PlainEntry) return [[`entries ${item.tableId}`, 1], text];
    const subject = item.entity;
    const charges = [...chargesOf(this.layout, subject), text];
    if (subject.entity.case !== "packetReplicationEngineEntry") return charges;
    const { kind, replicas } = replicationOf(subject.entity.value);
    return [...charges, [kind, 1], ["nodes", new Set(replicas.map(({ instance }) => instance)).size]];
  }

  #use(account: string): number {
    return this.#used.get(account) ?? 0;
  }

  #charge(charges: readonly Charge[], sign: 1 | -1): void {
    for (const [account, amount] of charges) {
      const total = this.#use(account) + sign * amount;
      if (total === 0) this.#used.delete(account);
      else this.#used.set(account, total);
    }
  }
}

/** What a config's entity is charged as well as a client's. The account of a member's or a group's users is its identity. */
function chargesOf(layout: Layout, { entity }: Entity): Charge[] {
  if (entity.case === "actionProfileMember") return [[`members ${entity.value.actionProfileId}`, 1]];
  if (entity.case === "actionProfileGroup") {
    const { actionProfileId, members } = entity.value;
    const uses = members.map(({ memberId }): Charge => [`member ${actionProfileId} ${memberId}`, 1]);
    return [[`groups ${actionProfileId}`, 1], ["weight", weightOf(members)], ...uses];
  }
  if (entity.case !== "tableEntry" || entity.value.isDefaultAction) return [];
  const { tableId, action } = entity.value;
  const room: Charge = [`entries ${tableId}`, 1];
  switch (action?.type.case) {
    case "actionProfileMemberId":
      return [room, [`member ${profileOf(layout, tableId)} ${action.type.value}`, 1]];
    case "actionProfileGroupId":
      return [room, [`group ${profileOf(layout, tableId)} ${action.type.value}`, 1]];
    case "actionProfileActionSet": {
      const weight = weightOf(action.type.value.actionProfileActions);
      return [room, [`one-shots ${profileOf(layout, tableId)}`, 1], ["weight", weight]];
    }
    default:
      return [room];
  }
}

/** Both ids are the switch's. */
const profileOf = ({ tables, section }: Layout, tableId: number): number =>
  section.toSwitch(tables.get(section.toProgram(tableId))?.implementationId ?? 0);

/** Members come first and then groups, since the rest may refer to them. */
export function inWritingOrder<T>(all: readonly T[], entityIn: (each: T) => Entity): T[] {
  const ranks: [T[], T[], T[]] = [[], [], []];
  for (const each of all) {
    const kind = entityIn(each).entity.case;
    ranks[kind === "actionProfileMember" ? 0 : kind === "actionProfileGroup" ? 1 : 2].push(each);
  }
  return ranks.flat();
}

function replicationItem({ kind, id, replicas }: Replication): Item {
  const type =
    kind === "multicast group"
      ? { case: "multicastGroupEntry" as const, value: { multicastGroupId: id, replicas } }
      : { case: "cloneSessionEntry" as const, value: { sessionId: id, replicas } };
  return itemOf(entityOf({ case: "packetReplicationEngineEntry", value: { type } }));
}
