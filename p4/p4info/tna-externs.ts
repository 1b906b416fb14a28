import { create, createRegistry, type DescMessage, type MessageShape } from "@bufbuild/protobuf";
import { anyUnpack } from "@bufbuild/protobuf/wkt";
import { invalid } from "../../base/fleet-error.ts";
import * as barefoot from "../../proto/gen/barefoot/p4info_pb.ts";
import {
  type P4Info,
  P4InfoSchema,
  type Preamble,
  PreambleSchema,
  P4Ids_Prefix as Prefix,
} from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { isTofinoArch } from "../tofino-packing.ts";
import { allObjects, idOf, nameOf } from "./lookup.ts";

/*
 * By default bf-p4c lists a program's profiles, counters, meters, registers and digests under `externs`, where neither
 * Tofino server looks for all of them. Its flag --p4runtime-force-std-externs only rewrites the finished P4Info
 * (p4c, bf-p4c/control-plane/p4runtime_force_std.cpp), so the same can be done afterwards, as it is here.
 */

/** The types of `ExternInstance.info` that are read. */
export const TNA_EXTERNS = createRegistry(barefoot.file_barefoot_p4info);

const TYPE_IDS = new Map<DescMessage, number>([
  [barefoot.ActionProfileSchema, 0x81],
  [barefoot.ActionSelectorSchema, 0x82],
  [barefoot.CounterSchema, 0x83],
  [barefoot.DirectCounterSchema, 0x84],
  [barefoot.MeterSchema, 0x85],
  [barefoot.DirectMeterSchema, 0x86],
  [barefoot.RegisterSchema, 0x8b],
  [barefoot.DigestSchema, 0x8e],
]);

const unusable = (name: string, why: string): Error =>
  invalid(`this P4Info has ${name} under externs, ${why}; compile again with --p4runtime-force-std-externs`);

/** A P4Info with TNA's externs as P4Runtime's standard objects. One that has none of them is returned as it is. */
export function withStandardExterns(p4info: P4Info): P4Info {
  const typeIds = [...TYPE_IDS.values()];
  const others = p4info.externs.filter(({ externTypeId }) => !typeIds.includes(externTypeId));
  // Other vendors use the same type ids.
  const isTna =
    isTofinoArch(p4info.pkgInfo?.arch) ||
    p4info.externs.some(({ instances }) => instances[0]?.info?.typeUrl.includes("/barefoot."));
  if (!isTna || others.length === p4info.externs.length) return p4info;

  const taken = new Set(allObjects(p4info).map(idOf));
  const newIds = new Map<number, number>();
  /** The instances of one type, each with an id that has the standard prefix. */
  function renumbered<T extends DescMessage>(schema: T, prefix: Prefix): (MessageShape<T> & { preamble: Preamble })[] {
    return instancesOf(p4info, schema).map((instance) => {
      let id = (prefix << 24) | (idOf(instance) & 0xffffff);
      while (taken.has(id)) id = (prefix << 24) | ((id + 1) & 0xffffff);
      taken.add(id);
      newIds.set(idOf(instance), id);
      return { ...instance, preamble: { ...instance.preamble, id } };
    });
  }

  const profiles = renumbered(barefoot.ActionProfileSchema, Prefix.ACTION_PROFILE);
  // A standard profile is both TNA's profile and its selector.
  const selectors = new Map(
    instancesOf(p4info, barefoot.ActionSelectorSchema).map((selector) => {
      const profileId = newIds.get(selector.actionProfileId);
      if (profileId === undefined) throw unusable(nameOf(selector), "with no action profile");
      newIds.set(idOf(selector), profileId);
      return [profileId, selector];
    }),
  );
  const unitOf = ({ spec }: { spec?: { unit: number } | undefined }): { unit: number } => ({ unit: spec?.unit ?? 0 });
  const indexed = (each: (barefoot.Counter | barefoot.Meter) & { preamble: Preamble }) => ({
    preamble: each.preamble,
    spec: unitOf(each),
    size: each.size,
  });
  const direct = (each: (barefoot.DirectCounter | barefoot.DirectMeter) & { preamble: Preamble }) => ({
    preamble: each.preamble,
    spec: unitOf(each),
    directTableId: each.directTableId,
  });
  const added = create(P4InfoSchema, {
    actionProfiles: profiles.map(({ preamble, tableIds, size }) => {
      const selector = selectors.get(preamble.id);
      return {
        preamble,
        size,
        tableIds: [...new Set([...tableIds, ...(selector?.tableIds ?? [])])],
        withSelector: selector !== undefined,
        maxGroupSize: Number(selector?.maxGroupSize ?? 0),
      };
    }),
    counters: renumbered(barefoot.CounterSchema, Prefix.COUNTER).map(indexed),
    directCounters: renumbered(barefoot.DirectCounterSchema, Prefix.DIRECT_COUNTER).map(direct),
    meters: renumbered(barefoot.MeterSchema, Prefix.METER).map(indexed),
    directMeters: renumbered(barefoot.DirectMeterSchema, Prefix.DIRECT_METER).map(direct),
    registers: renumbered(barefoot.RegisterSchema, Prefix.REGISTER).map(({ preamble, typeSpec, size }) => ({
      preamble,
      typeSpec,
      size: Number(size),
    })),
    digests: renumbered(barefoot.DigestSchema, Prefix.DIGEST).map(({ preamble, typeSpec }) => ({ preamble, typeSpec })),
  });

  return {
    ...p4info,
    tables: p4info.tables.map((table) => ({
      ...table,
      implementationId: newIds.get(table.implementationId) ?? table.implementationId,
      // A direct register, LPF or WRED has no standard form, and PI takes no id that it does not know.
      directResourceIds: table.directResourceIds.map((id) => newIds.get(id) ?? id).filter((id) => taken.has(id)),
    })),
    actionProfiles: [...p4info.actionProfiles, ...added.actionProfiles],
    counters: [...p4info.counters, ...added.counters],
    directCounters: [...p4info.directCounters, ...added.directCounters],
    meters: [...p4info.meters, ...added.meters],
    directMeters: [...p4info.directMeters, ...added.directMeters],
    registers: [...p4info.registers, ...added.registers],
    digests: [...p4info.digests, ...added.digests],
    externs: others,
  };
}

function instancesOf<T extends DescMessage>(p4info: P4Info, schema: T): (MessageShape<T> & { preamble: Preamble })[] {
  const listed = p4info.externs.filter(({ externTypeId }) => externTypeId === TYPE_IDS.get(schema));
  return listed
    .flatMap(({ instances }) => instances)
    .map(({ preamble = create(PreambleSchema), info }) => {
      const described = info && anyUnpack(info, schema);
      if (!described) throw unusable(preamble.name, `and does not describe it as a ${schema.typeName}`);
      return { ...described, preamble };
    });
}
