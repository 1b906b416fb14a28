import { clone } from "@bufbuild/protobuf";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { describeEntity, describeRefusal, type Refusal } from "../p4runtime/write.ts";
import type { Change } from "../tables/diff.ts";
import { type Items, renumber, type Section } from "../tables/section.ts";
import type { ShadowTable } from "../tables/shadow-table.ts";
import {
  type FillOutcome,
  hasResident,
  type Nf,
  type Pipeline,
  type Quarantine,
  type SyncContext,
} from "./pipeline.ts";

type Refusals = readonly Refusal<Change>[];

const NOTHING: Items = new Map();
const MAX_LISTED = 10;

/** Makes a pipeline's tables equal to the Assignment. A resident whose entries are refused is to be quarantined. */
export async function fill(context: SyncContext, pipeline: Pipeline): Promise<FillOutcome> {
  const serving: Nf[] = [];
  const quarantines: Quarantine[] = [];
  for (const nf of context.nfs) {
    const { resident, entries } = nf;
    const shadow = pipeline.residents.get(resident.uid);
    if (!shadow || !entries || !hasResident(pipeline.record, resident)) continue;
    const refusals = await sync(context, shadow, entries.items, resident.uid);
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
  return { ...steered, quarantines: [...quarantines, ...steered.quarantines] };
}

/** Writes one section, and tells of any drift that this repaired, in a notice about `uid`. */
export async function sync(context: SyncContext, shadow: ShadowTable, wanted: Items, uid: string): Promise<Refusals> {
  const { refusals, repairs } = await shadow.sync(context.session, wanted);
  if (repairs.length > 0)
    context.notify({ uid, warning: true, reason: "Drift", message: listRepairs(shadow.section, repairs) });
  return refusals;
}

const underOwnIds = (entity: Entity, section: Section): Entity =>
  renumber(clone(EntitySchema, entity), section.toProgram);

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
