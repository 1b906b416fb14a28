import { replicationOf } from "../../p4/entries/identity.ts";
import { decodeEntry } from "../../p4/entries/table-entry.ts";
import { aliasOf, byId, type P4Object } from "../../p4/p4info/lookup.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, type TableEntry, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Refusal } from "./write.ts";

/** Names the switch, the table, the entry and the reason. */
export function describeRefusal(address: string, p4info: P4Info, { update, reason }: Refusal): string {
  const verb = Update_Type[update.type].toLowerCase();
  return `switch ${address} refused to ${verb} ${describeEntity(p4info, update.entity)}: ${reason}`;
}

/** An entity in its program's own words. */
export function describeEntity(p4info: P4Info, { entity }: Entity): string {
  const name = (objects: P4Object[], id: number): string => aliasOf(byId(objects, id) ?? {}) || `${id}`;
  switch (entity.case) {
    case "tableEntry":
      return describeEntry(p4info, entity.value);
    case "actionProfileMember":
      return `member ${entity.value.memberId} of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "actionProfileGroup":
      return `group ${entity.value.groupId} of ${name(p4info.actionProfiles, entity.value.actionProfileId)}`;
    case "meterEntry":
      return `cell ${entity.value.index?.index ?? 0} of meter ${name(p4info.meters, entity.value.meterId)}`;
    case "packetReplicationEngineEntry": {
      const { kind, id } = replicationOf(entity.value);
      return `${kind} ${id}`;
    }
    default:
      return `a ${entity.case}`;
  }
}

function describeEntry(p4info: P4Info, entry: TableEntry): string {
  const { table, match, priority, action } = decodeEntry(p4info, entry);
  const list = (values: Record<string, string>): string =>
    Object.entries(values)
      .map(([name, value]) => `${name}=${value}`)
      .join(", ");
  const key = match ? `entry {${list(match)}}${priority ? ` at priority ${priority}` : ""}` : "the default entry";
  return `${key}${action ? ` -> ${action.name}(${list(action.parameters)})` : ""} of table ${table}`;
}
