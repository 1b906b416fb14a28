import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import type { Program as Resolved, Statement } from "../../bmv2/json/program.ts";
import type { Table as JsonTable } from "../../bmv2/json/schema.ts";
import { loadProgram } from "../../bmv2/json/validate.ts";
import { partsOf } from "../../bmv2/link/resolved-parts.ts";
import { allOnes } from "../../p4/bytes.ts";
import type { EntriesConfig, EntryConfig } from "../../p4/entries/config.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { matchKindOf } from "../../p4/entries/field-match.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { hasWritableDefault, isWritable } from "../../p4/entries/table-entry.ts";
import { prefixMask } from "../../p4/entries/value.ts";
import { byId, nameOf } from "../../p4/p4info/lookup.ts";
import type { Program } from "../../p4/program.ts";
import { ActionRef_Scope, type MatchField, type P4Info, type Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { frameMaker } from "./frames.ts";
import type { Random } from "./random.ts";
import { type FieldValues, rehearse } from "./rehearsal.ts";
import type { Packet, Trial } from "./trial.ts";

/** Each round fills the tables that the packets now reach and miss. */
const ROUNDS = 4;
const PORTS = [0, 1, 1, 1, 2, 2, 3, 4];
const SMALL_IDS = [1, 2, 3];

/** Random packets for a program, and random entries that many of them hit. */
export async function inventTrial(program: Program, packetCount: number, random: Random): Promise<Trial> {
  const { p4info } = program;
  const json = parseBmv2Json(program.deviceConfig);
  const resolved = loadProgram(json);
  const nextFrame = frameMaker(resolved, random);
  const packets: Packet[] = [];
  for (let made = 0; made < packetCount; made++) {
    // Some come twice, for programs that remember.
    const isRepeat = packets.length > 0 && random.below(8) === 0;
    packets.push(isRepeat ? { ...random.pick(packets) } : { port: random.pick(PORTS), frame: nextFrame() });
  }

  const config: EntriesConfig = { tables: {}, ...replication(resolved, random) };
  for (const table of p4info.tables) {
    const isChanged = hasWritableDefault(table) && random.below(4) === 0;
    const defaultAction = isChanged ? call(p4info, table, ActionRef_Scope.TABLE_ONLY, random) : undefined;
    config.tables[nameOf(table)] = { entries: [], defaultAction };
  }
  const keys = new Map(json.pipelines.flatMap(({ tables }) => tables).map(({ name, key }) => [name, key]));
  const writable = new Map(
    p4info.tables.filter((table) => isFillable(p4info, table)).map((table) => [nameOf(table), table]),
  );
  const known = new Set<string>();
  for (let round = 0; round < ROUNDS && writable.size > 0; round++) {
    await rehearse(program, { config, packets }, ({ name }, fields) => {
      const table = writable.get(name);
      if (!table || config.tables[name].entries.length >= table.size || random.below(round + 2) > 0) return;
      const entry = entryFor(p4info, table, valuesOf(keys.get(name), fields()), known.size + 1, random);
      if (!entry) return;
      const identity = identityOf(encodeEntries(p4info, { tables: { [name]: { entries: [entry] } } }).at(-1));
      if (known.size < known.add(identity).size) config.tables[name].entries.push(entry);
    });
  }
  return { config, packets };
}

/**
 * P4Info gives no width to a key of type `error`, so no client can write one. And alone, BMv2 aborts
 * on a hit in a table that shares its action profile.
 */
function isFillable(p4info: P4Info, table: Table): boolean {
  const isShared = byId(p4info.actionProfiles, table.implementationId)?.tableIds.length > 1;
  return isWritable(table) && !isShared && table.matchFields.every(({ bitwidth }) => bitwidth > 0);
}

function valuesOf(keys: JsonTable["key"], fields: FieldValues): bigint[] {
  return keys.map(({ target: [header, field], mask }) => {
    const value = field === "$valid$" ? BigInt(fields.has(header)) : (fields.get(header)?.get(field) ?? 0n);
    return mask ? value & BigInt(mask) : value;
  });
}

/** Priorities differ, since a tie goes by the order of writing. */
function entryFor(
  p4info: P4Info,
  table: Table,
  values: bigint[],
  rank: number,
  random: Random,
): EntryConfig | undefined {
  const draw = () => call(p4info, table, ActionRef_Scope.DEFAULT_ONLY, random);
  const action = draw();
  if (!action) return undefined;
  const isRanked = table.matchFields.some((field) => !["exact", "lpm"].includes(matchKindOf(field)));
  const isGroup = byId(p4info.actionProfiles, table.implementationId)?.withSelector && random.below(2) === 0;
  return {
    match: Object.fromEntries(
      table.matchFields.map((field, at) => [field.name, matchAround(field, values[at], random)]),
    ),
    priority: isRanked ? 1000 * random.below(1000) + rank : undefined,
    // BMv2 orders a group by its own handles, so only a group of one chooses alike on every switch.
    ...(isGroup ? { actions: [action] } : { action }),
  };
}

function matchAround(field: MatchField, seen: bigint, random: Random): string | string[] {
  const { bitwidth } = field;
  const value = BigInt.asUintN(bitwidth, seen);
  switch (matchKindOf(field)) {
    case "lpm": {
      const length = bitwidth - random.below(bitwidth >> random.below(3));
      return [`${value & prefixMask(length, bitwidth)}`, `${length}`];
    }
    case "ternary": {
      const mask = random.bits(bitwidth);
      return [`${value & mask}`, `${mask}`];
    }
    case "range":
      return [`${value & random.bits(bitwidth)}`, `${(value | random.bits(bitwidth)) & allOnes(bitwidth)}`];
    case "optional":
      return random.below(3) === 0 ? "*" : `${value}`;
    default:
      return `${value}`;
  }
}

/** Arguments are often small, as ports, groups and indexes are. An action that takes some is preferred, as it seldom drops. */
function call(p4info: P4Info, table: Table, barred: ActionRef_Scope, random: Random) {
  const offered = table.actionRefs.filter(({ scope }) => scope !== barred).map(({ id }) => byId(p4info.actions, id));
  const [first, second] = [random.pick(offered), random.pick(offered)];
  if (!first) return undefined;
  const action = first.params.length > 0 ? first : second;
  const argument = (width: number) =>
    `${random.below(2) ? BigInt.asUintN(width, BigInt(random.pick(SMALL_IDS))) : random.bits(width)}`;
  const parameters = Object.fromEntries(action.params.map(({ name, bitwidth }) => [name, argument(bitwidth)]));
  return { name: nameOf(action), parameters };
}

/** Groups and sessions under small ids, and under those that the program names. */
function replication({ actions }: Resolved, random: Random): EntriesConfig {
  const statements = [...partsOf(actions)] as Statement[];
  const sessions = statements.flatMap((each) => (each.kind === "clone" ? [each.session] : []));
  const groups = statements.flatMap((each) =>
    each.kind === "assign" && each.target.type.name === "mcast_grp" && each.value.max > 0n ? [each.value] : [],
  );
  const fill = (ids: typeof groups, mostReplicas: number) =>
    [...new Set(ids.flatMap((id) => (id.kind === "constant" ? [Number(id.min)] : SMALL_IDS)))]
      .filter((id) => id >= 1 && id <= 32767)
      .map((id) => ({
        id,
        replicas: Array.from({ length: 1 + random.below(mostReplicas) }, (_, at) => ({
          port: random.pick(PORTS),
          instance: 10 * id + at < 65536 ? 10 * id + at : at,
        })),
      }));
  return { multicastGroups: fill(groups, 4), cloneSessions: fill(sessions, 2) };
}
