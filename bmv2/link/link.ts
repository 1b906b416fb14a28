import { fabricProgram } from "../../p4/builtins.ts";
import { mergeP4Info } from "../../p4/fabric/merge-p4info.ts";
import type { Program } from "../../p4/program.ts";
import type { Bmv2Json, Operand } from "../json/schema.ts";
import { validatePipeline } from "../json/validate.ts";
import { adapt } from "./adapt.ts";
import { redirect } from "./control-flow.ts";
import { type FabricFields, findFabricFields, STANDARD_METADATA } from "./fabric-fields.ts";
import { openHook, type Start } from "./hooks.ts";
import { merge, nextId } from "./merge.ts";
import { overlay, poolOf } from "./overlay.ts";
import { readOnce } from "./read-once.ts";
import { allFieldRefs, allPrimitives, field, named } from "./syntax.ts";
import { trimFabric } from "./trim-fabric.ts";

/** The id that p4c gives to fabric.p4's field list of that name. */
const RESIDENTS = 2;
const ARRIVAL_TIME = "ingress_global_timestamp";

/** The fabric's field that holds the resident's field list, for each primitive that takes one. */
const LIST_FIELDS: Record<string, keyof FabricFields> = {
  clone_ingress_pkt_to_egress: "clone_list",
  clone_egress_pkt_to_egress: "clone_list",
  resubmit: "resubmit_list",
  recirculate: "recirculate_list",
};

let fabric: Program | undefined;

/**
 * Links the fabric and the programs of `residents`, by slot, into one validated pipeline. Each
 * program must be valid, and free of `linkObstacles`.
 */
export function link(residents: ReadonlyMap<number, Program>): Program {
  fabric ??= fabricProgram();
  const linked = readOnce(fabric.deviceConfig);
  const fields = findFabricFields(linked);
  const bySlot = [...residents].sort(([a], [b]) => a - b);
  const programs = bySlot.map(([slot, { deviceConfig }]) => ({ slot, json: readOnce(deviceConfig) }));

  // Recirculation zeroes the time of arrival.
  if (programs.some(({ json }) => allFieldRefs(json).some(([, name]) => name === ARRIVAL_TIME))) {
    for (const list of linked.field_lists) list.elements.push(field([STANDARD_METADATA, ARRIVAL_TIME]));
  }
  const carried = openFieldLists(linked, fields);
  const hooks = linked.pipelines.map((pipeline) => ({ ...openHook(pipeline, fields), starts: [] as Start[] }));
  const entry = named(named(linked.parsers, "parser").parse_states, "shim");
  const pool = poolOf(linked);
  const everUsed = new Set<string>();

  for (const { slot, json } of programs) {
    const { start, used, sharable } = adapt(json, slot, fields, nextId(linked.field_lists));
    for (const key of used) everUsed.add(key);
    for (const list of json.field_lists) list.elements.push(...carried);
    for (const hook of hooks) {
      const pipeline = named(json.pipelines, hook.pipeline.name);
      const after = hook.after(used);
      redirect(pipeline, (next) => next ?? after);
      hook.starts.push([slot, pipeline.init_table]);
    }
    const value = `0x${slot.toString(16).padStart(2, "0")}`;
    entry.transitions.unshift({ type: "hexstr", value, mask: null, next_state: start });
    overlay(linked, json, sharable, pool);
    merge(linked, json);
  }
  for (const hook of hooks) hook.close(hook.starts);
  trimFabric(linked, fields, everUsed);
  // BMv2 allocates every table in full, even one that can have no entries.
  for (const table of linked.pipelines.flatMap(({ tables }) => tables)) {
    if (table.key.length === 0 && !table.direct_meters) table.max_size = 1;
  }

  const p4info = mergeP4Info(
    fabric.p4info,
    bySlot.map(([slot, program]) => [slot, program.p4info]),
  );
  validatePipeline(linked, p4info);
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(linked)) };
}

/** Lets the fabric preserve whichever field list a resident names, and returns the fields that each such list must gain. */
function openFieldLists(fabric: Bmv2Json, fields: FabricFields): Operand[] {
  for (const { op, parameters } of allPrimitives(fabric)) {
    const key = LIST_FIELDS[op];
    if (key && Number(parameters.at(-1)?.value) === RESIDENTS) parameters.splice(-1, 1, field(fields[key]));
  }
  return named(fabric.field_lists, `field_list${RESIDENTS}`).elements;
}
