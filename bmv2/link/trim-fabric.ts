import type { Bmv2Json, FieldRef, Operand, Pipeline } from "../json/schema.ts";
import { addStep, redirect, replaceEverywhere } from "./control-flow.ts";
import { DETAILS, type FabricFields, REQUESTS, SCALARS, STANDARD_METADATA, TAPS } from "./fabric-fields.ts";
import { inlineTemporaries } from "./inline-temporaries.ts";
import { MARK_VALID, markValid } from "./mark-valid.ts";
import { dropUnreadFields, foldHeaders, keepFields, mentionedFields, moveToScratch } from "./scratch.ts";
import { allPrimitives, named, parseStates } from "./syntax.ts";

const SCRATCH = "scratch";

/** What BMv2 itself needs of standard metadata. It fills in each of the other fields only if that exists. */
const REQUIRED = ["ingress_port", "egress_spec", "egress_port", "instance_type", "packet_length", "egress_rid"];
/** BMv2 fills in all of these or none. */
const QUEUEING = ["enq_timestamp", "enq_qdepth", "deq_timedelta", "deq_qdepth"];

/** The fabric's metadata that only classification uses, and what is written before it is read, as p4c's temporaries are. */
const NOT_FOR_RESIDENTS = /^(?!metadata_t\.)|^metadata_t\._(flow_|key_|spread|bucket|selection|max_bytes|copy_session)/;

/** Spares every packet the zeroing that the compiled fabric does not need, whoever its residents are. */
export function prepareFabric(fabric: Bmv2Json): void {
  inlineTemporaries(fabric);
  moveToScratch(fabric, SCRATCH, ([header, name]) => header === SCALARS && NOT_FOR_RESIDENTS.test(name));
  dropUnreadFields(fabric, SCRATCH);
  const ingress = named(fabric.pipelines, "ingress");
  const open = "open scratch";
  redirect(ingress, (next) => (next === TAPS ? open : next));
  addStep(fabric, ingress, open, [markValid(SCRATCH)], TAPS);
  for (const pipeline of fabric.pipelines) skipExits(fabric, pipeline);
  foldHeaders(fabric, STANDARD_METADATA, [SCALARS]);
  // The only header that the fabric adds is the shim, and it writes every field.
  for (const primitive of allPrimitives(fabric)) if (primitive.op === "add_header") primitive.op = MARK_VALID;
}

/** p4c makes a table of an `exit` that stands alone. An edge to the pipeline's end does the same for nothing. */
function skipExits(fabric: Bmv2Json, pipeline: Pipeline): void {
  const exits = fabric.actions.filter(({ primitives }) => primitives[0]?.op === "exit").map(({ id }) => id);
  const skipped = pipeline.tables.filter(({ action_ids }) => action_ids.every((id) => exits.includes(id)));
  pipeline.tables = pipeline.tables.filter((table) => !skipped.includes(table));
  redirect(pipeline, (next) => (skipped.some(({ name }) => name === next) ? null : next));
}

/**
 * Spares every packet the metadata and headers that a linked pipeline does not need. `used` has those of the fabric's
 * fields that residents mention, and `scratches` the scratch headers that can be one with the fabric's.
 */
export function trimFabric(
  linked: Bmv2Json,
  fields: FabricFields,
  used: ReadonlySet<string>,
  scratches: readonly string[],
): void {
  const unused = [
    ...[...REQUESTS, "exited" as const].filter((key) => !used.has(key)),
    ...Object.entries(DETAILS).flatMap(([key, requests]) =>
      requests.some((request) => used.has(request)) ? [] : [key as keyof FabricFields],
    ),
  ];
  const idle = new Set([...unused.map((key) => fields[key][1]), ...(used.has("group") ? [] : ["mcast_grp"])]);
  const isIdle = ([header, name]: FieldRef): boolean => header === STANDARD_METADATA && idle.has(name);
  dropWrites(linked, isIdle);
  const hasIdle = moveToScratch(linked, "idle", isIdle);
  foldHeaders(linked, SCRATCH, hasIdle ? ["idle", ...scratches] : scratches);

  const mentioned = mentionedFields(linked, STANDARD_METADATA);
  const kept = new Set([...REQUIRED, ...mentioned, ...(QUEUEING.some((name) => mentioned.has(name)) ? QUEUEING : [])]);
  keepFields(linked, STANDARD_METADATA, kept);
  linked.field_aliases = linked.field_aliases.filter(([, [, name]]) => kept.has(name));
}

/** Removes the assignments to some fields, and their places in field lists. */
function dropWrites(linked: Bmv2Json, isDropped: (ref: FieldRef) => boolean): void {
  const names = (operand: Operand | undefined): boolean => operand?.type === "field" && isDropped(operand.value);
  replaceEverywhere(linked, (each) => (each.op === "assign" && names(each.parameters[0]) ? [] : [each]));
  for (const state of parseStates(linked)) {
    state.parser_ops = state.parser_ops.filter((op) => op.op !== "set" || !names(op.parameters[0]));
  }
  for (const list of linked.field_lists) list.elements = list.elements.filter((element) => !names(element));
}
