import { cached } from "../../base/cached.ts";
import { same } from "../../base/same.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Entries, type Items, indexItems, itemOf } from "../tables/section.ts";
import { allocate, ECMP_GROUPS, type Numbering } from "./numbering.ts";
import { type Lineage, type Replicated, replicate } from "./replication.ts";
import { allocateCells } from "./rule-cells.ts";
import {
  type CpuPort,
  countedRules,
  ecmpKeys,
  type Origin,
  restrictTo,
  type Steering,
  steeringEntries,
} from "./steering.ts";
import { COPY_SESSION, tapEntries } from "./taps.ts";

export interface Derived extends Pick<Replicated, "owners" | "refused"> {
  /** The steering that is left when the residents that do not serve are cut off. */
  readonly steering: Steering;
  /** The very object that was given, if no number changes. */
  readonly numbering: Numbering;
  readonly items: Items;
  /** The rule or path that each of the steering's entries is for, if any. */
  readonly origins: ReadonlyMap<Entity, Origin | undefined>;
}

/** The entries of an unchanged ECMP group are the same objects from one sync to the next. */
const itemFor = cached((entity: Entity) => itemOf(entity));

/** The fabric's entries for the `serving` residents, which the agent writes and `trace` runs. */
export function deriveFabric(
  wanted: Steering,
  serving: readonly { resident: Resident; entries?: Entries }[],
  old: Numbering,
  lineage: Lineage,
  cpuPort: CpuPort,
  isCurrent = true,
): Derived {
  const residents = serving.map(({ resident }) => resident);
  const steering = restrictTo(residents, wanted);
  const tallies = allocateCells(old.tallies, countedRules(wanted));
  const spreads = allocate(old.spreads, ecmpKeys(steering), ECMP_GROUPS);
  const { taps = [], portMtus } = steering;
  const copySession = taps.length > 0 ? COPY_SESSION : undefined;
  const { replication, grants, owners, refused, own } = replicate(serving, old, lineage, cpuPort, copySession);
  const isSame =
    tallies === old.tallies && spreads === old.spreads && replication === old.replication && same(grants, old.grants);
  const numbering = isSame ? old : { tallies, spreads, replication, grants };
  const origins = steeringEntries(steering, numbering, cpuPort, isCurrent);
  const tapping = own ? [...own.entities, ...tapEntries(taps, own.id, portMtus)] : [];
  const items = indexItems([...owners.keys(), ...tapping, ...origins.keys()].map(itemFor));
  return { steering, numbering, items, owners, refused, origins };
}
