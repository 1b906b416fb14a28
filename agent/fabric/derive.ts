import { create } from "@bufbuild/protobuf";
import { DROP_PORT } from "../../bmv2/link/fabric-fields.ts";
import { fromBytes, toBytes } from "../../p4/bytes.ts";
import type { Replication } from "../../p4/entries/identity.ts";
import { type Entity, EntitySchema, type Replica } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Entries, type Items, indexItems, itemOf } from "../tables/section.ts";
import {
  type Allocation,
  allocate,
  ECMP_GROUPS,
  idIn,
  MAX_COUNTED_RULES,
  type Numbering,
  REPLICATION_IDS,
} from "./numbering.ts";
import { type CpuPort, ecmpKeys, restrictTo, type Steering, steeringEntries } from "./steering.ts";
import { fabricEntry } from "./vocabulary.ts";

export interface Derived {
  /** The steering that is left when the residents that do not serve are cut off. */
  readonly steering: Steering;
  /** The very object that was given, if no number changes. */
  readonly numbering: Numbering;
  readonly items: Items;
  /** The entities that stand for a resident's multicast group or clone session. */
  readonly owners: ReadonlyMap<Entity, Replicator>;
}

/** The fabric's entries for the `serving` residents, which the agent writes and `trace` runs. */
export function deriveFabric(
  wanted: Steering,
  serving: readonly { resident: Resident; entries?: Entries }[],
  old: Numbering,
  serial: number,
  cpuPort: CpuPort,
): Derived {
  const residents = serving.map(({ resident }) => resident);
  const steering = restrictTo(residents, wanted);
  // BMv2 keeps groups across a push and adds to them, so a key has the push's `serial`, and each push gets new ids.
  const replicators = serving.flatMap(({ resident, entries }) =>
    (entries?.replications ?? []).map((replication) => ({
      resident,
      replication,
      key: `${serial} ${resident.uid} ${replication.kind} ${replication.id}`,
    })),
  );
  const [uids, keys] = [wanted.rules.map(({ uid }) => uid), replicators.map(({ key }) => key)];
  const tallies = allocate(old.tallies, uids, MAX_COUNTED_RULES);
  const spreads = allocate(old.spreads, ecmpKeys(steering), ECMP_GROUPS);
  const replication = allocate(old.replication, keys, REPLICATION_IDS);
  const isSame = tallies === old.tallies && spreads === old.spreads && replication === old.replication;
  const numbering = isSame ? old : { tallies, spreads, replication };
  const owners = new Map(
    replicators.flatMap((each) =>
      replicationEntities(each, replication, cpuPort).map((entity) => [entity, each] as const),
    ),
  );
  const entities = [...owners.keys(), ...steeringEntries(steering, numbering, cpuPort)];
  return { steering, numbering, items: indexItems(entities.map((entity) => itemOf(entity))), owners };
}

/** A clone can be cloned again on every pass, so it is charged more than its number of copies. */
const CLONE_DOUBLINGS = 3;

/** One of a resident's multicast groups or clone sessions. */
interface Replicator {
  readonly resident: Resident;
  readonly replication: Replication;
  readonly key: string;
}

/** The group or session under the switch's id, and the fabric's entries that lead to it from the resident's id. */
function replicationEntities(
  { resident, replication, key }: Replicator,
  allocation: Allocation,
  cpuPort: CpuPort,
): Entity[] {
  const { kind } = replication;
  const replicas = cpuPort.hasPacketIo ? avoiding(cpuPort.number, replication.replicas) : replication.replicas;
  const number = idIn(allocation, key);
  if (number === undefined) return [];
  const id = number + 1;
  const own = [resident.slot, replication.id];
  const doublings = Math.ceil(Math.log2(Math.max(1, replicas.length)));
  const type =
    kind === "multicast group"
      ? { case: "multicastGroupEntry" as const, value: { multicastGroupId: id, replicas } }
      : { case: "cloneSessionEntry" as const, value: { sessionId: id, replicas } };
  const entity = create(EntitySchema, { entity: { case: "packetReplicationEngineEntry", value: { type } } });
  if (kind === "multicast group") return [entity, fabricEntry("groups", own, ["multicast", id, doublings])];
  const clone = ["mirror", id, CLONE_DOUBLINGS + doublings] as const;
  return [entity, fabricEntry("ingress_sessions", own, clone), fabricEntry("egress_sessions", own, clone)];
}

/**
 * A replica waits in the queue of the switch's port that has its number, where it could crowd out probes. So one with the
 * CPU port's number takes the drop port's, and the pipeline gives it its own back. Any for the drop port is left out.
 */
function avoiding(cpuPort: number, replicas: readonly Replica[]): Replica[] {
  return replicas.flatMap((replica): Replica | [] => {
    const { portKind } = replica;
    const port = portKind.case === "port" ? Number(fromBytes(portKind.value)) : portKind.value;
    if (port !== cpuPort) return port === DROP_PORT ? [] : replica;
    return { ...replica, portKind: { case: "port", value: toBytes(BigInt(DROP_PORT)) } };
  });
}
