import type { Replication } from "../../p4/entries/identity.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { describeEntity, describeRefusal, type Refusal } from "../p4runtime/write.ts";
import type { Change } from "../tables/order.ts";
import { type Entries, type Items, NOTHING, renumber, type Section } from "../tables/section.ts";
import type { Outcome, Shadow } from "../tables/shadow-table.ts";
import {
  type FillOutcome,
  hasResident,
  type Nf,
  type Pipeline,
  type Quarantine,
  type SyncContext,
} from "./pipeline.ts";
import { canCutOff, canHold, canStage, whileHeld } from "./switch-over.ts";

type Refusals = readonly Refusal<Change>[];

const MAX_LISTED = 10;

/** A resident that is in a pipeline, and has entries. */
interface Fillable {
  readonly nf: Nf;
  readonly uid: string;
  readonly shadow: Shadow;
  readonly items: Items;
}

export interface EditOutcome extends FillOutcome {
  /** Why some residents have not been given their new entries, by uid. */
  readonly refusedEdits: ReadonlyMap<string, string>;
}

/** The entries with which each resident was last steered to. */
const inService = new WeakMap<Shadow, Entries>();

const fillablesIn = (context: SyncContext, pipeline: Pipeline): Fillable[] =>
  servingIn(context, pipeline).flatMap((nf) => {
    const { uid } = nf.resident;
    const shadow = pipeline.residents.get(uid);
    return shadow && nf.entries ? { nf, uid, shadow, items: nf.entries.items } : [];
  });

/** Makes the tables of a pipeline that does not forward yet equal to the Assignment, and to what clients have written. */
export async function fill(context: SyncContext, pipeline: Pipeline): Promise<FillOutcome> {
  const refusals = new Map<string, Refusals>();
  for (const { uid, shadow, items } of fillablesIn(context, pipeline))
    refusals.set(uid, await sync(context, shadow, items, uid));
  return putInService(context, pipeline, refusals);
}

/**
 * Does the same for the pipeline that forwards, so that each lookup meanwhile gets its old result or its new one.
 * Returns "stage" if that takes a push.
 */
export async function edit(context: SyncContext, pipeline: Pipeline): Promise<EditOutcome | "stage"> {
  const all = fillablesIn(context, pipeline);
  await addReplications(context, pipeline, all);
  const refusals = new Map<string, Refusals>();
  const unordered = new Map<Fillable, string>();
  for (const each of all) {
    const outcome = await each.shadow.syncUnderTraffic(context.session, each.items);
    if (typeof outcome === "string") unordered.set(each, outcome);
    else refusals.set(each.uid, reportRepairs(context, each.shadow, outcome, each.uid));
  }
  if (unordered.size > 0 && canStage(context)) return "stage";

  const refusedEdits = new Map<string, string>();
  for (const [{ uid, shadow, items }, obstacle] of unordered) {
    const write = (): Promise<Refusals> => sync(context, shadow, items, uid);
    if (canHold(context, uid)) {
      refusals.set(uid, await whileHeld(context, uid, write));
    } else if (canCutOff(pipeline)) {
      const others = all.filter((each) => each.uid !== uid && !refusals.get(each.uid)?.length).map(({ nf }) => nf);
      await context.mode.steer(context, pipeline, others);
      refusals.set(uid, await write());
      const message = `its packets were dropped while its entries changed, because ${obstacle}, and a relink would have cleared an NF's state`;
      context.notify({ uid, warning: true, reason: "Interrupted", message });
    } else {
      const remedy = "remove entries in one edit, and add others in the next";
      refusedEdits.set(uid, `${obstacle}, and this switch can neither swap them nor hold packets; ${remedy}`);
    }
  }
  return { ...(await putInService(context, pipeline, refusals)), refusedEdits };
}

/**
 * On a Shared target, multicast groups and clone sessions are the fabric's, which is written after the residents.
 * This makes the new ones beforehand, so that no new entry leads to one that is not there.
 */
async function addReplications(context: SyncContext, pipeline: Pipeline, all: readonly Fillable[]): Promise<void> {
  const keyOf = ({ kind, id }: Replication): string => `${kind} ${id}`;
  let hasNew = false;
  const serving = all.flatMap(({ nf, shadow }): Nf | [] => {
    const [old, now] = [inService.get(shadow), nf.entries];
    if (!old || !now || old === now) return old ? nf : [];
    const kept = old.replications;
    const had = new Set(kept.map(keyOf));
    const added = now.replications.filter((each) => !had.has(keyOf(each)));
    hasNew ||= added.length > 0;
    return { ...nf, entries: { items: now.items, registers: now.registers, replications: [...kept, ...added] } };
  });
  if (hasNew) await context.mode.steer(context, pipeline, serving);
}

