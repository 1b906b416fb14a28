import { fromBytes } from "../../p4/bytes.ts";
import { byId } from "../../p4/p4info/lookup.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Section } from "./section.ts";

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
