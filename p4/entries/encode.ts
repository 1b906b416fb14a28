import { createHash } from "node:crypto";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { invalid, within } from "../../base/fleet-error.ts";
import type { P4Info, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  ActionSchema,
  type Entity,
  EntitySchema,
  ReadResponseSchema,
  type TableActionSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { toBytes } from "../bytes.ts";
import { aliasOf, byId, findObject, idOf } from "../p4info/lookup.ts";
import { isTofinoArch } from "../tofino-packing.ts";
import { encodeAction } from "./action.ts";
import type { EntriesConfig, EntryConfig } from "./config.ts";
import { identityOf } from "./identity.ts";
import { parseRegisterWrite, withoutOverwritten } from "./register.ts";
import { encodeKey, encodeRates, hasDirect, hasWritableDefault, isWritable } from "./table-entry.ts";

type EntityInit = NonNullable<Exclude<MessageInitShape<typeof EntitySchema>, Entity>["entity"]>;

/** Collects entities, each once. */
interface Sink {
  /** False if one with the same identity is there already. */
  add(entity: EntityInit): boolean;
  /** An id for a profile's member or group, which is the same for the same content and for no other. */
  idFor(kind: "member" | "group", profileId: number, content: Uint8Array | string): number;
}

/** A sink that keeps its entities in `entities`, by identity. */
function createSink(entities: Map<string, Entity>, { pkgInfo }: P4Info): Sink {
  // Stratum keeps an id in a signed int, and widens that for the SDE, so the top bit would make it too wide.
  const idCount = isTofinoArch(pkgInfo?.arch) ? 2 ** 31 : 2 ** 32;
  const hashesById = new Map<string, Buffer>();
  return {
    add(init) {
      const entity = create(EntitySchema, { entity: init });
      return entities.size < entities.set(identityOf(entity), entity).size;
    },
    idFor(kind, profileId, content) {
      const hash = createHash("sha256").update(content).digest();
      // An id has only some bits of the hash, so in a large profile another may have taken it.
      for (let id = hash.readUInt32BE() % idCount || 1; ; id = (id + 1) % idCount || 1) {
        const key = `${kind} ${profileId} ${id}`;
        if (hashesById.get(key)?.equals(hash) === false) continue;
        hashesById.set(key, hash);
        return id;
      }
    },
  };
}

/** Checks a config against a program's P4Info, and encodes it. An error points into the config. */
export function encodeEntries(p4info: P4Info, config: EntriesConfig): Entity[] {
  const entities = new Map<string, Entity>();
  const sink = createSink(entities, p4info);
  for (const [name, table] of Object.entries(config.tables ?? {})) {
    within(["tables", name], () => addTable(sink, p4info, findObject(p4info.tables, name, "table"), table));
  }
  addReplication(sink, config);
  for (const [at, meter] of (config.meters ?? []).entries())
    within(["meters", at], () => addMeter(sink, p4info, meter));
  addRegisters(sink, p4info, config);
  return [...entities.values()];
}

/** Encodes one entry, with the members and groups that it uses. Their ids may be those of another entry's too. */
export function encodeEntry(
  p4info: P4Info,
  table: Table,
  entry: EntryConfig,
): { identity: string; entity: Entity; used: Entity[] } {
  const entities = new Map<string, Entity>();
  addEntry(createSink(entities, p4info), p4info, table, entry);
  const [last, ...used] = [...entities].reverse();
  if (!last) throw new Error("an entry was encoded as nothing");
  return { identity: last[0], entity: last[1], used: used.map(([, entity]) => entity).reverse() };
}

/** The identity of any entry with this match and priority. */
export const identityOfKey = (table: Table, key: EntryConfig): string =>
  identityOf(
    create(EntitySchema, { entity: { case: "tableEntry", value: { tableId: idOf(table), ...encodeKey(table, key) } } }),
  );

export function checkEntryCount(table: Table, count: number): void {
  const name = aliasOf(table);
  if (count > 0 && table.matchFields.length === 0)
    throw invalid(`${name} has no key, so it takes no entries; set its default action instead`);
  if (count > 0 && !isWritable(table)) throw invalid(`the program fixes the entries of ${name}; remove these`);
  if (count > table.size)
    throw invalid(`table ${name} holds ${table.size} entries, not ${count}; raise its size in the program`);
}

function addTable(
  sink: Sink,
  p4info: P4Info,
  table: Table,
  config: NonNullable<EntriesConfig["tables"]>[string],
): void {
  const { entries = [], defaultAction } = config;
  const name = aliasOf(table);
  within(["entries"], () => checkEntryCount(table, entries.length));
  for (const [at, entry] of entries.entries()) within(["entries", at], () => addEntry(sink, p4info, table, entry));
  if (defaultAction === undefined) return;
  within(["defaultAction"], () => {
    if (!hasWritableDefault(table)) throw invalid(`the program fixes the default action of ${name}; remove this one`);
    const action = { type: { case: "action" as const, value: encodeAction(p4info, table, defaultAction, "default") } };
    sink.add({ case: "tableEntry", value: { tableId: idOf(table), isDefaultAction: true, action } });
  });
}

function addEntry(sink: Sink, p4info: P4Info, table: Table, entry: EntryConfig): void {
  const key = encodeKey(table, entry);
  const action = entryAction(sink, p4info, table, entry);
  const { meter } = entry;
  if (meter && !hasDirect(p4info.directMeters, table))
    throw invalid(`table ${aliasOf(table)} has no direct meter`, ["meter"]);
  const meterConfig = meter && within(["meter"], () => encodeRates(meter));
  if (!sink.add({ case: "tableEntry", value: { tableId: idOf(table), ...key, action, meterConfig } })) {
    throw invalid(
      `an earlier entry of ${aliasOf(table)} has the same match${key.priority ? " and priority" : ""}; keep one`,
    );
  }
}

/** A profile's members and groups are named by their content, so entries share them and an edit never renumbers them. */
function entryAction(
  sink: Sink,
  p4info: P4Info,
  table: Table,
  { action, actions }: EntryConfig,
): MessageInitShape<typeof TableActionSchema> {
  const profile = byId(p4info.actionProfiles, table.implementationId);
  const actionProfileId = table.implementationId;
  const addMember = (call: NonNullable<typeof action>): number => {
    const encoded = encodeAction(p4info, table, call, "entry");
    const memberId = sink.idFor("member", actionProfileId, toBinary(ActionSchema, encoded));
    sink.add({ case: "actionProfileMember", value: { actionProfileId, memberId, action: encoded } });
    return memberId;
  };

  if (action !== undefined && !actions) {
    return within(["action"], () =>
      profile
        ? { type: { case: "actionProfileMemberId", value: addMember(action) } }
        : { type: { case: "action", value: encodeAction(p4info, table, action, "entry") } },
    );
  }
  if (!actions || action !== undefined)
    throw invalid("an entry needs either an action or, for a selector, a list of actions");
  if (!profile?.withSelector)
    throw invalid(`table ${aliasOf(table)} has no action selector; give one action`, ["actions"]);
  const weights = new Map<number, number>();
  for (const [at, { weight = 1, ...call }] of actions.entries()) {
    const memberId = within(["actions", at], () => addMember(call));
    weights.set(memberId, weight + (weights.get(memberId) ?? 0));
  }
  const members = [...weights].map(([memberId, weight]) => ({ memberId, weight }));
  const groupId = sink.idFor("group", actionProfileId, JSON.stringify(members));
  sink.add({ case: "actionProfileGroup", value: { actionProfileId, groupId, members } });
  return { type: { case: "actionProfileGroupId", value: groupId } };
}

function addReplication(sink: Sink, config: EntriesConfig): void {
  for (const list of ["multicastGroups", "cloneSessions"] as const) {
    for (const [at, { id, replicas: written }] of (config[list] ?? []).entries()) {
      const copies = written.map((each) => (typeof each === "number" ? { port: each } : each));
      if (new Set(copies.map(({ port, instance = 0 }) => `${port}/${instance}`)).size < copies.length) {
        throw invalid("two replicas have the same port; give them different instances", [list, at, "replicas"]);
      }
      // The old `egress_port` field is the only one through which BMv2 takes port 0.
      const replicas = copies.map(({ port, instance }) => ({
        portKind: { case: "egressPort" as const, value: port },
        instance,
      }));
      const type =
        list === "multicastGroups"
          ? { case: "multicastGroupEntry" as const, value: { multicastGroupId: id, replicas } }
          : { case: "cloneSessionEntry" as const, value: { sessionId: id, replicas } };
      if (!sink.add({ case: "packetReplicationEngineEntry", value: { type } })) {
        throw invalid(`id ${id} is used twice; keep one`, [list, at, "id"]);
      }
    }
  }
}

function addMeter(
  sink: Sink,
  p4info: P4Info,
  { name, index, ...rates }: NonNullable<EntriesConfig["meters"]>[number],
): void {
  const meter = within(["name"], () => findObject(p4info.meters, name, "meter"));
  if (index !== undefined && index >= meter.size)
    throw invalid(`meter ${name} has cells 0 to ${meter.size - 1n}`, ["index"]);
  const config = encodeRates(rates);
  for (const cell of index === undefined ? Array(Number(meter.size)).keys() : [index]) {
    sink.add({ case: "meterEntry", value: { meterId: idOf(meter), index: { index: BigInt(cell) }, config } });
  }
}

/** A write to every cell stays one entity, so these must be applied in order: a later one may set one of its cells. */
function addRegisters(sink: Sink, p4info: P4Info, { registers = [] }: EntriesConfig): void {
  const writes = registers.map((cells, at) => within(["registers", at], () => parseRegisterWrite(p4info, cells)));
  for (const { register, index, value } of withoutOverwritten(writes)) {
    sink.add({
      case: "registerEntry",
      value: {
        registerId: idOf(register),
        index: index === undefined ? undefined : { index: BigInt(index) },
        data: { data: { case: "bitstring", value: toBytes(value) } },
      },
    });
  }
}

/** The form in which entries are stored and sent. */
export function packEntities(entities: readonly Entity[]): Uint8Array {
  return toBinary(ReadResponseSchema, create(ReadResponseSchema, { entities: [...entities] }));
}

export function unpackEntities(bytes: Uint8Array): Entity[] {
  return fromBinary(ReadResponseSchema, bytes).entities;
}
