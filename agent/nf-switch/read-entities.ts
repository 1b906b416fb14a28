import { setImmediate } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { demand, refuse, selected } from "../../bmv2/switch/p4runtime/protocol.ts";
import { fromBytes, toBytes, toPaddedBytes } from "../../p4/bytes.ts";
import { identityOf, matchesAll, replicationOf } from "../../p4/entries/identity.ts";
import { withFields } from "../../p4/entries/rewrite.ts";
import { hasDirect, isWritable } from "../../p4/entries/table-entry.ts";
import { idOf, nameOf } from "../../p4/p4info/lookup.ts";
import { decodeCells, type Image, PAGE_BITS } from "../../p4/registers/image.ts";
import type { Register, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type {
  CounterEntry,
  Entity,
  FieldMatch,
  Index,
  MeterEntry,
  RegisterEntry,
  TableEntry,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import { keyOf } from "../tables/diff.ts";
import { noneIfRefused, readCanonical, withOverhead } from "../tables/read-section.ts";
import { type Item, renumber } from "../tables/section.ts";
import type { EntitySet } from "../written/entity-set.ts";
import type { WrittenItem } from "../written/item.ts";
import { numericCells } from "../written/steps.ts";
import { cellAt, entityOf, refuseKind, requireDirect, validKey } from "../written/validate.ts";
import { ENTITIES_AT_ONCE } from "../written/written-nf.ts";
import { setIn, type Writer } from "./write-entities.ts";

/*
 * What configs and clients have written is read from the agent's memory. The switch is asked only for what packets
 * change or the program fixes, and for a batch at a time, so that a large read keeps nobody else from it.
 */

export interface Reader extends Writer {
  readonly set: EntitySet;
}

type Batches = AsyncIterable<Entity[]>;

/** The answer to one query, under the program's own ids and in batches. It throws a StatusError. */
export async function* readEntities(reader: Reader, { entity }: Entity): Batches {
  const { tables, profiles, digests } = reader.layout;
  switch (entity.case) {
    case "tableEntry":
      demand(entity.value.tableId !== 0 || entity.value.match.length === 0, "a match needs a table id");
      for (const table of selected(tables, entity.value.tableId, "table"))
        yield* readTable(reader, table, entity.value);
      return;
    case "directCounterEntry":
    case "directMeterEntry":
      return yield* readDirect(
        reader,
        entity.case === "directCounterEntry" ? "counter" : "meter",
        entity.value.tableEntry,
      );
    case "actionProfileMember":
    case "actionProfileGroup": {
      const [kind, id] =
        entity.case === "actionProfileMember" ? ["member", entity.value.memberId] : ["group", entity.value.groupId];
      demand(id === 0 || entity.value.actionProfileId !== 0, `a ${kind} id needs an action profile id`);
      for (const profile of selected(profiles, entity.value.actionProfileId, "action profile"))
        yield* readKept(reader, `${kind} ${reader.layout.section.toSwitch(idOf(profile))}`, id);
      return;
    }
    case "packetReplicationEngineEntry": {
      demand(entity.value.type.case, "it is neither a multicast group nor a clone session");
      const { kind, id } = replicationOf(entity.value);
      return yield* readKept(reader, kind, id);
    }
    case "digestEntry": {
      const { digestId } = entity.value;
      demand(digestId === 0 || digests.has(digestId), `the P4Info has no digest with id ${digestId}`, status.NOT_FOUND);
      return yield* readKept(reader, "digest", reader.layout.section.toSwitch(digestId));
    }
    case "counterEntry":
      return yield* readCounters(reader, entity.value);
    case "meterEntry":
      return yield* readMeters(reader, entity.value);
    case "registerEntry":
      return yield* readRegisters(reader, entity.value);
    default:
      refuseKind(entity.case);
  }
}

/** Reads the switch in a turn of its own. The queries and the answer are under the program's own ids. */
function fetch(reader: Reader, queries: Entity[]): Promise<Entity[]> {
  const { section } = reader.layout;
  return reader.reconciler.takeTurn(reader.uid, async (turn) => {
    const { session, mode } = turn.context;
    setIn(turn, reader);
    const asked = queries.map((query) => renumber(query, section.toSwitch));
    const found = await readCanonical(session, section, asked);
    return found.map((each) => renumber(withOverhead(each, -mode.overheadBytes), section.toProgram));
  });
}

function asUnknown(error: unknown): never {
  if (error instanceof Refused) refuse(status.UNKNOWN, `the switch refused the read: ${error.reason}`);
  throw error;
}

async function* inBatches<T>(all: readonly T[]): AsyncIterable<T[]> {
  for (let at = 0; at < all.length; at += ENTITIES_AT_ONCE) {
    if (at > 0) await setImmediate();
    yield all.slice(at, at + ENTITIES_AT_ONCE);
  }
}

/** The cell at `index`, or with none every cell. */
async function* cellsAt(index: Index | undefined, size: bigint | number): AsyncIterable<{ index: bigint }[]> {
  const first = index ? cellAt(index, size) : 0;
  const end = index ? first + 1 : Number(size);
  for (let from = first; from < end; from += ENTITIES_AT_ONCE) {
    if (from > first) await setImmediate();
    yield Array.from({ length: Math.min(ENTITIES_AT_ONCE, end - from) }, (_, at) => ({ index: BigInt(from + at) }));
  }
}

const ownOf = ({ layout }: Reader, item: Item | WrittenItem): Entity =>
  "own" in item ? item.own : renumber(item.entity, layout.section.toProgram);

const lookUp = ({ set }: Reader, identity: string): Item | undefined =>
  set.written(identity) ?? set.configured(identity);

function startingWith({ set }: Reader, prefix: string): Item[] {
  const found: Item[] = [];
  for (const item of set.all()) if (item.identity.startsWith(prefix)) found.push(item);
  return found;
}

/** The entities whose identity is `kind` and a number. The `id` 0 stands for any. */
async function* readKept(reader: Reader, kind: string, id: number): Batches {
  const one = (): Item => lookUp(reader, `${kind} ${id}`) ?? refuse(status.NOT_FOUND, "it does not exist");
  for await (const items of inBatches(id === 0 ? startingWith(reader, `${kind} `) : [one()]))
    yield items.map((item) => ownOf(reader, item));
}

const entryIn = ({ entity }: Entity): TableEntry => entity.value as TableEntry;

async function* readTable(reader: Reader, table: Table, query: TableEntry): Batches {
  const { p4info, section } = reader.layout;
  const { isDefaultAction } = query;
  const tableId = idOf(table);
  const ages = table.idleTimeoutBehavior !== 0 && !isDefaultAction;
  demand(!query.timeSinceLastHit || ages || query.tableId === 0, "the entry has no idle timeout");
  const live = {
    counterData: query.counterData && !isDefaultAction && hasDirect(p4info.directCounters, table) ? {} : undefined,
    timeSinceLastHit: query.timeSinceLastHit && ages ? {} : undefined,
  };
  const ask = (key: object): Entity => entityOf({ case: "tableEntry", value: { tableId, ...key, ...live } });
  const key =
    isDefaultAction || query.match.length > 0 ? ask({ ...validKey(table, query), isDefaultAction }) : undefined;
  const present = (entities: Entity[]): Entity[] =>
    entities.filter((each) => passes(entryIn(each), query)).map((each) => asAsked(each, query));

  const kept = key && lookUp(reader, identityOf(renumber(key, section.toSwitch)));
  if (key && isDefaultAction) {
    // A switch may not show an indirect table's default, which is never anything but NoAction.
    const [found = key] = kept ? [ownOf(reader, kept)] : await fetch(reader, [key]).catch(noneIfRefused);
    return yield present([found]);
  }
  if (!isWritable(table)) {
    // BMv2 cannot read some of the tables that a program fills itself.
    const all = table.matchFields.length > 0 ? await fetch(reader, [ask({})]).catch(noneIfRefused) : [];
    return yield present(all.filter((each) => !key || identityOf(each) === identityOf(key)));
  }

  const items = key ? [kept ?? []].flat() : startingWith(reader, `table ${section.toSwitch(tableId)} `);
  // Unpacking a whole table in one go would hold up the agent's probes, so entries go by their identities until their batch.
  const switchId = section.toSwitch(tableId);
  const entries = items.filter(({ identity }) => identity !== `table ${switchId} default`);
  const isLive = live.counterData ?? live.timeSinceLastHit;
  const fetchLive = async (queries: Entity[]): Promise<Map<string, TableEntry>> =>
    new Map((await fetch(reader, queries).catch(asUnknown)).map((each) => [identityOf(each), entryIn(each)]));
  // An entry that matches everything cannot be asked for alone.
  const isWhole = !key && (entries.length <= ENTITIES_AT_ONCE || entries.some(({ identity }) => matchesAll(identity)));
  const whole = isLive && isWhole && entries.length > 0 ? await fetchLive([ask({})]) : undefined;
  for await (const some of inBatches(entries)) {
    const entities = some.map((item) => ownOf(reader, item));
    const found = isLive && (whole ?? (await fetchLive(entities.map((each) => ask(keyOf(entryIn(each)))))));
    const withLive = (each: Entity): Entity => {
      const { counterData, timeSinceLastHit } = found?.get(identityOf(each)) ?? {};
      return withFields(each, { counterData, timeSinceLastHit });
    };
    yield present(found ? entities.map(withLive) : entities);
  }
}

function passes(entry: TableEntry, { priority, action, controllerMetadata, metadata }: TableEntry): boolean {
  const actionIdOf = (call: TableEntry["action"]): number =>
    call?.type.case === "action" ? call.type.value.actionId : 0;
  return (
    (priority === 0 || priority === entry.priority) &&
    (actionIdOf(action) === 0 || actionIdOf(action) === actionIdOf(entry.action)) &&
    (controllerMetadata === 0n || controllerMetadata === entry.controllerMetadata) &&
    (metadata.length === 0 || Buffer.compare(metadata, entry.metadata) === 0)
  );
}

/** An entry with its meter only if that was asked for, and with its ranges' bounds as short as they can be. */
function asAsked(entity: Entity, query: TableEntry): Entity {
  const { match, meterConfig } = entryIn(entity);
  if (!meterConfig && match.every(({ fieldMatchType }) => fieldMatchType.case !== "range")) return entity;
  const shortened = (each: FieldMatch): FieldMatch => {
    const { fieldMatchType: type } = each;
    if (type.case !== "range") return each;
    const [low, high] = [toBytes(fromBytes(type.value.low)), toBytes(fromBytes(type.value.high))];
    return { ...each, fieldMatchType: { case: type.case, value: { ...type.value, low, high } } };
  };
  return withFields(entity, { match: match.map(shortened), meterConfig: query.meterConfig && meterConfig });
}

async function* readDirect(reader: Reader, kind: "counter" | "meter", owner: TableEntry | undefined): Batches {
  const { tables, p4info } = reader.layout;
  demand(owner, `a direct ${kind} needs its table entry`);
  demand(owner.tableId !== 0 || owner.match.length === 0, "a match needs a table id");
  const wanted = kind === "counter" ? { counterData: {} } : { meterConfig: {} };
  const query = entryIn(entityOf({ case: "tableEntry", value: { ...keyOf(owner), ...wanted } }));
  const resources = kind === "counter" ? p4info.directCounters : p4info.directMeters;
  let count = 0;
  for (const table of selected(tables, owner.tableId, "table")) {
    if (owner.tableId === 0 && !hasDirect(resources, table)) continue;
    requireDirect(reader.layout, table, kind, owner);
    for await (const entries of readTable(reader, table, query)) {
      count += entries.length;
      yield entries.map(entryIn).map((entry) => {
        const tableEntry = keyOf(entry);
        return kind === "counter"
          ? entityOf({ case: "directCounterEntry", value: { tableEntry, data: entry.counterData } })
          : entityOf({ case: "directMeterEntry", value: { tableEntry, config: entry.meterConfig } });
      });
    }
  }
  demand(count > 0 || owner.match.length === 0, "there is no such entry", status.NOT_FOUND);
}

async function* readCounters(reader: Reader, query: CounterEntry): Batches {
  for (const counter of selected(reader.layout.counters, query.counterId, "counter")) {
    const ask = (index?: { index: bigint }): Entity =>
      entityOf({ case: "counterEntry", value: { counterId: idOf(counter), index } });
    for await (const cells of cellsAt(query.index, counter.size))
      yield await fetch(reader, cells.length === Number(counter.size) ? [ask()] : cells.map(ask)).catch(asUnknown);
  }
}

async function* readMeters(reader: Reader, query: MeterEntry): Batches {
  const { meters, section } = reader.layout;
  for (const meter of selected(meters, query.meterId, "meter")) {
    const meterId = idOf(meter);
    for await (const cells of cellsAt(query.index, meter.size)) {
      yield cells.map((index) => {
        const item = lookUp(reader, `meter ${section.toSwitch(meterId)} ${index.index}`);
        return item ? ownOf(reader, item) : entityOf({ case: "meterEntry", value: { meterId, index } });
      });
    }
  }
}

async function* readRegisters({ layout, states, uid }: Reader, query: RegisterEntry): Batches {
  let image: Image | undefined;
  for (const register of selected(layout.registers, query.registerId, "register")) {
    const { width, isSigned } = numericCells(layout, register);
    for await (const cells of cellsAt(query.index, register.size)) {
      image ??= await states.imageOf(uid);
      const values = valuesIn(image, register, cells);
      yield cells.map((index) => {
        const value = values.get(Number(index.index)) ?? 0n;
        const data =
          register.typeSpec?.typeSpec.case === "bool"
            ? { case: "bool" as const, value: value !== 0n }
            : {
                case: "bitstring" as const,
                value: isSigned ? toSignedBytes(BigInt.asIntN(width, value)) : toBytes(value),
              };
        return entityOf({ case: "registerEntry", value: { registerId: idOf(register), index, data: { data } } });
      });
    }
  }
}

/** The values that are not zero in the pages of `cells`. A register that the compiler left out has none. */
function valuesIn(image: Image, register: Register, cells: readonly { index: bigint }[]): Map<number, bigint> {
  const held = image.get(nameOf(register));
  const pages = new Set(cells.map(({ index }) => Number(index) >>> PAGE_BITS));
  const found = held ? [...pages].flatMap((page) => decodeCells(held, held.pages.get(page) ?? Buffer.alloc(0))) : [];
  return new Map(found.map(({ index, value }) => [index, value]));
}

/** Two's complement, in as few bytes as keep the sign. */
function toSignedBytes(value: bigint): Uint8Array {
  let bits = 8;
  while (BigInt.asIntN(bits, value) !== value) bits += 8;
  return toPaddedBytes(BigInt.asUintN(bits, value), bits);
}
