import { create } from "@bufbuild/protobuf";
import type { Replication } from "../../p4/entries/identity.ts";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Allocation, idIn } from "./numbering.ts";
import { fabricEntry } from "./vocabulary.ts";

/** A clone can be cloned again on every pass, so it is charged more than its number of copies. */
const CLONE_DOUBLINGS = 3;

/** One of a resident's multicast groups or clone sessions. */
export interface Replicator {
  readonly resident: Resident;
  readonly replication: Replication;
  readonly key: string;
}

/** BMv2 keeps groups across a push and adds to them, so the key has the push's `serial`, and each push gets new ids. */
export function replicatorOf(resident: Resident, replication: Replication, serial: number): Replicator {
  return { resident, replication, key: `${serial} ${resident.uid} ${replication.kind} ${replication.id}` };
}

/** The group or session under the switch's id, and the fabric's entries that lead to it from the resident's id. */
export function replicationEntities({ resident, replication, key }: Replicator, allocation: Allocation): Entity[] {
  const { kind, replicas } = replication;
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
