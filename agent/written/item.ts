import { contentOf, identityOf, portOf } from "../../p4/entries/identity.ts";
import { isPlain, type PackedEntity, PackedUpdate, packEntity, unpackEntity } from "../../p4/entries/pack.ts";
import { withFields } from "../../p4/entries/rewrite.ts";
import type { ActionProfileGroup, Entity, Replica, Update, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { precedenceIn } from "../tables/order.ts";
import { type Item, isProgramDefault, renumber, type Section } from "../tables/section.ts";
import { putOf } from "./journal.ts";

/** An entity that a client has written. Its `entity` is what the switch is given. */
export interface WrittenItem extends Item {
  /** What the client reads back, under the program's own ids. */
  readonly own: Entity;
}

/** BMv2 remembers each digest that it has yet to send or to have acknowledged, so those are bounded. */
const MAX_DIGEST_LIST = 1024;
const MAX_DIGEST_WAIT_NS = 10_000_000_000n;

/** `own` must be valid. */
export function writtenItem(own: Entity, { toSwitch }: Section): WrittenItem {
  const entity = harmless(renumber(own, toSwitch));
  if (entity.entity.case === "tableEntry" && isPlain(entity.entity.value))
    return new PlainEntry(own, entity, entity.entity.value.tableId);
  return { identity: identityOf(entity), content: contentOf(entity), entity, wasRead: false, own };
}

/**
 * A table entry with only a key and a plain action, as nearly all are. It is kept packed, because unpacked it is some
 * thirty objects, and collecting the garbage among those would cost more than all the rest of a write. The way from a
 * client to the switch and the journal never unpacks it.
 */
export class PlainEntry implements WrittenItem {
  readonly identity: string;
  readonly content: string;
  readonly wasRead = false;
  /** The switch's. */
  readonly tableId: number;
  readonly precedence: number;
  readonly packedOwn: PackedEntity;
  readonly packed: PackedEntity;

  constructor(own: Entity, entity: Entity, tableId: number) {
    this.tableId = tableId;
    this.precedence = precedenceIn(entity);
    this.identity = identityOf(entity);
    this.content = contentOf(entity);
    this.packedOwn = packEntity(own);
    this.packed = packEntity(entity);
  }

  get plain(): this {
    return this;
  }

  get own(): Entity {
    return unpackEntity(this.packedOwn);
  }

  get entity(): Entity {
    return unpackEntity(this.packed);
  }
}

/** An item as the journal has it, or with DELETE its going. */
export const recordOf = (type: Update_Type, item: WrittenItem): Update =>
  item instanceof PlainEntry ? new PackedUpdate(type, item.packedOwn) : { ...putOf(item.own), type };

/** Whether an item only says that a table's default is what the program starts with. */
export const restatesDefault = (item: WrittenItem, section: Section): boolean =>
  !item.plain && isProgramDefault(item.entity, section) === true;

/** Leaves out what is legal in P4Runtime, but would harm BMv2 or be refused by it. */
function harmless(subject: Entity): Entity {
  const { entity } = subject;
  const changed = (fields: object): Entity => withFields(subject, fields);
  switch (entity.case) {
    case "tableEntry": {
      const { action } = entity.value;
      if (action?.type.case !== "actionProfileActionSet") return subject;
      const { value: set } = action.type;
      const value = { ...set, actionProfileActions: set.actionProfileActions.map(unwatched) };
      return changed({ action: { ...action, type: { case: action.type.case, value } } });
    }
    case "actionProfileGroup":
      // The agent enforces max_size, and may need room for one more member while it changes the group.
      return changed({ members: entity.value.members.map(unwatched), maxSize: 0 });
    case "packetReplicationEngineEntry": {
      const { type } = entity.value;
      return changed({ type: { ...type, value: { ...type.value, replicas: type.value?.replicas.map(inOldForm) } } });
    }
    case "digestEntry": {
      const { config } = entity.value;
      if (!config) return subject;
      const bounded = (ns: bigint): bigint => (ns < MAX_DIGEST_WAIT_NS ? ns : MAX_DIGEST_WAIT_NS);
      const maxListSize = Math.min(config.maxListSize || MAX_DIGEST_LIST, MAX_DIGEST_LIST);
      const [maxTimeoutNs, ackTimeoutNs] = [bounded(config.maxTimeoutNs), bounded(config.ackTimeoutNs)];
      return changed({ config: { ...config, maxListSize, maxTimeoutNs, ackTimeoutNs } });
    }
    default:
      return subject;
  }
}

/** BMv2 dies when all the ports that a group watches are down, and on a Shared target an NF's ports are not the switch's. */
const unwatched = <T extends Pick<ActionProfileGroup["members"][number], "watchKind">>(member: T): T => ({
  ...member,
  watchKind: { case: undefined },
});

/** The old `egress_port` field is the only one through which BMv2 takes port 0. */
const inOldForm = (replica: Replica): Replica => ({
  ...replica,
  portKind: { case: "egressPort", value: portOf(replica) },
});
