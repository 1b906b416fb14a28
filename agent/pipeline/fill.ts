import { clone } from "@bufbuild/protobuf";
import { type Entity, EntitySchema, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { allocate, type Numbering, REPLICATION_IDS, SPREADS, TALLIES } from "../fabric/numbering.ts";
import { type Replicator, replicationEntities, replicatorOf } from "../fabric/replication.ts";
import { restrictTo, type Steering, spreadKeys, steeringEntries } from "../fabric/steering.ts";
import { freshCells } from "../fabric/tally.ts";
import { describeEntity, describeRefusal } from "../p4runtime/describe.ts";
import type { Refusal } from "../p4runtime/write.ts";
import type { Change } from "../tables/diff.ts";
import { type Items, indexItems, itemOf } from "../tables/items.ts";
import type { Mirror } from "../tables/mirror.ts";
import { renumber, type Section } from "../tables/section.ts";
import type { Nf } from "./catalog.ts";
import { holds } from "./layout.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Round } from "./round.ts";

const NOTHING: Items = new Map();
const MAX_LISTED = 10;

/**
 * Makes a pipeline's tables equal to the Assignment, and blames the residents whose entries are
 * refused. Returns what the switch said if it refused the fabric's own.
 */
export async function fill(round: Round, pipeline: Pipeline): Promise<string | undefined> {
  const serving: Nf[] = [];
  for (const nf of round.nfs) {
    const mirror = pipeline.residents.get(nf.resident.uid);
    if (!mirror || !nf.entries || !holds(pipeline.layout, nf.resident)) continue;
    const refusals = await sync(round, mirror, nf.entries.items, nf.resident.uid);
    if (refusals.length === 0) serving.push(nf);
    else round.blame(nf, "entries", explain(round, mirror.section, refusals));
  }
  const fault = pipeline.fabric && (await fillFabric(round, pipeline.fabric, pipeline.layout.serial, serving));
  // Last, when nothing leads to them: a firewall with no entries may let everything through.
  for (const [uid, mirror] of pipeline.residents) {
    if (!fault && !serving.some(({ resident }) => resident.uid === uid)) await vacate(round, pipeline, mirror);
  }
  return fault;
}

async function vacate(round: Round, { fabric }: Pipeline, mirror: Mirror): Promise<void> {
  const { driver, driverName, name } = round.settings;
  const wasInUse = (mirror.lastWanted() ?? NOTHING) !== NOTHING;
  await sync(round, mirror, NOTHING, "");
  if (!wasInUse || fabric || driver.idle) return;
  const message = `the ${driverName} driver cannot unload a program, so the last one stays on ${name} with empty tables, and may still forward`;
  round.notify({ uid: "", warning: true, reason: "ProgramStays", message });
}

async function fillFabric(round: Round, fabric: Mirror, serial: number, serving: Nf[]): Promise<string | undefined> {
  const steering = restrictTo(
    serving.map(({ resident }) => resident),
    round.steering,
  );
  const replicators = serving.flatMap(({ resident, entries }) =>
    (entries?.replications ?? []).map((replication) => replicatorOf(resident, replication, serial)),
  );
  const numbering = await renumberFabric(round, steering, replicators);
  const owners = new Map<Entity, Replicator>(
    replicators.flatMap((each) =>
      replicationEntities(each, numbering.replication).map((entity) => [entity, each] as const),
    ),
  );
  const entities = [...owners.keys(), ...steeringEntries(steering, numbering, round.settings.cpuPort)];
  const refusals = await sync(round, fabric, indexItems(entities.map((entity) => itemOf(entity))), "");

  for (const { update, reason } of refusals) {
    const owner = owners.get(update.entity);
    const nf = serving.find(({ resident }) => resident === owner?.resident);
    if (!owner || !nf) continue;
    const { kind, id } = owner.replication;
    round.blame(nf, "entries", `switch ${round.session.address} refused ${kind} ${id}: ${reason}`);
  }
  const own = refusals.filter(({ update }) => !owners.has(update.entity));
  return own.length > 0 ? explain(round, fabric.section, own) : undefined;
}

/** Numbers are stored before the switch uses them, and a cell is zeroed before it is stored, so a crash mixes none up. */
async function renumberFabric(round: Round, steering: Steering, replicators: Replicator[]): Promise<Numbering> {
  const { numbering: old } = round.folder.state;
  const tallies = allocate(
    old.tallies,
    round.steering.rules.map(({ uid }) => uid),
    TALLIES,
  );
  const spreads = allocate(old.spreads, spreadKeys(steering), SPREADS);
  const replication = allocate(
    old.replication,
    replicators.map(({ key }) => key),
    REPLICATION_IDS,
  );
  if (tallies === old.tallies && spreads === old.spreads && replication === old.replication) return old;
  await round.session.write(freshCells(old.tallies, tallies).map((entity) => ({ type: Update_Type.MODIFY, entity })));
  await round.folder.save({ numbering: { tallies, spreads, replication } });
  return { tallies, spreads, replication };
}

async function sync(round: Round, mirror: Mirror, wanted: Items, uid: string): Promise<readonly Refusal<Change>[]> {
  const { refusals, repairs } = await mirror.sync(round.session, wanted);
  if (repairs.length > 0)
    round.notify({ uid, warning: true, reason: "Drift", message: listRepairs(mirror.section, repairs) });
  return refusals;
}

const underOwnIds = (entity: Entity, section: Section): Entity =>
  renumber(clone(EntitySchema, entity), section.toProgram);

function explain({ session }: Round, section: Section, refusals: readonly Refusal<Change>[]): string {
  const [first] = refusals.slice(0, 1).map(({ update: { type, item }, reason }) =>
    describeRefusal(session.address, section.p4info, {
      update: { type, entity: underOwnIds(item.entity, section) },
      reason,
    }),
  );
  return refusals.length > 1 ? `${first}; it refused ${refusals.length - 1} more` : `${first}`;
}

function listRepairs(section: Section, repairs: readonly Change[]): string {
  const list = (verb: string, changes: Change[]): string[] => {
    const named = changes
      .slice(0, MAX_LISTED)
      .map(({ item }) => describeEntity(section.p4info, underOwnIds(item.entity, section)));
    const rest = changes.length > MAX_LISTED ? `; and ${changes.length - MAX_LISTED} more` : "";
    return changes.length > 0 ? [`${verb}: ${named.join("; ")}${rest}.`] : [];
  };
  return [
    "The switch's tables differed from the Assignment.",
    ...list(
      "Removed",
      repairs.filter(({ removes }) => removes),
    ),
    ...list(
      "Restored",
      repairs.filter(({ removes }) => !removes),
    ),
  ].join(" ");
}
