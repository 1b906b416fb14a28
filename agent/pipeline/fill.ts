import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { describeEntity, describeRefusal, type Refusal } from "../p4runtime/write.ts";
import type { Change } from "../tables/diff.ts";
import { type Items, NOTHING, renumber, type Section } from "../tables/section.ts";
import type { Shadow } from "../tables/shadow-table.ts";
import {
  type FillOutcome,
  hasResident,
  type Nf,
  type Pipeline,
  type Quarantine,
  type SyncContext,
} from "./pipeline.ts";

type Refusals = readonly Refusal<Change>[];

const MAX_LISTED = 10;

/**
 * Makes a pipeline's tables equal to the Assignment, and to what clients have written. A resident whose config's
 * entries are refused is to be quarantined. One whose client's are refused loses only those, at the next merge.
 */
export async function fill(context: SyncContext, pipeline: Pipeline): Promise<FillOutcome> {
  const serving: Nf[] = [];
  const quarantines: Quarantine[] = [];
  for (const nf of servingIn(context, pipeline)) {
    const { resident, entries } = nf;
    const shadow = pipeline.residents.get(resident.uid);
    if (!shadow || !entries) continue;
    const refusals = withoutClients(context, resident.uid, await sync(context, shadow, entries.items, resident.uid));
    if (refusals.length === 0) serving.push(nf);
    else quarantines.push({ resident, part: "entries", error: explain(context, shadow.section, refusals) });
  }
  const steered = await context.mode.steer(context, pipeline, serving);
  // Tables are emptied last, when nothing leads to them: a firewall with no entries may let everything through.
  for (const [uid, shadow] of pipeline.residents) {
    if (steered.fabricError || serving.some(({ resident }) => resident.uid === uid)) continue;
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
  const { refusals, repairs } = await shadow.sync(context.session, wanted);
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
