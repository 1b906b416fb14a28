import { replicationOf } from "../../p4/entries/identity.ts";
import { mapActions, withFields } from "../../p4/entries/rewrite.ts";
import { aliasOf, allObjects, byId, idOf, nameOf, type P4Object } from "../../p4/p4info/lookup.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Action, Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { renumber } from "../tables/section.ts";

/**
 * Gives an entity of one program the ids of another. Objects, match fields and parameters go by their names, and a
 * field must keep its width too. What has no counterpart gets the id 0, so that the result fails validation.
 */
export function translator(from: P4Info, to: P4Info): (entity: Entity) => Entity {
  // The top byte of an id is the object's kind.
  const keyOf = (object: P4Object): string => `${idOf(object) >>> 24} ${nameOf(object)}`;
  const byName = new Map(allObjects(to).map((object) => [keyOf(object), idOf(object)]));
  const ids = new Map(allObjects(from).map((object) => [idOf(object), byName.get(keyOf(object)) ?? 0]));
  const idIn = (id: number): number => ids.get(id) ?? 0;

  const members = new Map<string, number>();
  for (const table of from.tables) {
    const fields = byId(to.tables, idIn(idOf(table)))?.matchFields ?? [];
    for (const { id, name, bitwidth } of table.matchFields)
      members.set(
        `${idOf(table)} ${id}`,
        fields.find((each) => each.name === name && each.bitwidth === bitwidth)?.id ?? 0,
      );
  }
  for (const action of from.actions) {
    const params = byId(to.actions, idIn(idOf(action)))?.params ?? [];
    for (const { id, name } of action.params)
      members.set(`${idOf(action)} ${id}`, params.find((each) => each.name === name)?.id ?? 0);
  }
  const inAction = (action: Action | undefined): Action | undefined =>
    action && {
      ...action,
      params: action.params.map((each) => ({
        ...each,
        paramId: members.get(`${action.actionId} ${each.paramId}`) ?? 0,
      })),
    };

  function withMembers(subject: Entity): Entity {
    const { entity } = subject;
    if (entity.case === "actionProfileMember") return withFields(subject, { action: inAction(entity.value.action) });
    if (entity.case !== "tableEntry") return subject;
    const { tableId, action } = entity.value;
    const match = entity.value.match.map((each) => ({
      ...each,
      fieldId: members.get(`${tableId} ${each.fieldId}`) ?? 0,
    }));
    return withFields(subject, { match, action: mapActions(action, inAction) });
  }
  return (entity) => renumber(withMembers(entity), idIn);
}

/** What an entity belongs to, such as "table acl", for an Event that says what was lost. */
export function ownerName(p4info: P4Info, { entity }: Entity): string {
  const named = (kind: string, objects: readonly P4Object[], id: number): string =>
    `${kind} ${aliasOf(byId(objects, id) ?? {})}`;
  switch (entity.case) {
    case "tableEntry":
      return named("table", p4info.tables, entity.value.tableId);
    case "actionProfileMember":
    case "actionProfileGroup":
      return named("action profile", p4info.actionProfiles, entity.value.actionProfileId);
    case "meterEntry":
      return named("meter", p4info.meters, entity.value.meterId);
    case "digestEntry":
      return named("digest", p4info.digests, entity.value.digestId);
    case "packetReplicationEngineEntry":
      return `${replicationOf(entity.value).kind}s`;
    default:
      return "others";
  }
}
