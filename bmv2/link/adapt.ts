import { residentPrefix } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, FieldRef } from "../json/schema.ts";
import { addStep, honourExits, redirect, startWith } from "./control-flow.ts";
import { type FabricFields, fabricFieldsIn, STANDARD_METADATA } from "./fabric-fields.ts";
import { glueFor } from "./glue.ts";
import { harden } from "./harden.ts";
import { interceptPrimitives } from "./intercept.ts";
import { scrub, sharableHeaders } from "./overlay.ts";
import { rename } from "./rename.ts";
import { dropUnusedHeaders, moveToScratch, NO_SCRATCH } from "./scratch.ts";
import { allFieldRefs, equal, named, operation } from "./syntax.ts";

export interface Adapted {
  /** Its first parser state. */
  start: string;
  /** The fabric's fields that it mentions. */
  used: Set<string>;
  /** The headers that it may have in common with other residents. */
  sharable: Set<string>;
}

/** Rewrites a program, in place, to run inside the fabric. */
export function adapt(
  resident: Bmv2Json,
  slot: number,
  fields: FabricFields,
  firstListId: number,
  clockOffset?: FieldRef,
): Adapted {
  // No name of a resident's own can start like this, since those have its prefix.
  const prefix = `glue${slot}.`;
  const standard = residentPrefix(slot) + STANDARD_METADATA;
  harden(resident);
  rename(resident, residentPrefix(slot));

  const listIds = new Map(resident.field_lists.map(({ id }, index) => [id, firstListId + index]));
  for (const [index, list] of resident.field_lists.entries()) list.id = firstListId + index;
  interceptPrimitives(resident, { fields, standard, listIds });
  for (const checksum of resident.checksums) {
    const isRunning = equal(fields.running, slot);
    checksum.if_cond = checksum.if_cond ? operation(isRunning, "and", checksum.if_cond) : isRunning;
  }

  const glue = glueFor(resident, standard, fields, clockOffset);
  for (const stage of ["ingress", "egress"] as const) {
    const pipeline = named(resident.pipelines, stage);
    const { before, after } = glue[stage];
    honourExits(resident, pipeline, fields.exited, prefix);
    const last = `${prefix}after ${stage}`;
    if (after.length > 0) redirect(pipeline, (next) => next ?? last);
    addStep(resident, pipeline, last, after, null);
    pipeline.init_table = addStep(resident, pipeline, `${prefix}before ${stage}`, before, pipeline.init_table);
  }

  const start = startWith(resident, `${prefix}start`, glue.parser);

  // BMv2 zeroes and restores only true metadata for a copy, so a resident that makes copies keeps it so.
  const used = fabricFieldsIn(allFieldRefs(resident), fields);
  const copies = ["clone_list", "resubmit_list", "recirculate_list"].some((key) => used.has(key));
  const scratch = copies ? NO_SCRATCH : moveToScratch(resident, `${prefix}metadata`, () => true);
  glue.hideBytes(scratch.bytes);
  // A copy has stale values in its invalid headers, and replicas have too.
  const sharable = copies || used.has("group") ? new Set<string>() : sharableHeaders(resident);
  start.parser_ops.unshift(...scratch.open, ...scrub(resident, sharable));
  dropUnusedHeaders(resident);
  return { start: start.name, used, sharable };
}
