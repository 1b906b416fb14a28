import { residentPrefix } from "../../p4/fabric/layout.ts";
import { mergeP4Info } from "../../p4/fabric/merge-p4info.ts";
import { fabricProgram } from "../../p4/library.ts";
import type { Program } from "../../p4/program.ts";
import { parseBmv2Json } from "../json/parse.ts";
import type { Bmv2Json, Operand, Pipeline } from "../json/schema.ts";
import { validatePipeline } from "../json/validate.ts";
import { capturePrimitives, clampStackIndexes } from "./capture.ts";
import { addBranch, addStep, honourExits, redirect, type Successor } from "./control-flow.ts";
import { glueFor } from "./glue.ts";
import { canGrow, countParsedBytes } from "./growth.ts";
import { merge, nextId } from "./merge.ts";
import { rename } from "./rename.ts";
import { findSockets, type Sockets, STANDARD_METADATA } from "./sockets.ts";
import { allFieldRefs, allPrimitives, constant, equal, field, named, operation } from "./syntax.ts";

/** The ids that p4c gives to fabric.p4's two field lists. */
const CARRIED = 1;
const RESIDENTS = 2;

/** The socket that holds the resident's field list, for each primitive that takes one. */
const LIST_SOCKETS: Record<string, keyof Sockets> = {
  clone_ingress_pkt_to_egress: "clone_list",
  clone_egress_pkt_to_egress: "clone_list",
  resubmit: "resubmit_list",
  recirculate: "recirculate_list",
};

/**
 * Links the fabric and the programs of `residents`, by slot, into one validated pipeline. Each
 * program must be valid, and free of `linkObstacles`.
 */
export function link(residents: ReadonlyMap<number, Program>): Program {
  const fabric = fabricProgram();
  const linked = parseBmv2Json(fabric.deviceConfig);
  const sockets = findSockets(linked);
  const bySlot = [...residents].sort(([a], [b]) => a - b);
  const programs = bySlot.map(([slot, { deviceConfig }]) => ({ slot, json: parseBmv2Json(deviceConfig) }));

  const carried = openFieldLists(linked, sockets);
  // Recirculation zeroes the time of arrival.
  if (programs.some(({ json }) => allFieldRefs(json).some(([, name]) => name === "ingress_global_timestamp"))) {
    carried.push(field([STANDARD_METADATA, "ingress_global_timestamp"]));
  }
  const hooks = linked.pipelines.map(openHook);
  const entry = named(named(linked.parsers, "parser").parse_states, "resident");
  entry.transition_key = [field(sockets.running)];

  for (const { slot, json } of programs) {
    const start = adapt(json, slot, { sockets, carried, firstListId: nextId(linked.field_lists) });
    for (const hook of hooks) {
      const pipeline = named(json.pipelines, hook.pipeline.name);
      redirect(pipeline, (next) => next ?? hook.after);
      const name = `${gluePrefix(slot)}${pipeline.name}`;
      hook.first = addBranch(pipeline, name, equal(sockets.running, slot), pipeline.init_table, hook.first);
    }
    const value = `0x${slot.toString(16).padStart(2, "0")}`;
    entry.transitions.unshift({ type: "hexstr", value, mask: null, next_state: start });
    merge(linked, json);
  }
  for (const { pipeline, name, first } of hooks) redirect(pipeline, (next) => (next === name ? first : next));
  // BMv2 allocates every table in full, even one that can have no entries.
  for (const table of linked.pipelines.flatMap(({ tables }) => tables)) if (table.key.length === 0) table.max_size = 1;

  const p4info = mergeP4Info(
    fabric.p4info,
    bySlot.map(([slot, program]) => [slot, program.p4info]),
  );
  validatePipeline(linked, p4info);
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(linked)) };
}

/** No name of a resident's own can start like this, since those have its prefix. */
const gluePrefix = (slot: number): string => `glue${slot}.`;

/** Lets the fabric preserve whichever field list a resident names, and returns the fields that it always carries. */
function openFieldLists(fabric: Bmv2Json, sockets: Sockets): Operand[] {
  for (const { op, parameters } of allPrimitives(fabric)) {
    const socket = LIST_SOCKETS[op];
    if (socket && Number(parameters.at(-1)?.value) === RESIDENTS) parameters.splice(-1, 1, field(sockets[socket]));
  }
  return named(fabric.field_lists, `field_list${CARRIED}`).elements;
}

interface Hook {
  pipeline: Pipeline;
  /** The placeholder table, which the residents replace. */
  name: string;
  first: Successor;
  after: Successor;
}

function openHook(pipeline: Pipeline): Hook {
  const hook = pipeline.tables.find(({ name }) => name.endsWith(`.resident_${pipeline.name}`));
  if (!hook) throw new Error(`the compiled fabric has no hook in ${pipeline.name}`);
  pipeline.tables = pipeline.tables.filter((table) => table !== hook);
  const after = hook.base_default_next ?? null;
  return { pipeline, name: hook.name, first: after, after };
}

/** Rewrites a program to run inside the fabric, and returns its first parser state. */
function adapt(
  resident: Bmv2Json,
  slot: number,
  fabric: { sockets: Sockets; carried: Operand[]; firstListId: number },
): string {
  const { sockets, carried, firstListId } = fabric;
  const prefix = gluePrefix(slot);
  const standard = residentPrefix(slot) + STANDARD_METADATA;
  rename(resident, residentPrefix(slot));

  const listIds = resident.field_lists.map(({ id }) => id);
  for (const [index, list] of resident.field_lists.entries()) {
    list.id = firstListId + index;
    list.elements.push(...carried);
  }
  const fieldList = (id: Operand): Operand => constant(firstListId + listIds.indexOf(Number(id.value)));
  capturePrimitives(resident, { sockets, standard, fieldList });
  clampStackIndexes(resident);
  if (canGrow(resident)) countParsedBytes(resident, sockets);
  for (const checksum of resident.checksums) {
    const isRunning = equal(sockets.running, slot);
    checksum.if_cond = checksum.if_cond ? operation(isRunning, "and", checksum.if_cond) : isRunning;
  }

  const glue = glueFor(resident, standard, sockets);
  for (const stage of ["ingress", "egress"] as const) {
    const pipeline = named(resident.pipelines, stage);
    const { before, after } = glue[stage];
    honourExits(resident, pipeline, sockets.exited, prefix);
    const last = `${prefix}after ${stage}`;
    if (after.length > 0) redirect(pipeline, (next) => next ?? last);
    addStep(resident, pipeline, last, after, null);
    pipeline.init_table = addStep(resident, pipeline, `${prefix}before ${stage}`, before, pipeline.init_table);
  }

  const parser = named(resident.parsers, "parser");
  const name = `${prefix}start`;
  const transitions = [{ type: "default" as const, next_state: parser.init_state }];
  parser.parse_states.push({
    name,
    id: nextId(parser.parse_states),
    parser_ops: glue.parser,
    transition_key: [],
    transitions,
  });
  return name;
}
