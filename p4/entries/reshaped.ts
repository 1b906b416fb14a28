import type { P4Info, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { aliasOf, byId, nameOf, type P4Object } from "../p4info/lookup.ts";
import { hasDirect, hasWritableDefault, isWritable } from "./table-entry.ts";

/**
 * Names the tables, action profiles, meters and digests of `old` to which something could be written that `next` has
 * no place for: they are gone or smaller, or have lost or changed a match field or an action.
 */
export function reshapedObjects(old: P4Info, next: P4Info): string[] {
  const lacking = <T extends P4Object>(
    kind: string,
    listOf: (p4info: P4Info) => readonly T[],
    traitsOf: (object: T, p4info: P4Info) => string[],
    sizeOf: (object: T) => bigint,
  ): string[] =>
    listOf(old).flatMap((object) => {
      const twin = listOf(next).find((each) => nameOf(each) === nameOf(object));
      const traits = new Set(twin && traitsOf(twin, next));
      const fits = twin && sizeOf(twin) >= sizeOf(object) && traitsOf(object, old).every((each) => traits.has(each));
      return fits ? [] : `${kind} ${aliasOf(object)}`;
    });
  const settable = ({ tables }: P4Info): Table[] =>
    tables.filter((each) => isWritable(each) || hasWritableDefault(each));
  const sizeOf = ({ size }: { size: bigint }): bigint => size;
  return [
    ...lacking("table", settable, tableTraits, sizeOf),
    ...lacking(
      "action profile",
      (p4info: P4Info) => p4info.actionProfiles,
      (each) => [`${each.withSelector} ${each.maxGroupSize}`],
      sizeOf,
    ),
    ...lacking(
      "meter",
      (p4info: P4Info) => p4info.meters,
      () => [],
      sizeOf,
    ),
    ...lacking(
      "digest",
      (p4info) => p4info.digests,
      () => [],
      () => 0n,
    ),
  ];
}

/** What a table's entries may rely on, each as text. */
function tableTraits(table: Table, p4info: P4Info): string[] {
  const key = table.matchFields.map(({ name, bitwidth, match }) => `${name} ${bitwidth} ${match.value}`).sort();
  const actions = table.actionRefs.map(({ id, scope }) => {
    const action = byId(p4info.actions, id);
    return `action ${nameOf(action ?? {})} ${scope} ${action?.params.map(({ name, bitwidth }) => `${name} ${bitwidth}`).sort()}`;
  });
  const abilities = {
    entries: isWritable(table),
    default: hasWritableDefault(table),
    meter: hasDirect(p4info.directMeters, table),
    "idle timeouts": table.idleTimeoutBehavior !== 0,
  };
  return [
    `key ${key}`,
    `profile ${nameOf(byId(p4info.actionProfiles, table.implementationId) ?? {})}`,
    ...actions,
    ...Object.entries(abilities).flatMap(([name, has]) => (has ? name : [])),
  ];
}
