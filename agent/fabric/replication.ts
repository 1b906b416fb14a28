import { hash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { DROP_PORT } from "../../bmv2/link/fabric-fields.ts";
import { toBytes } from "../../p4/bytes.ts";
import { portOf, type Replication, replicationOf } from "../../p4/entries/identity.ts";
import { FABRIC_TABLES, isWithinShare } from "../../p4/fabric/room.ts";
import { type Entity, EntitySchema, type Replica } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Entries } from "../tables/section.ts";
import { type Allocation, allocate, idIn, type Numbering, REPLICATION_IDS } from "./numbering.ts";
import type { CpuPort } from "./steering.ts";
import { fabricEntry } from "./vocabulary.ts";

/*
 * A resident's multicast group or clone session is an entry of the fabric that leads to one of the switch's.
 *
 * At a push, BMv2's P4Runtime forgets the switch's groups and sessions. They go on working, but can never be changed or
 * deleted: they are orphans, whose nodes are spent until the switch restarts. So the switch's are named by their content
 * and never modified, and a later pipeline uses the orphans that have the content it wants. A relink then spends nothing.
 */

/** BMv2's room for replication nodes. A group or session takes one for each distinct `instance`. */
const NODES = 4096;
/** A clone can be cloned again on every pass, so it is charged more than its number of copies. */
const CLONE_DOUBLINGS = 3;

/** Which push made a pipeline, and the keys in `Numbering.replication` of the orphans that it has inherited. */
export interface Lineage {
  readonly serial: number;
  readonly orphans?: readonly string[] | undefined;
}

export interface Replicator {
  readonly resident: Resident;
  readonly replication: Replication;
}

export interface Replicated extends Pick<Numbering, "replication" | "grants"> {
  /** The entities to write, each with a group or session that needs it. */
  readonly owners: ReadonlyMap<Entity, Replicator>;
  /** The residents that get none, each with the reason. */
  readonly refused: ReadonlyMap<Resident, string>;
  /** The switch's id for the fabric's own clone session, and the entities to write for it. */
  readonly own: { readonly id: number; readonly entities: readonly Entity[] } | undefined;
}

/** No namespace has this name. */
const FABRIC_TENANT = "-";

/** A key is SERIAL TENANT NODES DIGEST, and its last two words are its content. */
function parseKey(key: string): { tenant: string; nodes: number; content: string } {
  const [, tenant = "", nodes, digest] = key.split(" ");
  return { tenant, nodes: Number(nodes), content: `${nodes} ${digest}` };
}

function contentOf({ kind, replicas }: Replication): string {
  const copies = replicas.map((replica) => `${portOf(replica)}/${replica.instance}`).sort();
  const nodes = Math.max(1, new Set(replicas.map(({ instance }) => instance)).size);
  return `${nodes} ${hash("sha256", `${kind} ${copies}`, "base64url").slice(0, 22)}`;
}

/** The keys of those of the switch's groups and sessions that are as the agent wrote them. The next push orphans them. */
export function keysOf(read: readonly Entity[], { ids }: Allocation): string[] {
  const keys = new Map(Object.entries(ids).map(([key, number]) => [number + 1, key]));
  return read.flatMap(({ entity }) => {
    if (entity.case !== "packetReplicationEngineEntry") return [];
    const replication = replicationOf(entity.value);
    const key = keys.get(replication.id);
    return key && parseKey(key).content === contentOf(replication) ? key : [];
  });
}

