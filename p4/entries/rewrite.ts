import type { Action, Entity, TableAction } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/* Entities are shared and never changed, so these make copies that share all that stays the same. */

/** A shallow copy of an entity, in which some fields of its entry, member or the like have other values. */
export const withFields = (subject: Entity, fields: object): Entity =>
  ({ ...subject, entity: { case: subject.entity.case, value: { ...subject.entity.value, ...fields } } }) as Entity;

/** A table entry's action, or each of its one-shot set, after `change`. A member's or group's id stays as it is. */
export function mapActions(
  action: TableAction | undefined,
  change: (action: Action | undefined) => Action | undefined,
): TableAction | undefined {
  const type = action?.type;
  if (action && type?.case === "action")
    return { ...action, type: { case: type.case, value: change(type.value) ?? type.value } };
  if (!action || type?.case !== "actionProfileActionSet") return action;
  const actionProfileActions = type.value.actionProfileActions.map((each) => ({
    ...each,
    action: change(each.action),
  }));
  return { ...action, type: { case: type.case, value: { ...type.value, actionProfileActions } } };
}
