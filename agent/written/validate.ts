import { create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { decodeArguments } from "../../bmv2/switch/p4runtime/action-set.ts";
import { createMeter } from "../../bmv2/switch/p4runtime/cells.ts";
import { demand, type EntityInit, known, refuse, StatusError, TooWide } from "../../bmv2/switch/p4runtime/protocol.ts";
import { decodeReplicas } from "../../bmv2/switch/p4runtime/replication.ts";
import { decodeKey } from "../../bmv2/switch/p4runtime/table-key.ts";
import { shortest } from "../../p4/bytes.ts";
import { MAX_REPLICAS, MAX_REPLICATION_ID } from "../../p4/entries/config.ts";
import { hasDirect, isWritable } from "../../p4/entries/table-entry.ts";
import { isString } from "../../p4/entries/value.ts";
import { aliasOf, idOf, type P4Object } from "../../p4/p4info/lookup.ts";
import {
  type Action_Param,
  type Action as ActionInfo,
  type ActionProfile,
  type Counter,
  type Digest,
  type MatchField,
  type Meter,
  type P4Info,
  type Register,
  ActionRef_Scope as Scope,
  type Table,
} from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  type Action,
  Action_ParamSchema,
  type ActionProfileGroup,
  type ActionProfileMember,
  ActionSchema,
  type DigestEntry,
  type Entity,
  EntitySchema,
  type FieldMatch,
  type Index,
  type MeterConfig,
  type MeterEntry,
  type PacketReplicationEngineEntry,
  type TableAction,
  type TableEntry,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { bareEntry } from "../tables/diff.ts";
import { keepRange } from "../tables/read-section.ts";

/*
 * Checks an entity from a client against its program's P4Info, and rebuilds it from the checked values. So nothing that
 * was not looked at reaches the switch, and nothing keeps the request's bytes in memory. The decoders are the embedded
 * switch's. Those answer as BMv2 does, and here the codes are the specification's.
 */

/** A program's objects, by id. */
export interface Vocabulary {
  readonly p4info: P4Info;
  readonly tables: ReadonlyMap<number, Table>;
  readonly actions: ReadonlyMap<number, ActionInfo>;
  readonly profiles: ReadonlyMap<number, ActionProfile>;
  readonly counters: ReadonlyMap<number, Counter>;
  readonly meters: ReadonlyMap<number, Meter>;
  readonly registers: ReadonlyMap<number, Register>;
  readonly digests: ReadonlyMap<number, Digest>;
}

const MAX_METADATA_BYTES = 1024;
/** BMv2 keeps as many copies of a member as its weight. */
const MAX_GROUP_WEIGHT = 1024;
/** BMv2 keeps a rate in floating point, and a higher one would not read back as it was written. */
const MAX_RATE = 2n ** 48n;
const MAX_INSTANCE = 0xffff;
const NO_BYTES = new Uint8Array();

export function vocabularyOf(p4info: P4Info): Vocabulary {
  const index = <T extends P4Object>(objects: readonly T[]): Map<number, T> =>
    new Map(objects.map((object) => [idOf(object), object]));
  return {
    p4info,
    tables: index(p4info.tables),
    actions: index(p4info.actions),
    profiles: index(p4info.actionProfiles),
    counters: index(p4info.counters),
    meters: index(p4info.meters),
    registers: index(p4info.registers),
    digests: index(p4info.digests),
  };
}

/** The result of `work`, or the status that it was refused with. */
export function orRefusal<T>(work: () => T): T | StatusError {
  try {
    return work();
  } catch (error) {
    if (error instanceof StatusError) return asSpecified(error);
    throw error;
  }
}

export const asSpecified = (error: StatusError): StatusError =>
  error instanceof TooWide ? new StatusError(status.OUT_OF_RANGE, error.message) : error;

export const entityOf = (entity: EntityInit): Entity => create(EntitySchema, { entity });

/** An entity of a kind that is kept as state. With `keyOnly`, as for a DELETE, all but what names it is ignored. */
export function validate(vocabulary: Vocabulary, { entity }: Entity, keyOnly: boolean): Entity {
  switch (entity.case) {
    case "tableEntry":
      return validEntry(vocabulary, entity.value, keyOnly);
    case "actionProfileMember":
      return validMember(vocabulary, entity.value, keyOnly);
    case "actionProfileGroup":
      return validGroup(vocabulary, entity.value, keyOnly);
    case "meterEntry":
      return validMeter(vocabulary, entity.value, keyOnly);
    case "packetReplicationEngineEntry":
      return validReplication(entity.value, keyOnly);
    case "digestEntry":
      return validDigest(vocabulary, entity.value, keyOnly);
    default:
      return refuseKind(entity.case);
  }
}

export function refuseKind(kind: Entity["entity"]["case"]): never {
  demand(kind, "the entity is empty");
  return refuse(status.UNIMPLEMENTED, "as on BMv2, value sets and externs cannot be read or written");
}

/** What names an entry. Its ranges are padded, since BMv2 misreads short bounds. */
export function validKey(table: Table, entry: TableEntry): Pick<TableEntry, "tableId" | "match" | "priority"> {
  const tableId = idOf(table);
  if (entry.isDefaultAction) {
    demand(entry.match.length === 0 && entry.priority === 0, "a default entry has no match and no priority");
    return { tableId, match: [], priority: 0 };
  }
  const sized = table.matchFields.some(isString) ? { ...table, matchFields: table.matchFields.map(withWidth) } : table;
  const isKnown = sized.matchFields.every(({ bitwidth }) => bitwidth > 0);
  demand(isKnown, "the table's key has a field that is not a number", status.UNIMPLEMENTED);
  decodeKey(sized, entry.match.some(isRange) ? { ...entry, match: entry.match.map(withLongerLow) } : entry);
  const match: FieldMatch[] = [];
  for (const { id } of table.matchFields) {
    const given = entry.match.find(({ fieldId }) => fieldId === id);
    if (given) match.push({ $typeName: given.$typeName, fieldId: id, fieldMatchType: copyOf(given.fieldMatchType) });
  }
  for (const each of match) demand(keepRange(each, table), "omit a full range");
  return { tableId, match, priority: entry.priority };
}

const MAX_STRING_BYTES = 1024;

/** A string is checked as if it were a very wide number. */
const withWidth = <T extends MatchField | Action_Param>(field: T): T =>
  isString(field) ? { ...field, bitwidth: 8 * MAX_STRING_BYTES } : field;

const isRange = ({ fieldMatchType }: FieldMatch): boolean => fieldMatchType.case === "range";

function copyOf(match: FieldMatch["fieldMatchType"]): FieldMatch["fieldMatchType"] {
  switch (match.case) {
    case "exact":
      return { case: "exact", value: { $typeName: match.value.$typeName, value: shortest(match.value.value) } };
    case "optional":
      return { case: "optional", value: { $typeName: match.value.$typeName, value: shortest(match.value.value) } };
    case "lpm": {
      const { $typeName, value, prefixLen } = match.value;
      return { case: "lpm", value: { $typeName, value: shortest(value), prefixLen } };
    }
    case "ternary": {
      const { $typeName, value, mask } = match.value;
      return { case: "ternary", value: { $typeName, value: shortest(value), mask: shortest(mask) } };
    }
    case "range": {
      const { $typeName, low, high } = match.value;
      return { case: "range", value: { $typeName, low: shortest(low), high: shortest(high) } };
    }
    default:
      return match;
  }
}

/** Like BMv2, the decoder takes the bounds 00 and ff for the full range of a field of any width. */
function withLongerLow(match: FieldMatch): FieldMatch {
  const { fieldMatchType: type } = match;
  if (type.case !== "range") return match;
  const low = Buffer.concat([Buffer.alloc(type.value.high.length + 1), type.value.low]);
  return { ...match, fieldMatchType: { case: type.case, value: { ...type.value, low } } };
}

function validEntry(vocabulary: Vocabulary, entry: TableEntry, keyOnly: boolean): Entity {
  const table = known(vocabulary.tables, entry.tableId, "table");
  const { isDefaultAction, idleTimeoutNs, meterConfig } = entry;
  if (isDefaultAction) {
    demand(table.implementationId === 0, "an indirect table's default cannot be set");
    demand(table.constDefaultActionId === 0, "the default action is const", status.PERMISSION_DENIED);
  } else {
    demand(table.matchFields.length > 0, "a table with no key takes no entries");
    demand(isWritable(table), "the program fixes this table's entries", status.PERMISSION_DENIED);
  }
  const checked = bareEntry(validKey(table, entry), isDefaultAction);
  const value = checked.entity.value as TableEntry;
  if (keyOnly) return checked;

  demand(entry.action, "an entry needs an action");
  demand(!entry.isConst && !entry.timeSinceLastHit, "is_const and time_since_last_hit are only for reads");
  demand(!entry.meterCounterData, "meters do not count colours", status.UNIMPLEMENTED);
  if (entry.counterData) requireDirect(vocabulary, table, "counter", entry);
  if (meterConfig) requireDirect(vocabulary, table, "meter", entry);
  const ages = table.idleTimeoutBehavior !== 0 && !isDefaultAction;
  demand(idleTimeoutNs === 0n || (ages && idleTimeoutNs > 0n), "this idle timeout does not suit the table");
  value.action = validTableAction(vocabulary, table, entry.action, isDefaultAction);
  value.meterConfig = meterConfig && validRates(meterConfig);
  value.idleTimeoutNs = idleTimeoutNs;
  value.controllerMetadata = entry.controllerMetadata;
  value.metadata = validMetadata(entry.metadata);
  return checked;
}

export function requireDirect(
  { p4info }: Vocabulary,
  table: Table,
  kind: "counter" | "meter",
  { isDefaultAction }: TableEntry,
): void {
  const resources = kind === "counter" ? p4info.directCounters : p4info.directMeters;
  demand(hasDirect(resources, table), `the table has no direct ${kind}`);
  demand(!isDefaultAction, `as on BMv2, a default entry has no direct ${kind}`, status.UNIMPLEMENTED);
}

function validTableAction(vocabulary: Vocabulary, table: Table, action: TableAction, isDefault: boolean): TableAction {
  const { $typeName, type } = action;
  const profile = vocabulary.profiles.get(table.implementationId);
  if (!profile) {
    demand(type.case === "action", "this table takes a plain action");
    return { $typeName, type: { case: type.case, value: validAction(vocabulary, table, type.value, isDefault) } };
  }
  demand(type.case && type.case !== "action", "this table takes a member, a group or an action set");
  if (type.case !== "actionProfileActionSet") return { $typeName, type };
  const listed = type.value.actionProfileActions;
  demand(listed.length > 0, "an action set cannot be empty", status.UNIMPLEMENTED);
  checkWeights(profile, listed, 0);
  const actionProfileActions = listed.map((each) => ({
    $typeName: each.$typeName,
    action: validAction(vocabulary, table, each.action, false),
    weight: each.weight,
    watchKind: validWatch(each.watchKind),
  }));
  return { $typeName, type: { case: type.case, value: { $typeName: type.value.$typeName, actionProfileActions } } };
}

function validAction({ actions }: Vocabulary, table: Table, action: Action | undefined, isDefault: boolean): Action {
  demand(action, "an action is missing");
  const { actionId } = action;
  const [info, ref] = [actions.get(actionId), table.actionRefs.find(({ id }) => id === actionId)];
  demand(info && ref, `action ${actionId} is not one of the table's`);
  decodeArguments(info.params.some(isString) ? { ...info, params: info.params.map(withWidth) } : info, action.params);
  const barred = isDefault ? Scope.TABLE_ONLY : Scope.DEFAULT_ONLY;
  demand(ref.scope !== barred, `this action is ${Scope[barred]}`, status.PERMISSION_DENIED);
  const params = info.params.map(({ id }) => ({
    $typeName: Action_ParamSchema.typeName,
    paramId: id,
    value: shortest(action.params.find(({ paramId }) => paramId === id)?.value ?? NO_BYTES),
  }));
  return { $typeName: ActionSchema.typeName, actionId, params };
}

function validMember(vocabulary: Vocabulary, member: ActionProfileMember, keyOnly: boolean): Entity {
  const { actionProfileId, memberId } = member;
  const profile = known(vocabulary.profiles, actionProfileId, "action profile");
  demand(memberId !== 0, "0 is not a member id");
  if (keyOnly) return entityOf({ case: "actionProfileMember", value: { actionProfileId, memberId } });
  // Any table of the profile may come to run the member, so each must know its action.
  const tables = vocabulary.p4info.tables.filter(({ implementationId }) => implementationId === actionProfileId);
  const [action] = tables.map((table) => validAction(vocabulary, table, member.action, false));
  demand(action, `no table uses ${aliasOf(profile)}`);
  return entityOf({ case: "actionProfileMember", value: { actionProfileId, memberId, action } });
}

function validGroup({ profiles }: Vocabulary, group: ActionProfileGroup, keyOnly: boolean): Entity {
  const { actionProfileId, groupId, maxSize } = group;
  const profile = known(profiles, actionProfileId, "action profile");
  demand(groupId !== 0, "0 is not a group id");
  if (keyOnly) return entityOf({ case: "actionProfileGroup", value: { actionProfileId, groupId } });
  demand(maxSize >= 0 && (profile.maxGroupSize === 0 || maxSize <= profile.maxGroupSize), "max_size is out of range");
  checkWeights(profile, group.members, maxSize);
  const members = group.members.map(({ memberId, weight, watchKind }) => ({
    memberId,
    weight,
    watchKind: validWatch(watchKind),
  }));
  demand(new Set(members.map(({ memberId }) => memberId)).size === members.length, "a member is listed twice");
  return entityOf({ case: "actionProfileGroup", value: { actionProfileId, groupId, maxSize, members } });
}

export function checkWeights(profile: ActionProfile, listed: readonly { weight: number }[], maxSize: number): void {
  demand(profile.withSelector, "a profile with no selector has no groups");
  demand(
    listed.every(({ weight }) => weight > 0),
    "a weight must be at least 1",
  );
  const limit = Math.min(maxSize || profile.maxGroupSize || MAX_GROUP_WEIGHT, MAX_GROUP_WEIGHT);
  demand(weightOf(listed) <= limit, `the weights add up to more than ${limit}`, status.RESOURCE_EXHAUSTED);
}

export const weightOf = (listed: readonly { weight: number }[]): number =>
  listed.reduce((sum, { weight }) => sum + weight, 0);

type Watch = ActionProfileGroup["members"][number]["watchKind"];

function validWatch(watch: Watch): Watch {
  if (watch.case !== "watchPort") return watch;
  demand(watch.value.length <= 4, "a watch port has at most 4 bytes");
  return { case: watch.case, value: Uint8Array.from(watch.value) };
}

function validMeter({ meters }: Vocabulary, meter: MeterEntry, keyOnly: boolean): Entity {
  const { meterId, config } = meter;
  const index = { index: BigInt(cellAt(meter.index, known(meters, meterId, "meter").size)) };
  demand(!meter.counterData, "meters do not count colours", status.UNIMPLEMENTED);
  return entityOf({
    case: "meterEntry",
    value: { meterId, index, config: keyOnly ? undefined : config && validRates(config) },
  });
}

export function cellAt(given: Index | undefined, size: bigint | number): number {
  const index = given?.index ?? 0n;
  demand(index >= 0n, "an index is negative");
  demand(index < size, `index ${index} is not below the size, ${size}`, status.OUT_OF_RANGE);
  return Number(index);
}

export function validRates(config: MeterConfig): MeterConfig {
  const { $typeName, cir, pir, eburst } = config;
  demand(cir <= pir, "cir is above pir");
  demand(eburst === 0n, "a meter with two rates has no eburst");
  demand(pir <= MAX_RATE, "a rate is at most 2^48", status.OUT_OF_RANGE);
  return { $typeName, ...createMeter(config).rates, eburst };
}

function validReplication({ type }: PacketReplicationEngineEntry, keyOnly: boolean): Entity {
  demand(type.case, "it is neither a multicast group nor a clone session");
  const id = type.case === "multicastGroupEntry" ? type.value.multicastGroupId : type.value.sessionId;
  demand(id !== 0, "0 is not the id of a multicast group or a clone session");
  demand(id <= MAX_REPLICATION_ID, `an id is at most ${MAX_REPLICATION_ID}`, status.OUT_OF_RANGE);
  const listed = keyOnly ? [] : type.value.replicas;
  demand(listed.length <= MAX_REPLICAS, `there are at most ${MAX_REPLICAS} replicas`, status.RESOURCE_EXHAUSTED);
  const decoded = orRefusal(() => decodeReplicas(listed));
  // BMv2 has no code of its own for a port that is too high.
  if (decoded instanceof StatusError)
    refuse(decoded.code === status.UNKNOWN ? status.OUT_OF_RANGE : decoded.code, decoded.message);
  const replicas = listed.map(({ portKind, instance }) => {
    demand(instance <= MAX_INSTANCE, `a replica's instance is at most ${MAX_INSTANCE}`, status.OUT_OF_RANGE);
    if (portKind.case !== "port") return { portKind, instance };
    return { portKind: { case: portKind.case, value: shortest(portKind.value) }, instance };
  });
  if (type.case === "multicastGroupEntry") {
    const value = { multicastGroupId: id, replicas, metadata: keyOnly ? NO_BYTES : validMetadata(type.value.metadata) };
    return entityOf({ case: "packetReplicationEngineEntry", value: { type: { case: type.case, value } } });
  }
  const isPlain = keyOnly || (type.value.classOfService === 0 && type.value.packetLengthBytes === 0);
  demand(isPlain, "as on BMv2, a session has no class of service and does not truncate", status.UNIMPLEMENTED);
  const value = { sessionId: id, replicas };
  return entityOf({ case: "packetReplicationEngineEntry", value: { type: { case: type.case, value } } });
}

function validDigest({ digests }: Vocabulary, { digestId, config }: DigestEntry, keyOnly: boolean): Entity {
  demand(digests.has(digestId), `the P4Info has no digest with id ${digestId}`, status.NOT_FOUND);
  if (keyOnly) return entityOf({ case: "digestEntry", value: { digestId } });
  const { maxTimeoutNs = 0n, maxListSize = 0, ackTimeoutNs = 0n } = config ?? {};
  demand(maxTimeoutNs >= 0n && maxListSize >= 0 && ackTimeoutNs >= 0n, "a timeout or a list's size is negative");
  return entityOf({ case: "digestEntry", value: { digestId, config: { maxTimeoutNs, maxListSize, ackTimeoutNs } } });
}

function validMetadata(bytes: Uint8Array): Uint8Array {
  if (bytes.length === 0) return NO_BYTES;
  demand(
    bytes.length <= MAX_METADATA_BYTES,
    `metadata has at most ${MAX_METADATA_BYTES} bytes`,
    status.RESOURCE_EXHAUSTED,
  );
  return Uint8Array.from(bytes);
}
