import { status } from "@grpc/grpc-js";
import { decodeBits, demand, known, refuse } from "../../bmv2/switch/p4runtime/protocol.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { PackedUpdate } from "../../p4/entries/pack.ts";
import { withFields } from "../../p4/entries/rewrite.ts";
import { isWritable } from "../../p4/entries/table-entry.ts";
import { nameOf } from "../../p4/p4info/lookup.ts";
import { type CellType, cellTypeOf } from "../../p4/p4info/registers.ts";
import type { Register } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  Update_Type as Change,
  type CounterData,
  type DirectCounterEntry,
  type DirectMeterEntry,
  type Entity,
  type Index,
  type MeterConfig,
  type P4Data,
  type RegisterEntry,
  type TableEntry,
  type Update,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Update as SwitchUpdate } from "../p4runtime/write.ts";
import { isPermanent, keyOf, removalOf, type Sequence, upsertOf } from "../tables/diff.ts";
import { withOverhead } from "../tables/read-section.ts";
import { renumber } from "../tables/section.ts";
import type { EntitySet, Layout } from "./entity-set.ts";
import { PlainEntry, restatesDefault, type WrittenItem, writtenItem } from "./item.ts";
import { cellAt, checkWeights, entityOf, requireDirect, validate, validKey, validRates, weightOf } from "./validate.ts";

/*
 * An update from a client is first checked against the program alone, which gives a Step. When the NF has its turn on
 * the switch, the step is checked against the NF's entities and made to them, which gives an Edit.
 */

/** What an update asks for, in the terms of one Layout. */
export type Step =
  /** With the change UNSPECIFIED it does not matter whether the entity is there. */
  | { readonly kind: "put"; readonly change: Change; readonly item: WrittenItem; readonly counted?: CounterData }
  | { readonly kind: "remove"; readonly change: Change; readonly item: WrittenItem }
  | { readonly kind: "directMeter"; readonly owner: WrittenItem; readonly rates: MeterConfig | undefined }
  /** `entity` is under the program's own ids, and absent if the counter is to stay as it is. */
  | { readonly kind: "counter"; readonly entity: Entity | undefined; readonly owner?: string | undefined }
  | { readonly kind: "register"; readonly name: string; readonly index: number | undefined; readonly value: bigint };

/** A change that has been made to an NF's entities, and the updates that make it on the switch. */
export interface Edit {
  readonly before?: WrittenItem | undefined;
  readonly after?: WrittenItem | undefined;
  readonly updates: readonly SwitchUpdate[];
}

/** A write with no index is made a cell at a time, and BMv2 has none at all. */
const MAX_CELLS_AT_ONCE = 1 << 16;
const CELLS = new Set<string | undefined>(["counterEntry", "directCounterEntry", "directMeterEntry", "registerEntry"]);
const CONFIGURED = "it is in the NF's config; change it there";
const ONLY_MODIFY = "default entries, counters, meters and registers take only MODIFY";

/** One step for an update, or one for each cell that it sets. It throws a StatusError. */
export function stepsOf(layout: Layout, { type: change, entity: subject }: Update): Iterable<Step> {
  demand(change >= Change.INSERT && change <= Change.DELETE, "an update must be INSERT, MODIFY or DELETE");
  demand(subject, "an update needs an entity");
  const { entity } = subject;
  demand(change === Change.MODIFY || !(CELLS.has(entity.case) || isPermanent(subject)), ONLY_MODIFY);
  switch (entity.case) {
    case "counterEntry": {
      const { counterId, index, data } = entity.value;
      return eachCell(index, known(layout.counters, counterId, "counter").size, (cell) => ({
        kind: "counter",
        entity: data && entityOf({ case: "counterEntry", value: { counterId, index: cell, data: countsIn(data) } }),
      }));
    }
    case "meterEntry":
      return eachCell(entity.value.index, known(layout.meters, entity.value.meterId, "meter").size, (index) =>
        stepFor(layout, change, entityOf({ case: "meterEntry", value: { ...entity.value, index } })),
      );
    case "directCounterEntry":
      return [directCounterStep(layout, entity.value)];
    case "directMeterEntry":
      return [directMeterStep(layout, entity.value)];
    case "registerEntry":
      return [registerStep(layout, entity.value)];
    default:
      return [stepFor(layout, change, subject)];
  }
}

