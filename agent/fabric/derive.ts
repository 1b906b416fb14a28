import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Entries, type Items, indexItems, itemOf } from "../tables/items.ts";
import { allocate, ECMP_GROUPS, MAX_COUNTED_RULES, type Numbering, REPLICATION_IDS } from "./numbering.ts";
import { type Replicator, replicationEntities, replicatorOf } from "./replication.ts";
import { ecmpKeys, restrictTo, type Steering, steeringEntries } from "./steering.ts";

/**
 * The fabric's entries for the `serving` residents, which the agent writes and `trace` runs. `numbering` is `old` itself
 * if no number changes. `owners` has the entities that stand for a resident's multicast group or clone session.
 */
export function deriveFabric(
  wanted: Steering,
  serving: readonly { resident: Resident; entries?: Entries }[],
  old: Numbering,
  serial: number,
  cpuPort: number,
): { steering: Steering; numbering: Numbering; items: Items; owners: ReadonlyMap<Entity, Replicator> } {
  const residents = serving.map(({ resident }) => resident);
  const steering = restrictTo(residents, wanted);
  const replicators = serving.flatMap(({ resident, entries }) =>
    (entries?.replications ?? []).map((replication) => replicatorOf(resident, replication, serial)),
  );
  const [uids, keys] = [wanted.rules.map(({ uid }) => uid), replicators.map(({ key }) => key)];
  const tallies = allocate(old.tallies, uids, MAX_COUNTED_RULES);
  const spreads = allocate(old.spreads, ecmpKeys(steering), ECMP_GROUPS);
  const replication = allocate(old.replication, keys, REPLICATION_IDS);
  const isSame = tallies === old.tallies && spreads === old.spreads && replication === old.replication;
  const numbering = isSame ? old : { tallies, spreads, replication };
  const owners = new Map(
    replicators.flatMap((each) => replicationEntities(each, replication).map((entity) => [entity, each] as const)),
  );
  const entities = [...owners.keys(), ...steeringEntries(steering, numbering, cpuPort)];
  return { steering, numbering, items: indexItems(entities.map((entity) => itemOf(entity))), owners };
}
