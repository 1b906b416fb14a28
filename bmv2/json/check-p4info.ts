import { idOf, nameOf, type P4Object } from "../../p4/p4info/lookup.ts";
import {
  type Action,
  MatchField_MatchType as MatchType,
  type P4Info,
  P4Ids_Prefix as Prefix,
  type Table,
} from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { P4DataTypeSpec } from "../../proto/gen/p4/config/v1/p4types_pb.ts";
import { inside, lookUp, must, requireUnique } from "./names.ts";
import type { Program, ResolvedAction, ResolvedTable } from "./program.ts";
import { MAX_WIDTH } from "./values.ts";

const KEY_KINDS = new Map([
  [MatchType.EXACT, "exact"],
  [MatchType.LPM, "lpm"],
  [MatchType.TERNARY, "ternary"],
  [MatchType.OPTIONAL, "ternary"],
  [MatchType.RANGE, "range"],
]);

type Catalogue = ReturnType<typeof catalogue>;

/** BMv2 joins a P4Info to its JSON by names, positions and widths, and trusts them all to agree. */
export function checkP4Info(program: Program, p4info: P4Info): void {
  const known = catalogue(p4info);
  const each = <I extends P4Object, T extends { name: string }>(
    kind: string,
    described: I[],
    defined: T[],
    check: (item: I, twin: T) => void,
  ): void => {
    const byName = new Map(defined.map((twin) => [twin.name, twin]));
    for (const item of described) {
      const twin = byName.get(nameOf(item));
      must(twin, `the JSON has no ${kind} ${nameOf(item)} (if the program never uses it, delete it there)`);
      inside(`${kind} ${twin.name}`, () => check(item, twin));
    }
  };
  const sameSize = (item: { size: bigint }, twin: { size: number }): void =>
    must(item.size === BigInt(twin.size), `its size is ${item.size} in the P4Info and ${twin.size} in the JSON`);

  each("table", p4info.tables, program.tables, (table, twin) => checkTable(table, twin, known));
  each("counter", p4info.counters, program.counters, sameSize);
  const indexedMeters = program.meters.filter((meter) => !meter.target);
  each("meter", p4info.meters, indexedMeters, sameSize);
  each("action profile", p4info.actionProfiles, program.profiles, (profile, twin) => {
    must(profile.withSelector === Boolean(twin.selector), "only one of the P4Info and the JSON gives it a selector");
    requireUnique("table id", profile.tableIds, (id) => id);
    for (const id of profile.tableIds) {
      must(known.tables.get(id)?.implementationId === idOf(profile), `table id ${id} does not use it`);
    }
  });
  each("digest", p4info.digests, program.learnLists, (digest, twin) => {
    const [described, defined] = [digestWidths(p4info, digest.typeSpec), twin.fields.map(({ width }) => width)];
    must(`${described}` === `${defined}`, `its widths are [${described}] in the P4Info and [${defined}] in the JSON`);
  });
  for (const direct of [...p4info.directCounters, ...p4info.directMeters]) {
    const owner = known.tables.get(direct.directTableId);
    must(owner?.directResourceIds.includes(idOf(direct)), `${nameOf(direct)} does not belong to the table it names`);
  }
  for (const header of p4info.controllerPacketMetadata) {
    inside(`header ${nameOf(header)}`, () => {
      requireUnique("field id", header.metadata, (field) => field.id);
      for (const { name, bitwidth } of header.metadata) {
        must(bitwidth >= 0 && bitwidth <= MAX_WIDTH, `${name} has an impossible width`);
      }
    });
  }
}

/** The widths of a digest's fields. PI takes only bit<W>, alone or in a flat struct. */
function digestWidths(p4info: P4Info, type: P4DataTypeSpec | undefined): number[] {
  const spec = type?.typeSpec;
  const members =
    spec?.case === "struct"
      ? p4info.typeInfo?.structs[spec.value.name]?.members?.map((member) => member.typeSpec)
      : spec?.case === "tuple"
        ? spec.value.members
        : [type];
  must(members, "its struct is not described");
  return members.map((member) => {
    const bits = member?.typeSpec.case === "bitstring" ? member.typeSpec.value.typeSpec : undefined;
    must(bits?.case === "bit", "BMv2 only sends digests whose fields are plain bit<W>");
    return bits.value.bitwidth;
  });
}

