import { contentOf, identityOf, portOf } from "../../p4/entries/identity.ts";
import type { ActionProfileGroup, Entity, Replica } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Item, renumber, type Section, withFields } from "../tables/section.ts";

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
  return { identity: identityOf(entity), content: contentOf(entity), entity, wasRead: false, own };
}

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