/** The step for an entity that is kept as state. Setting a default entry or a meter to what it starts as removes it. */
export function stepFor(layout: Layout, change: Change, subject: Entity): Step {
  const { entity } = subject;
  const isReset =
    (entity.case === "meterEntry" && !entity.value.config) ||
    (entity.case === "tableEntry" && entity.value.isDefaultAction && !entity.value.action);
  const removes = change === Change.DELETE || isReset;
  const item = writtenItem(validate(layout, subject, removes), layout.section);
  const either = isPermanent(subject) ? Change.UNSPECIFIED : change;
  if (removes || restatesDefault(item, layout.section)) return { kind: "remove", change: either, item };
  const counted = entity.case === "tableEntry" ? entity.value.counterData : undefined;
  return counted
    ? { kind: "put", change: either, item, counted: countsIn(counted) }
    : { kind: "put", change: either, item };
}

/** The first cell is checked at once, and the others are made only when they are wanted. */
function eachCell(index: Index | undefined, size: bigint, stepAt: (index: Index) => Step): Iterable<Step> {
  const at = (cell: number): Step => stepAt({ $typeName: "p4.v1.Index", index: BigInt(cell) });
  const first = at(cellAt(index, size));
  if (index) return [first];
  requireFewCells(size);
  return (function* () {
    for (let cell = 0; cell < size; cell++) yield at(cell);
  })();
}

function requireFewCells(size: bigint | number): void {
  const advice = `give an index: the array has over ${MAX_CELLS_AT_ONCE} cells`;
  demand(size <= MAX_CELLS_AT_ONCE, advice, status.RESOURCE_EXHAUSTED);
}

const countsIn = ({ $typeName, byteCount, packetCount }: CounterData): CounterData => ({
  $typeName,
  byteCount,
  packetCount,
});

/** The key of the entry that a direct counter or meter belongs to, and whether the program fixes that entry. */
function ownerOf(layout: Layout, kind: "counter" | "meter", entry: TableEntry | undefined): [WrittenItem, boolean] {
  demand(entry, `a direct ${kind} needs its table entry`);
  const table = known(layout.tables, entry.tableId, "table");
  requireDirect(layout, table, kind, entry);
  return [
    writtenItem(entityOf({ case: "tableEntry", value: validKey(table, entry) }), layout.section),
    !isWritable(table),
  ];
}

function directCounterStep(layout: Layout, { tableEntry, data }: DirectCounterEntry): Step {
  const [{ own, identity }, isFixed] = ownerOf(layout, "counter", tableEntry);
  const value = { tableEntry: keyOf(own.entity.value as TableEntry), data: data && countsIn(data) };
  const entity = data && entityOf({ case: "directCounterEntry", value });
  return { kind: "counter", entity, owner: isFixed ? undefined : identity };
}

function directMeterStep(layout: Layout, { tableEntry, config, counterData }: DirectMeterEntry): Step {
  const [owner, isFixed] = ownerOf(layout, "meter", tableEntry);
  demand(!counterData, "meters do not count colours", status.UNIMPLEMENTED);
  demand(!isFixed, "the meters of entries that the program fixes cannot be set", status.UNIMPLEMENTED);
  return { kind: "directMeter", owner, rates: config && validRates(config) };
}

export function numericCells({ p4info }: Layout, register: Register): CellType {
  return cellTypeOf(p4info, register) ?? refuse(status.UNIMPLEMENTED, "the register's cells are not numbers");
}

function registerStep(layout: Layout, { registerId, index, data }: RegisterEntry): Step {
  const register = known(layout.registers, registerId, "register");
  const value = cellValue(numericCells(layout, register), data?.data);
  if (!index && value !== 0n) requireFewCells(register.size);
  return { kind: "register", name: nameOf(register), index: index && cellAt(index, register.size), value };
}

/** The bits that a cell is to hold. */
function cellValue({ width, isSigned }: CellType, given: P4Data["data"] | undefined): bigint {
  if (given?.case === "bool" && width === 1) return BigInt(given.value);
  demand(given?.case === "bitstring", "the register takes a bitstring");
  if (!isSigned) return decodeBits(given.value, width);
  const value = BigInt.asIntN(8 * given.value.length, fromBytes(given.value));
  demand(value === BigInt.asIntN(width, value), `a value does not fit in ${width} bits`, status.OUT_OF_RANGE);
  return BigInt.asUintN(width, value);
}

