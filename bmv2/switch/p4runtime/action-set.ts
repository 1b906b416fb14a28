import type { MessageInitShape } from "@bufbuild/protobuf";
import { toBytes } from "../../../p4/bytes.ts";
import { idOf, nameOf } from "../../../p4/p4info/lookup.ts";
import type { Action as ActionInfo, Table } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Action, ActionSchema } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { ResolvedAction, ResolvedTable } from "../../json/program.ts";
import { type Call, prepareCall } from "../datapath/match-table.ts";
import { decodeBits, demand } from "./protocol.ts";

/** The actions of a table, or of all the tables of an action profile. */
export interface ActionSet {
  decode(action: Action): Call;
  encode(call: Call): MessageInitShape<typeof ActionSchema>;
}

export function createActionSet(
  described: ReadonlyMap<number, ActionInfo>,
  tables: readonly { info: Table; definition: ResolvedTable }[],
): ActionSet {
  const byId = new Map<number, { info: ActionInfo; action: ResolvedAction }>();
  const infos = new Map<ResolvedAction, ActionInfo>();
  for (const table of tables) {
    for (const { id } of table.info.actionRefs) {
      const info = described.get(id);
      const action = info && table.definition.actions.get(nameOf(info))?.action;
      if (!action || byId.has(id)) continue;
      byId.set(id, { info, action });
      infos.set(action, info);
    }
  }
  return {
    decode({ actionId, params }) {
      const found = byId.get(actionId);
      demand(found, `action ${actionId} is not one of the table's`);
      return prepareCall({ action: found.action, args: decodeArguments(found.info, params) });
    },
    encode({ action, args }) {
      const info = infos.get(action);
      const params = (info?.params ?? []).map(({ id }, position) => {
        const arg = args[position] ?? 0n;
        // BMv2 reads back a negative argument of the program's own without its sign.
        return { paramId: id, value: toBytes(arg < 0n ? -arg : arg) };
      });
      return { actionId: info ? idOf(info) : 0, params };
    },
  };
}

/** An action's arguments, in the order of its parameters. */
export function decodeArguments(info: ActionInfo, params: Action["params"]): bigint[] {
  demand(params.length === info.params.length, `action ${idOf(info)} takes ${info.params.length} parameters`);
  return info.params.map(({ id, bitwidth }) => {
    const given = params.find(({ paramId }) => paramId === id);
    demand(given, `parameter ${id} is missing`);
    return decodeBits(given.value, bitwidth);
  });
}
