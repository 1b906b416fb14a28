import { clone, create } from "@bufbuild/protobuf";
import { allOnes, fromBytes, toBytes, toPaddedBytes } from "../p4/bytes.ts";
import { mapActions, withFields } from "../p4/entries/rewrite.ts";
import { byId, nameOf } from "../p4/p4info/lookup.ts";
import {
  MatchField_MatchType as MatchType,
  MeterSpec_Unit,
  type P4Info,
  P4InfoSchema,
  type Table,
} from "../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  type Action,
  type Entity,
  type FieldMatch,
  FieldMatch_OptionalSchema,
  FieldMatchSchema,
  type MeterConfig,
  MeterConfigSchema,
  type PacketMetadata,
  type TableEntry,
} from "../proto/gen/p4/v1/p4runtime_pb.ts";

/** How a server departs from the specification in what it must be sent, and in what it reads back. */
export interface Dialect {
  /** Whether each number must have exactly the bytes of its field, where the specification asks for the shortest. */
  readonly padsNumbers?: true;
  /** Whether a meter that is reset gets rates of zero, and so marks every packet red. */
  readonly resetsMetersToRed?: true;
  /** Whether it fails on any entry of a table that has an optional field, unless it is told that the field is ternary. */
  readonly optionalAsTernary?: true;
  /** A byte meter's rates and bursts are rounded down to a multiple of this many bytes. */
  readonly byteMeterStep?: bigint;
  /** The kinds of entity that it cannot read, or of which it does not say what was written. */
  readonly cannotRead?: readonly ("meterEntry" | "digestEntry")[];
  /** Multicast groups from this id on are its own, one behind each clone session. It reads them, and lets no one write them. */
  readonly firstOwnGroupId?: number;
  /** What it takes in a table entry, and does not keep. */
  readonly forgets?: readonly ("metadata" | "idleTimeoutNs")[];
}

/** All ones, with which the SDE itself makes every packet green. It reads back as -1, or rounded as a rate that no port has. */
const UNMETERED = create(MeterConfigSchema, { cir: -1n, cburst: -1n, pir: -1n, pburst: -1n });
const MIN_UNMETERED_RATE = 1n << 60n;

export const isUnmetered = ({ resetsMetersToRed }: Dialect, rates: MeterConfig | undefined): boolean =>
  resetsMetersToRed === true && rates !== undefined && BigInt.asUintN(64, rates.cir) >= MIN_UNMETERED_RATE;

/** A P4Info as the server must be given it. */
export function p4infoIn({ optionalAsTernary }: Dialect, p4info: P4Info): P4Info {
  if (!optionalAsTernary) return p4info;
  const copy = clone(P4InfoSchema, p4info);
  for (const { match } of copy.tables.flatMap(({ matchFields }) => matchFields))
    if (match.case === "matchType" && match.value === MatchType.OPTIONAL) match.value = MatchType.TERNARY;
  return copy;
}

/** An entity that is to reset a meter, as the server must be sent it. Any other is returned as it is. */
export function withResetSpelledOut(dialect: Dialect, subject: Entity): Entity {
  const { entity } = subject;
  const isReset = (entity.case === "meterEntry" || entity.case === "directMeterEntry") && !entity.value.config;
  return isReset && dialect.resetsMetersToRed ? withFields(subject, { config: UNMETERED }) : subject;
}

/** An entity, or a query, with the kinds of match and the widths of number that the server wants. */
export function withFieldsIn(dialect: Dialect, p4info: P4Info, subject: Entity): Entity {
  const { optionalAsTernary, padsNumbers } = dialect;
  const inEntry = (entry: TableEntry): TableEntry => {
    const matched = optionalAsTernary ? withoutOptional(p4info, entry) : entry;
    return padsNumbers ? paddedEntry(p4info, matched) : matched;
  };
  const { entity } = subject;
  switch (entity.case) {
    case "tableEntry":
      return withFields(subject, inEntry(entity.value));
    case "directCounterEntry":
    case "directMeterEntry":
      return withFields(subject, {
        tableEntry: entity.value.tableEntry && inEntry(entity.value.tableEntry),
      });
    case "actionProfileMember":
      if (!padsNumbers) return subject;
      return withFields(subject, { action: entity.value.action && paddedAction(p4info, entity.value.action) });
    default:
      return subject;
  }
}

