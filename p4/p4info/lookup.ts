import { invalid } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import type { P4Info, Preamble } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

/** A table, action, counter or other object that P4Info gives a name and an id. */
export interface P4Object {
  preamble?: Preamble | undefined;
}

export const idOf = (object: P4Object): number => object.preamble?.id ?? 0;
export const nameOf = (object: P4Object): string => object.preamble?.name ?? "";

/** The shortest name that p4c found to be unique. */
export const aliasOf = (object: P4Object): string => object.preamble?.alias || nameOf(object);

export function byId<T extends P4Object>(objects: readonly T[], id: number): T | undefined {
  return objects.find((object) => idOf(object) === id);
}

export function allObjects(p4info: P4Info): P4Object[] {
  const { tables, actions, actionProfiles, counters, directCounters, meters, directMeters, registers, digests } =
    p4info;
  // A linked pipeline's ids follow this order, so a new kind goes last.
  return [tables, actions, actionProfiles, counters, directCounters, meters, directMeters, registers, digests].flat();
}

/** Finds an object by its full name, or by any dotted suffix of it that is unique. */
export function findObject<T extends P4Object>(objects: readonly T[], name: string, what: string): T {
  return objects.find((object) => object.preamble?.alias === name) ?? find(objects, nameOf, name, what, aliasOf);
}

/** Finds a match field or an action's parameter in the same way. */
export function findMember<T extends { name: string }>(members: readonly T[], name: string, what: string): T {
  return find(members, (member) => member.name, name, what);
}

function find<T>(
  items: readonly T[],
  fullName: (item: T) => string,
  name: string,
  what: string,
  shortName = fullName,
): T {
  const exact = items.find((item) => fullName(item) === name);
  const [found, ...others] = exact ? [exact] : items.filter((item) => fullName(item).endsWith(`.${name}`));
  if (found === undefined) {
    throw invalid(
      `there is no ${what} called ${name}; ${suggest(name, items.map(name.includes(".") ? fullName : shortName))}`,
    );
  }
  if (others.length > 0)
    throw invalid(`${name} could be ${[found, ...others].map(fullName).join(" or ")}; write it in full`);
  return found;
}