/** About how many plain table entries the switch could write in the time that it takes for a step. */
export function costOf(step: Step): number {
  if (step.kind === "register") return step.index === undefined ? Number.POSITIVE_INFINITY : 1;
  if (step.kind !== "put" || step.item instanceof PlainEntry) return 1;
  const { entity } = step.item.entity;
  if (entity.case === "actionProfileGroup") return 1 + weightOf(entity.value.members);
  if (entity.case === "packetReplicationEngineEntry") return 4 + (entity.value.type.value?.replicas.length ?? 0);
  const type = entity.case === "tableEntry" ? entity.value.action?.type : undefined;
  return type?.case === "actionProfileActionSet" ? 1 + weightOf(type.value.actionProfileActions) : 1;
}

/** Makes a step to `set`, or throws a StatusError. The fabric adds `overheadBytes` to each packet that is counted. */
export function edit(set: EntitySet, step: Exclude<Step, { kind: "register" }>, overheadBytes: number): Edit {
  const { section } = set.layout;
  if (step.kind === "counter") {
    demand(step.owner === undefined || set.items.has(step.owner), "there is no such entry", status.NOT_FOUND);
    const entity = step.entity && withOverhead(renumber(step.entity, section.toSwitch), overheadBytes);
    return { updates: entity ? [{ type: Change.MODIFY, entity }] : [] };
  }
  const { identity } = step.kind === "directMeter" ? step.owner : step.item;
  const before = set.written(identity);
  demand(!set.configured(identity), CONFIGURED, status.PERMISSION_DENIED);
  const change = step.kind === "directMeter" ? Change.MODIFY : step.change;
  if (change === Change.INSERT) demand(!before, "it exists already; use MODIFY", status.ALREADY_EXISTS);
  else demand(before || change === Change.UNSPECIFIED, "it does not exist", status.NOT_FOUND);

  const plain = step.kind === "remove" || (step.kind === "put" && !step.counted) ? step.item : undefined;
  if (plain instanceof PlainEntry && (!before || before instanceof PlainEntry)) {
    if (step.kind === "put") {
      set.put(plain);
      return {
        before,
        after: plain,
        updates: [new PackedUpdate(before ? Change.MODIFY : Change.INSERT, plain.packed)],
      };
    }
    if (before) set.remove(before);
    return { before, updates: before ? [new PackedUpdate(Change.DELETE, plain.packed)] : [] };
  }
  if (step.kind === "remove") {
    if (before) set.remove(before);
    return { before, updates: before && set.placeOf(before) !== "fabric" ? listed(removalOf(before)) : [] };
  }
  const after =
    step.kind === "put" ? keepingMaxSize(set, before, step) : metered(set, before ?? step.owner, step.rates);
  set.put(after);
  if (set.placeOf(after) === "fabric") return { before, after, updates: [] };
  const upsert = upsertOf(before, after);
  const counterData = step.kind === "put" ? step.counted : undefined;
  const entity = counterData ? withOverhead(withFields(after.entity, { counterData }), overheadBytes) : after.entity;
  return { before, after, updates: listed({ ...upsert, change: { ...upsert.change, entity } }) };
}

const listed = ({ before, change, after }: Sequence): SwitchUpdate[] =>
  before || after ? [before, change, after].filter((each) => each !== undefined) : [change];

const metered = ({ layout }: EntitySet, { own }: WrittenItem, meterConfig: MeterConfig | undefined): WrittenItem =>
  writtenItem(withFields(own, { meterConfig }), layout.section);

/** A group has the max_size that it was inserted with for good. */
function keepingMaxSize(
  { layout }: EntitySet,
  before: WrittenItem | undefined,
  { item }: { item: WrittenItem },
): WrittenItem {
  const [old, { entity }] = [before?.own.entity, item.own];
  if (old?.case !== "actionProfileGroup" || entity.case !== "actionProfileGroup") return item;
  const { maxSize, members: were } = old.value;
  const { members, actionProfileId } = entity.value;
  const profile = known(layout.profiles, actionProfileId, "action profile");
  demand(entity.value.maxSize === 0 || entity.value.maxSize === maxSize, "a group's max_size cannot change");
  checkWeights(profile, members, maxSize);
  // The switch must hold the old member and the new one for a moment, as diff.ts says.
  const isSwap = profile.maxGroupSize === 1 && were[0] && members[0] && were[0].memberId !== members[0].memberId;
  demand(
    !isSwap,
    "a group that holds only one member cannot exchange it; MODIFY the member",
    status.FAILED_PRECONDITION,
  );
  return writtenItem(withFields(item.own, { maxSize }), layout.section);
}
