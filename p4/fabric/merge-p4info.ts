import { clone, create } from "@bufbuild/protobuf";
import { CounterSpec_Unit, type P4Info, P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { allObjects, idOf } from "../p4info/lookup.ts";
import { FABRIC_SLOT, residentPrefix } from "./constants.ts";

const MERGED = [
  "tables",
  "actions",
  "actionProfiles",
  "counters",
  "directCounters",
  "meters",
  "directMeters",
  "digests",
] as const;

/** Translates the ids of one P4Info into another's. Zero, which means "none", stays. */
export type IdMap = (id: number) => number;

/** What the fabric has gained since release 551445d. It is numbered last, so that release's pipelines keep their ids. */
const ADDED_TO_FABRIC = [
  ...["detours", "bypass", "rejoin", "selections", "entrances"],
  ...["taps", "watch", "tap", "retake", "filter", "offer", "capture_rates"],
];

export const isAddedToFabric = ({ preamble }: { preamble?: { name: string } | undefined }): boolean =>
  ADDED_TO_FABRIC.includes(preamble?.name.split(".").at(-1) ?? "");

/**
 * A program's ids in a linked pipeline: the kind of object, the slot, and the object's position. They
 * depend on nothing else, so they are the same after every relink.
 */
export function linkedIds(p4info: P4Info, slot: number): IdMap {
  const objects = allObjects(p4info);
  if (slot === FABRIC_SLOT) objects.sort((a, b) => Number(isAddedToFabric(a)) - Number(isAddedToFabric(b)));
  const ids = new Map(
    objects.map((object, at) => [idOf(object), ((idOf(object) >>> 24) << 24) | (slot << 17) | (at + 1)]),
  );
  return (id) => ids.get(id) ?? 0;
}

/** One P4Info for a linked pipeline. It leaves out packet headers and registers, which the agent reaches through the CPU port. */
export function mergeP4Info(fabric: P4Info, residents: readonly [slot: number, p4info: P4Info][]): P4Info {
  const parts = [relocate(fabric, FABRIC_SLOT), ...residents.map(([slot, p4info]) => relocate(p4info, slot))];
  const lists = Object.fromEntries(MERGED.map((list) => [list, parts.flatMap((part): unknown[] => part[list])]));
  const structs = Object.fromEntries(parts.flatMap(({ typeInfo }) => Object.entries(typeInfo?.structs ?? {})));
  const typeInfo = Object.keys(structs).length > 0 ? { structs } : undefined;
  return create(P4InfoSchema, { pkgInfo: { name: "p4fleet", arch: "v1model" }, ...lists, typeInfo });
}

/** A copy of a program's P4Info under the names and ids that it has in `slot`. */
function relocate(original: P4Info, slot: number): P4Info {
  const p4info = clone(P4InfoSchema, original);
  const linked = linkedIds(original, slot);
  for (const { preamble } of allObjects(p4info)) {
    if (!preamble) continue;
    preamble.id = linked(preamble.id);
    if (slot === FABRIC_SLOT) continue;
    preamble.name = residentPrefix(slot) + preamble.name;
    preamble.alias = preamble.name;
  }
  for (const table of p4info.tables) {
    for (const ref of table.actionRefs) ref.id = linked(ref.id);
    table.constDefaultActionId = linked(table.constDefaultActionId);
    table.implementationId = linked(table.implementationId);
    table.directResourceIds = table.directResourceIds.map(linked);
    if (table.initialDefaultAction) table.initialDefaultAction.actionId = linked(table.initialDefaultAction.actionId);
  }
  for (const profile of p4info.actionProfiles) profile.tableIds = profile.tableIds.map(linked);
  for (const direct of [...p4info.directCounters, ...p4info.directMeters])
    direct.directTableId = linked(direct.directTableId);
  // A switch writes only a counter's own unit, and taking the shim off its bytes needs its packets too.
  for (const { spec } of [...p4info.counters, ...p4info.directCounters]) if (spec) spec.unit = CounterSpec_Unit.BOTH;
  // Of the named types, the linked P4Info keeps only the structs of digests.
  const structs = p4info.digests.flatMap(({ typeSpec }) => {
    const type = typeSpec?.typeSpec.case === "struct" ? typeSpec.typeSpec.value : undefined;
    const struct = type && original.typeInfo?.structs[type.name];
    if (!type || !struct) return [];
    type.name = residentPrefix(slot) + type.name;
    return [[type.name, struct] as const];
  });
  if (p4info.typeInfo) p4info.typeInfo.structs = Object.fromEntries(structs);
  for (const member of [
    ...p4info.tables.flatMap((table) => table.matchFields),
    ...p4info.actions.flatMap((action) => action.params),
  ]) {
    member.typeName = undefined;
  }
  for (const array of [...p4info.counters, ...p4info.meters]) array.indexTypeName = undefined;
  return p4info;
}