/** Gives each resident all of its groups and sessions, or none. What a resident has already is never given to another. */
export function replicate(
  serving: readonly { resident: Resident; entries?: Entries }[],
  old: Numbering,
  { serial, orphans = [] }: Lineage,
  cpuPort: CpuPort,
  ofFabric: Replication | undefined,
): Replicated {
  const inherited = new Map(orphans.map((key) => [parseKey(key).content, key]));
  const demand = (tenant: string | undefined, replication: Replication) => {
    const content = contentOf(replication);
    const orphan = inherited.get(content);
    return { replication, key: orphan ?? `${serial} ${tenant} ${content}`, isOrphan: orphan !== undefined };
  };
  const demands = serving.map(({ resident, entries }) => {
    const [tenant] = resident.name.split("/");
    const wanted = (entries?.replications ?? []).map((own) =>
      demand(tenant, cpuPort.hasPacketIo ? { ...own, replicas: avoiding(cpuPort.number, own.replicas) } : own),
    );
    const groups = wanted.filter(({ replication }) => replication.kind === "multicast group").length;
    return { resident, tenant, wanted, rows: { groups, sessions: wanted.length - groups } };
  });

  const held = new Set([
    ...orphans,
    ...demands.flatMap(({ wanted }) =>
      wanted.flatMap(({ key }) => (idIn(old.replication, key) === undefined ? [] : key)),
    ),
  ]);
  const grants = new Map(
    demands.map(({ resident: { uid }, rows }) => {
      const { groups = 0, sessions = 0 } = old.grants?.[uid] ?? {};
      return [uid, { groups: Math.min(groups, rows.groups), sessions: Math.min(sessions, rows.sessions) }];
    }),
  );
  const refused = new Map<Resident, string>();
  for (const { resident, tenant, wanted, rows } of demands) {
    const fresh = [...new Set(wanted.map(({ key }) => key))].filter((key) => !held.has(key));
    const others = [...grants].flatMap(([uid, granted]) => (uid === resident.uid ? [] : granted));
    const shortage = lackOfRows(rows, others) ?? lackOfNodes(tenant, fresh, held);
    if (shortage) refused.set(resident, shortage);
    else for (const key of fresh) held.add(key);
    if (shortage || wanted.length === 0) grants.delete(resident.uid);
    else grants.set(resident.uid, rows);
  }

  const granted = demands.filter(({ resident }) => !refused.has(resident));
  const keys = granted.flatMap(({ wanted }) => wanted.map(({ key }) => key));
  const fabrics = ofFabric && demand(FABRIC_TENANT, ofFabric);
  const allocation = allocate(old.replication, [...orphans, ...keys].concat(fabrics?.key ?? []), REPLICATION_IDS);
  const owners = new Map<Entity, Replicator>();
  const written = new Set<string>();
  for (const { resident, wanted } of granted) {
    for (const { replication, key, isOrphan } of wanted) {
      const number = idIn(allocation, key);
      if (number === undefined) continue;
      const entities = leadingTo(number + 1, resident, replication);
      if (!isOrphan && !written.has(key)) entities.push(switchEntity(number + 1, replication));
      written.add(key);
      for (const entity of entities) owners.set(entity, { resident, replication });
    }
  }
  const id = 1 + (idIn(allocation, fabrics?.key ?? "") ?? 0);
  const own = fabrics && { id, entities: fabrics.isOrphan ? [] : [switchEntity(id, fabrics.replication)] };
  return {
    replication: allocation,
    grants: grants.size > 0 ? Object.fromEntries(grants) : undefined,
    owners,
    refused,
    own,
  };
}

type Rows = NonNullable<Numbering["grants"]>[string];

function lackOfRows(wanted: Rows, others: readonly Rows[]): string | undefined {
  for (const [table, what] of [
    ["groups", "multicast groups"],
    ["sessions", "clone sessions"],
  ] as const) {
    const free = others.reduce((left, rows) => left - rows[table], FABRIC_TABLES[table] as number);
    if (wanted[table] > free) return `it has ${wanted[table]} ${what}, and its switch has room for ${free}; use fewer`;
  }
  return undefined;
}

function lackOfNodes(tenant: string | undefined, fresh: readonly string[], held: Set<string>): string | undefined {
  if (fresh.length === 0) return undefined;
  const all = [...held, ...fresh].map(parseKey);
  const total = (keys: typeof all): number => keys.reduce((sum, { nodes }) => sum + nodes, 0);
  const own = total(all.filter((each) => each.tenant === tenant));
  if (isWithinShare(own, NODES - total(all))) return undefined;
  return `its multicast groups and clone sessions would bring its namespace to ${own} of the switch's ${NODES} replication nodes, which is more than its share. BMv2 never frees those that outlive a relink; use fewer, or restart the switch`;
}

function switchEntity(id: number, { kind, replicas }: Replication): Entity {
  const type =
    kind === "multicast group"
      ? { case: "multicastGroupEntry" as const, value: { multicastGroupId: id, replicas } }
      : { case: "cloneSessionEntry" as const, value: { sessionId: id, replicas } };
  return create(EntitySchema, { entity: { case: "packetReplicationEngineEntry", value: { type } } });
}

/** The fabric's entries that lead from a resident's id for a group or session to the switch's `id`. */
function leadingTo(id: number, { slot }: Resident, replication: Replication): Entity[] {
  const own = [slot, replication.id];
  const doublings = Math.ceil(Math.log2(Math.max(1, replication.replicas.length)));
  if (replication.kind === "multicast group") return [fabricEntry("groups", own, ["multicast", id, doublings])];
  const clone = ["mirror", id, CLONE_DOUBLINGS + doublings] as const;
  return [fabricEntry("ingress_sessions", own, clone), fabricEntry("egress_sessions", own, clone)];
}

/**
 * A replica waits in the queue of the switch's port that has its number, where it could crowd out probes. So one with the
 * CPU port's number takes the drop port's, and the pipeline gives it its own back. Any for the drop port is left out.
 */
function avoiding(cpuPort: number, replicas: readonly Replica[]): Replica[] {
  return replicas.flatMap((replica): Replica | [] => {
    const port = portOf(replica);
    if (port !== cpuPort) return port === DROP_PORT ? [] : replica;
    return { ...replica, portKind: { case: "port", value: toBytes(BigInt(DROP_PORT)) } };
  });
}
