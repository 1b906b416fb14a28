import { portOf, type Replication, replicationOf } from "../p4/entries/identity.ts";
import { isString } from "../p4/entries/value.ts";
import { byId } from "../p4/p4info/lookup.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Action, ActionProfileGroup, Entity, MeterConfig, TableEntry } from "../proto/gen/p4/v1/p4runtime_pb.ts";

/** What a switch cannot take, of all that a config may ask for. A field that is absent sets no limit. */
export interface Limits {
  readonly maxPriority?: number;
  /** Whether an entry must leave out every field whose match kind is optional. */
  readonly lacksOptional?: true;
  readonly lacksWeights?: true;
  readonly lacksDirectMeters?: true;
  readonly lacksRegisters?: true;
  /** Whether it takes no value of a type that is translated to `sdn_string`. */
  readonly lacksStrings?: true;
  /** The most that a group's weights add up to where the P4Info does not say. With it, the P4Info's limit holds too. */
  readonly defaultGroupSize?: number;
  readonly maxBurst?: bigint;
  readonly maxCloneSessionId?: number;
  /** Whether a clone session has exactly one replica, whose port is not 0 and whose instance is. */
  readonly clonesToOnePort?: true;
}

export interface Unsupported {
  /** Worded to follow the driver's name: "takes no weights above 1". */
  readonly why: string;
  readonly remedy: string;
}

export const explainUnsupported = (driverName: string, { why, remedy }: Unsupported): string =>
  `the ${driverName} driver ${why}; ${remedy}`;

/** False if no entity of a program can be beyond these limits, so that none need be looked at. */
export function mayExceed({ lacksStrings, ...others }: Limits, { tables, actions }: P4Info): boolean {
  if (Object.keys(others).length > 0) return true;
  const hasStrings = tables.some(({ matchFields }) => matchFields.some(isString));
  return lacksStrings === true && (hasStrings || actions.some(({ params }) => params.some(isString)));
}

/** Why a switch cannot hold an entity, if it cannot. */
export function beyondLimits(limits: Limits, p4info: P4Info, { entity }: Entity): Unsupported | undefined {
  switch (entity.case) {
    case "tableEntry":
      return inEntry(limits, p4info, entity.value);
    case "actionProfileMember":
      return inAction(limits, p4info, entity.value.action);
    case "actionProfileGroup":
      return inGroup(limits, p4info, entity.value);
    case "meterEntry":
      return inRates(limits, entity.value.config);
    case "registerEntry":
      return limits.lacksRegisters && { why: "cannot reach registers", remedy: "take them out of the config" };
    case "packetReplicationEngineEntry":
      return inReplication(limits, replicationOf(entity.value));
    default:
      return undefined;
  }
}

const NO_STRINGS: Unsupported = { why: "takes no strings", remedy: "translate the type to a number of bits" };

function inEntry(limits: Limits, p4info: P4Info, entry: TableEntry): Unsupported | undefined {
  const { maxPriority = Infinity } = limits;
  for (const { fieldId, fieldMatchType } of entry.match) {
    const field = byId(p4info.tables, entry.tableId)?.matchFields.find(({ id }) => id === fieldId);
    if (limits.lacksStrings && field && isString(field)) return NO_STRINGS;
    if (limits.lacksOptional && fieldMatchType.case === "optional")
      return { why: "takes no optional matches", remedy: `make ${field?.name} ternary in the program` };
  }
  if (entry.priority > maxPriority)
    return { why: `takes no priority above ${maxPriority}`, remedy: "use lower numbers in the same order" };
  if (entry.meterConfig && limits.lacksDirectMeters)
    return { why: "cannot set direct meters", remedy: "use an indexed meter in the program" };
  const call = entry.action?.type;
  return (
    inRates(limits, entry.meterConfig) ?? inAction(limits, p4info, call?.case === "action" ? call.value : undefined)
  );
}

function inAction({ lacksStrings }: Limits, p4info: P4Info, action: Action | undefined): Unsupported | undefined {
  return lacksStrings && action && byId(p4info.actions, action.actionId)?.params.some(isString)
    ? NO_STRINGS
    : undefined;
}

function inGroup(limits: Limits, p4info: P4Info, group: ActionProfileGroup): Unsupported | undefined {
  if (limits.lacksWeights && group.members.some(({ weight }) => weight > 1))
    return { why: "takes no weights above 1", remedy: "list each action once, with no weight" };
  const size = groupSizeOf(limits, p4info, group);
  if (size === 0 || group.members.reduce((sum, { weight }) => sum + weight, 0) <= size) return undefined;
  return {
    why: `takes no group whose weights add up to more than ${size}`,
    remedy: "list fewer actions, or raise the selector's max_group_size in the program",
  };
}

/** The `max_size` with which a group is made. 0 leaves it to the switch. */
export function groupSizeOf({ defaultGroupSize }: Limits, p4info: P4Info, group: ActionProfileGroup): number {
  if (group.maxSize > 0 || defaultGroupSize === undefined) return group.maxSize;
  return byId(p4info.actionProfiles, group.actionProfileId)?.maxGroupSize || defaultGroupSize;
}

function inRates({ maxBurst }: Limits, rates: MeterConfig | undefined): Unsupported | undefined {
  if (maxBurst === undefined || !rates || (rates.cburst <= maxBurst && rates.pburst <= maxBurst)) return undefined;
  return { why: `takes no burst above ${maxBurst}`, remedy: "lower cburst and pburst" };
}

function inReplication(limits: Limits, { kind, id, replicas }: Replication): Unsupported | undefined {
  if (kind !== "clone session") return undefined;
  const { maxCloneSessionId = Infinity } = limits;
  if (id > maxCloneSessionId)
    return { why: `takes no clone session id above ${maxCloneSessionId}`, remedy: "use a lower id" };
  const [first, second] = replicas;
  if (!limits.clonesToOnePort || (first && !second && portOf(first) !== 0 && first.instance === 0)) return undefined;
  return { why: "takes only clone sessions with one replica", remedy: "give one port other than 0, and no instance" };
}