function withoutOptional(p4info: P4Info, entry: TableEntry): TableEntry {
  const match = entry.match.map((each) => {
    const { fieldId, fieldMatchType: given } = each;
    if (given.case !== "optional") return each;
    const { value } = given.value;
    const field = byId(p4info.tables, entry.tableId)?.matchFields.find(({ id }) => id === fieldId);
    const mask = toBytes(allOnes(field?.bitwidth || 8 * value.length));
    return create(FieldMatchSchema, { fieldId, fieldMatchType: { case: "ternary", value: { value, mask } } });
  });
  return { ...entry, match };
}

/** Gives a match that was read, in place, the kind that its field has in the program's own P4Info. */
export function restoreOptional(match: FieldMatch, table: Table | undefined): void {
  const { fieldId, fieldMatchType: read } = match;
  if (read.case !== "ternary") return;
  if (table?.matchFields.find(({ id }) => id === fieldId)?.match.value !== MatchType.OPTIONAL) return;
  match.fieldMatchType = { case: "optional", value: create(FieldMatch_OptionalSchema, { value: read.value.value }) };
}

/** A packet-out's metadata, as wide as the server wants it. */
export function paddedMetadata({ padsNumbers }: Dialect, p4info: P4Info, metadata: PacketMetadata[]): PacketMetadata[] {
  const header = padsNumbers && p4info.controllerPacketMetadata.find((each) => nameOf(each) === "packet_out");
  if (!header) return metadata;
  return metadata.map((each) => ({ ...each, value: padded(each.value, header.metadata, each.metadataId) }));
}

/** A string has no width, and goes as it is. */
function padded(value: Uint8Array, fields: readonly { id: number; bitwidth: number }[] = [], id = 0): Uint8Array {
  const bitwidth = fields.find((field) => field.id === id)?.bitwidth;
  return bitwidth ? toPaddedBytes(fromBytes(value), bitwidth) : value;
}

function paddedEntry(p4info: P4Info, entry: TableEntry): TableEntry {
  const fields = byId(p4info.tables, entry.tableId)?.matchFields;
  const match = entry.match.map((each) => {
    const { case: kind, value = {} } = each.fieldMatchType;
    // Whatever the kind of match, all of its bytes are numbers of the field's width: a value, a mask or a bound.
    const parts = Object.entries(value).map(([name, part]) => [
      name,
      part instanceof Uint8Array ? padded(part, fields, each.fieldId) : part,
    ]);
    return kind ? ({ ...each, fieldMatchType: { case: kind, value: Object.fromEntries(parts) } } as FieldMatch) : each;
  });
  return { ...entry, match, action: mapActions(entry.action, (action) => action && paddedAction(p4info, action)) };
}

function paddedAction(p4info: P4Info, action: Action): Action {
  const declared = byId(p4info.actions, action.actionId)?.params;
  const params = action.params.map((param) => ({ ...param, value: padded(param.value, declared, param.paramId) }));
  return { ...action, params };
}

/** What the server reads back once it has been sent an entity. */
export function asReadBack({ byteMeterStep, forgets = [] }: Dialect, p4info: P4Info, subject: Entity): Entity {
  const rounded = (rates: MeterConfig | undefined, unit: MeterSpec_Unit | undefined): MeterConfig | undefined => {
    if (!rates || !byteMeterStep || unit !== MeterSpec_Unit.BYTES) return rates;
    const down = (bytes: bigint): bigint => bytes - (bytes % byteMeterStep);
    return {
      ...rates,
      cir: down(rates.cir),
      cburst: down(rates.cburst),
      pir: down(rates.pir),
      pburst: down(rates.pburst),
    };
  };
  const { entity } = subject;
  if (entity.case === "meterEntry")
    return withFields(subject, {
      config: rounded(entity.value.config, byId(p4info.meters, entity.value.meterId)?.spec?.unit),
    });
  if (entity.case !== "tableEntry") return subject;
  const { tableId, meterConfig, metadata, idleTimeoutNs } = entity.value;
  const meter = p4info.directMeters.find(({ directTableId }) => directTableId === tableId);
  return withFields(subject, {
    meterConfig: rounded(meterConfig, meter?.spec?.unit),
    metadata: forgets.includes("metadata") ? new Uint8Array() : metadata,
    idleTimeoutNs: forgets.includes("idleTimeoutNs") ? 0n : idleTimeoutNs,
  });
}