function catalogue(p4info: P4Info) {
  const index = <T extends P4Object>(kind: string, prefix: Prefix, items: T[]): Map<number, T> => {
    requireUnique(`${kind} id`, items, idOf);
    // PI looks names and aliases up in one map, where the first wins.
    const taken = new Set<string>();
    for (const item of items) {
      const name = nameOf(item);
      must(name !== "" && !taken.has(name), `the ${kind} name "${name}" is empty, or is another's name or alias`);
      must(idOf(item) >>> 24 === prefix, `the id of ${kind} ${name} must start with the byte ${prefix}`);
      taken.add(name).add(item.preamble?.alias ?? "");
    }
    return new Map(items.map((item) => [idOf(item), item]));
  };
  index("counter", Prefix.COUNTER, p4info.counters);
  index("meter", Prefix.METER, p4info.meters);
  index("register", Prefix.REGISTER, p4info.registers);
  index("digest", Prefix.DIGEST, p4info.digests);
  for (const action of p4info.actions) {
    inside(`action ${nameOf(action)}`, () => requireUnique("parameter id", action.params, (param) => param.id));
    const sound = action.params.every(({ bitwidth }) => bitwidth >= 0 && bitwidth <= MAX_WIDTH);
    must(sound, `action ${nameOf(action)} has a parameter of an impossible width`);
  }
  for (const counter of [...p4info.counters, ...p4info.directCounters]) {
    must([1, 2, 3].includes(counter.spec?.unit ?? 0), `counter ${nameOf(counter)} has no unit`);
  }
  for (const meter of [...p4info.meters, ...p4info.directMeters]) {
    must([1, 2].includes(meter.spec?.unit ?? 0), `meter ${nameOf(meter)} has no unit`);
  }
  return {
    tables: index("table", Prefix.TABLE, p4info.tables),
    actions: index("action", Prefix.ACTION, p4info.actions),
    profiles: index("action profile", Prefix.ACTION_PROFILE, p4info.actionProfiles),
    directCounters: index("direct counter", Prefix.DIRECT_COUNTER, p4info.directCounters),
    directMeters: index("direct meter", Prefix.DIRECT_METER, p4info.directMeters),
  };
}

function checkTable(table: Table, twin: ResolvedTable, known: Catalogue): void {
  const count = table.matchFields.length;
  must(count === twin.keys.length, `it has ${count} keys in the P4Info and ${twin.keys.length} in the JSON`);
  requireUnique("key id", table.matchFields, (field) => field.id);
  for (const [position, { name, match, bitwidth }] of table.matchFields.entries()) {
    // p4c gives no width for a key that is an error or an enum. BMv2 refuses entries for it, and overruns reading any.
    const width = bitwidth === 0 && !twin.entries ? twin.keys[position]?.width : bitwidth;
    const described = `${match.case === "matchType" ? KEY_KINDS.get(match.value) : match.value} of ${width} bits`;
    const defined = `${twin.keys[position]?.kind} of ${twin.keys[position]?.width} bits`;
    must(match.case === "matchType", `key ${name} has a match kind that BMv2 does not know`);
    must(described === defined, `key ${name} is ${described} in the P4Info and ${defined} in the JSON`);
  }

  requireUnique("action id", table.actionRefs, (ref) => ref.id);
  const listed = new Set<string>();
  for (const { id } of table.actionRefs) {
    const action = known.actions.get(id);
    must(action, `the P4Info has no action with id ${id}`);
    checkAction(action, lookUp("action of this table in the JSON named", twin.actions, nameOf(action)).action);
    listed.add(nameOf(action));
  }
  for (const call of [twin.defaultCall, ...(twin.entries ?? []).map((entry) => entry.call)]) {
    if (!call) continue;
    must(listed.has(call.action.name), `the JSON has an entry for ${call.action.name}, which the P4Info leaves out`);
    // Reading an entry back copies each argument into the bytes of its parameter.
    const bytes = (position: number): number => Math.ceil((call.action.parameters[position]?.width ?? 0) / 8);
    const fit = call.args.every((arg, position) => (arg < 0n ? -arg : arg) >> BigInt(8 * bytes(position)) === 0n);
    must(fit, `an argument of ${call.action.name} is too wide for its parameter`);
  }
  const constDefault = table.constDefaultActionId;
  must(constDefault === 0 || table.actionRefs.some(({ id }) => id === constDefault), "its const default is unlisted");

  const profile = known.profiles.get(table.implementationId);
  must(table.implementationId === 0 || profile?.tableIds.includes(idOf(table)), "its action profile does not list it");
  must((profile && nameOf(profile)) === twin.profile?.name, "its action profile differs between P4Info and JSON");
  requireUnique("kind of direct resource", table.directResourceIds, (id) => id >>> 24);
  for (const id of table.directResourceIds) {
    const [counter, meter] = [known.directCounters.get(id), known.directMeters.get(id)];
    must((counter ?? meter)?.directTableId === idOf(table), `direct resource id ${id} is not one of its own`);
    must(counter ? twin.counted : twin.meter, `only the P4Info gives it a direct ${counter ? "counter" : "meter"}`);
  }
  must(table.idleTimeoutBehavior === 0 || twin.ageing, "only the P4Info gives it idle timeouts");
}

function checkAction(action: Action, twin: ResolvedAction): void {
  const described = `${action.params.map(({ bitwidth }) => bitwidth)}`;
  const defined = `${twin.parameters.map(({ width }) => width)}`;
  must(
    described === defined,
    `action ${twin.name} has parameters of [${described}] bits in the P4Info and [${defined}] in the JSON`,
  );
}
