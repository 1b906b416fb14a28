import { create } from "@bufbuild/protobuf";
import { invalid, within } from "../../base/fleet-error.ts";
import { ActionRef_Scope, type P4Info, type Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Action, ActionSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { aliasOf, byId, findMember, findObject, idOf } from "../p4info/lookup.ts";
import type { ActionCall } from "./config.ts";
import { untyped } from "./iml.ts";
import { decodeValue, encodeValue, type Written } from "./value.ts";

/** Encodes a call of one of a table's actions, for an entry or as the default. */
export function encodeAction(p4info: P4Info, table: Table, call: ActionCall, use: "entry" | "default"): Action {
  const { name, parameters = {} } = typeof call === "string" ? { name: call } : call;
  const offered = table.actionRefs.flatMap(({ id }) => byId(p4info.actions, id) ?? []);
  const action = findObject(offered, name, `action of table ${aliasOf(table)}`);
  const scope = table.actionRefs.find(({ id }) => id === idOf(action))?.scope;
  if (scope === (use === "entry" ? ActionRef_Scope.DEFAULT_ONLY : ActionRef_Scope.TABLE_ONLY)) {
    throw invalid(
      `the program allows ${name} only ${use === "entry" ? "as the defaultAction" : "in entries"} of ${aliasOf(table)}`,
    );
  }

  const given = new Map<number, Uint8Array>();
  const give = (name: string, value: Written): void => {
    const param = findMember(action.params, name, `parameter of ${aliasOf(action)}`);
    given.set(param.id, encodeValue(value, param, name));
  };
  if (Array.isArray(parameters)) {
    for (const [at, { name, ...value }] of parameters.entries())
      within(["parameters", at], () => give(name, untyped(value)));
  } else {
    for (const [name, value] of Object.entries(parameters)) within(["parameters", name], () => give(name, value));
  }

  const params = action.params.map(({ id, name }) => {
    const value = given.get(id);
    if (!value) throw invalid(`action ${aliasOf(action)} needs a value for ${name}; add it under parameters`);
    return { paramId: id, value };
  });
  return create(ActionSchema, { actionId: idOf(action), params });
}

/** The reverse of `encodeAction`. */
export function decodeAction(
  p4info: P4Info,
  { actionId, params }: Action,
): { name: string; parameters: Record<string, string> } {
  const action = byId(p4info.actions, actionId);
  const parameters = params.flatMap(({ paramId, value }) => {
    const param = action?.params.find(({ id }) => id === paramId);
    return param ? [[param.name, decodeValue(value, param)]] : [];
  });
  return { name: action ? aliasOf(action) : `action ${actionId}`, parameters: Object.fromEntries(parameters) };
}
