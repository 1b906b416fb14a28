import { residentPrefix } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, FieldRef } from "../json/schema.ts";
import { meterDigests } from "./channel/shares.ts";
import { addStep, honourExits, redirect, startWith } from "./control-flow.ts";
import { type FabricFields, fabricFieldsIn, STANDARD_METADATA } from "./fabric-fields.ts";
import { glueFor } from "./glue.ts";
import { harden } from "./harden.ts";
import { interceptPrimitives } from "./intercept.ts";
import { liveOnEntry } from "./liveness.ts";
import { scrub, sharableHeaders } from "./overlay.ts";
import { rename } from "./rename.ts";
import { dropUnreadFields, dropUnusedHeaders, moveToScratch, openScratch } from "./scratch.ts";
import { allFieldRefs, assign, choice, constant, equal, named, operation } from "./syntax.ts";
import { noteTruncations } from "./truncate.ts";

export interface Adapted {
  /** Its first parser state. */
  start: string;
  /** The fabric's fields that it mentions. */
  used: Set<string>;
  /** The headers that it may have in common with other residents. */
  sharable: Set<string>;
  /** Its scratch header, if it has one that may be folded into the fabric's. */
  foldable: string[];
}

/** Rewrites a program, in place, to run inside the fabric. */
export function adapt(
  resident: Bmv2Json,
  slot: number,
  fields: FabricFields,
  firstIds: { fieldList: number; learnList: number },
  clockOffset?: FieldRef,
): Adapted {
  // No name of a resident's own can start like this, since those have its prefix.
  const prefix = `glue${slot}.`;
  const standard = residentPrefix(slot) + STANDARD_METADATA;
  harden(resident);
  rename(resident, residentPrefix(slot));

  const listIds = renumber(resident.field_lists, firstIds.fieldList);
  const digestIds = renumber(resident.learn_lists, firstIds.learnList);
  interceptPrimitives(resident, { fields, standard, listIds, digestIds });
  // The fabric counts a digest as lost when this flag is up.
  meterDigests(resident, slot, (passes) => assign(fields.digested, choice(passes, constant(0), constant(1))));
  noteTruncations(resident);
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
  const scratch = `${prefix}metadata`;
  const hasScratch = !copies && moveToScratch(resident, scratch, () => true);
  if (hasScratch) {
    dropUnreadFields(resident, scratch);
    start.parser_ops.unshift(...openScratch(scratch, liveOnEntry(resident, scratch)));
  }
  // A copy has stale values in its invalid headers, and replicas have too.
  const sharable = copies || used.has("group") ? new Set<string>() : sharableHeaders(resident);
  start.parser_ops.unshift(...scrub(resident, sharable));
  dropUnusedHeaders(resident);
  // BMv2 copies each valid header whole for every replica.
  return { start: start.name, used, sharable, foldable: hasScratch && !used.has("group") ? [scratch] : [] };
}

/** Gives lists the ids from `first` on, and returns the new id of each old one. */
function renumber(lists: readonly { id: number }[], first: number): Map<number, number> {
  const ids = new Map(lists.map(({ id }, index) => [id, first + index]));
  for (const [index, list] of lists.entries()) list.id = first + index;
  return ids;
}