/**
 * Steers traffic through the residents whose tables have been written, and empties the others'. A resident whose
 * config's entries were refused is to be quarantined. One whose client's were loses only those, at the next merge.
 */
async function putInService(
  context: SyncContext,
  pipeline: Pipeline,
  refused: ReadonlyMap<string, Refusals>,
): Promise<FillOutcome> {
  const serving: Nf[] = [];
  const quarantines: Quarantine[] = [];
  for (const { nf, uid, shadow } of fillablesIn(context, pipeline)) {
    const refusals = withoutClients(context, uid, refused.get(uid) ?? []);
    if (refusals.length === 0) serving.push(nf);
    else
      quarantines.push({ resident: nf.resident, part: "entries", error: explain(context, shadow.section, refusals) });
  }
  const steered = await context.mode.steer(context, pipeline, serving);
  // Tables are emptied last, when nothing leads to them: a firewall with no entries may let everything through.
  for (const [uid, shadow] of pipeline.residents) {
    const entries = serving.find(({ resident }) => resident.uid === uid)?.entries;
    if (entries) inService.set(shadow, entries);
    else inService.delete(shadow);
    if (steered.fabricError || entries) continue;
    const wasInUse = (shadow.lastWanted() ?? NOTHING) !== NOTHING;
    await sync(context, shadow, NOTHING, "");
    if (wasInUse) context.mode.afterVacate?.(context);
  }
  // Which of a resident's multicast groups and clone sessions was refused is not known here, so its client's go first.
  const unmended = steered.quarantines.filter(({ resident }) => !context.written.get(resident.uid)?.rejectFabric());
  return { ...steered, quarantines: [...quarantines, ...unmended] };
}

/** The residents that are in a pipeline and have entries. Once the switch has converged, they all get traffic. */
export const servingIn = ({ nfs }: SyncContext, { record }: Pipeline): Nf[] =>
  nfs.filter(({ resident, entries }) => entries && hasResident(record, resident));

/** Gives a pipeline that has been committed its digests' configs. */
export async function fillDigests(context: SyncContext, pipeline: Pipeline): Promise<void> {
  const serving = servingIn(context, pipeline);
  for (const [uid, { digests }] of pipeline.residents) {
    const wanted = serving.find(({ resident }) => resident.uid === uid)?.entries?.digests ?? NOTHING;
    withoutClients(context, uid, (await digests.sync(context.session, wanted)).refusals);
  }
}

/** Has the NF give up what its client wrote among `refusals`, and returns the others. */
function withoutClients({ written }: SyncContext, uid: string, refusals: Refusals): Refusals {
  return refusals.filter(({ update, reason }) => !written.get(uid)?.reject(update.item.identity, reason));
}

/** Writes one section, and tells of any drift that this repaired, in a notice about `uid`. */
export async function sync(context: SyncContext, shadow: Shadow, wanted: Items, uid: string): Promise<Refusals> {
  return reportRepairs(context, shadow, await shadow.sync(context.session, wanted), uid);
}

function reportRepairs(context: SyncContext, shadow: Shadow, { refusals, repairs }: Outcome, uid: string): Refusals {
  if (repairs.length > 0)
    context.notify({ uid, warning: true, reason: "Drift", message: listRepairs(shadow.section, repairs) });
  return refusals;
}

const underOwnIds = (entity: Entity, section: Section): Entity => renumber(entity, section.toProgram);

export function explain({ session }: SyncContext, section: Section, refusals: Refusals): string {
  const [first] = refusals.slice(0, 1).map(({ update: { type, item }, reason }) =>
    describeRefusal(session.address, section.p4info, {
      update: { type, entity: underOwnIds(item.entity, section) },
      reason,
    }),
  );
  return refusals.length > 1 ? `${first}; it refused ${refusals.length - 1} more` : `${first}`;
}

function listRepairs(section: Section, repairs: readonly Change[]): string {
  const list = (verb: string, areRemovals: boolean): string[] => {
    const changes = repairs.filter(({ removes }) => removes === areRemovals);
    const named = changes
      .slice(0, MAX_LISTED)
      .map(({ item }) => describeEntity(section.p4info, underOwnIds(item.entity, section)));
    const rest = changes.length > MAX_LISTED ? `; and ${changes.length - MAX_LISTED} more` : "";
    return changes.length > 0 ? [`${verb}: ${named.join("; ")}${rest}.`] : [];
  };
  return [
    "The switch's tables differed from the Assignment.",
    ...list("Removed", true),
    ...list("Restored", false),
  ].join(" ");
}
