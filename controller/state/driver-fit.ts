import { cached } from "../../base/cached.ts";
import { FleetError } from "../../base/fleet-error.ts";
import type { Driver } from "../../drivers/driver.ts";
import { beyondLimits, mayExceed, type Unsupported } from "../../drivers/limits.ts";
import { DRIVERS } from "../../drivers/registry.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { unpackProgram } from "../../p4/program.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { entriesFor } from "./entries.ts";
import type { Fleet } from "./fleet.ts";
import type { KnownProgram } from "./programs.ts";

/** What a driver's switch cannot do for an NF. With no `entity` of its config, the program is at fault. */
export type Misfit = Unsupported & { readonly entity?: Entity };

const inProgram = cached((program: KnownProgram) =>
  cached((driver: Driver) => driver.refuses(unpackProgram(program.packed))),
);

/** An edit changes few of a config's chunks, so only those are decoded again. */
const inChunk = cached(({ p4info }: KnownProgram) =>
  cached(({ limits }: Driver) => {
    if (!mayExceed(limits, p4info)) return undefined;
    return cached((chunk: Uint8Array): Misfit | undefined => {
      for (const entity of unpackEntities(chunk)) {
        const unsupported = beyondLimits(limits, p4info, entity);
        if (unsupported) return { ...unsupported, entity };
      }
      return undefined;
    });
  }),
);

/** Why a target with this driver cannot run a program with a config. A driver that only a newer agent has is trusted. */
export function misfitOf(
  fleet: Fleet,
  driverName: string | undefined,
  program: KnownProgram,
  config: { readonly name: string; readonly namespace: string } | undefined,
): Misfit | undefined {
  const driver = DRIVERS.get(driverName ?? "");
  if (!driver) return undefined;
  const [refusal, check] = [inProgram(program)(driver), inChunk(program)(driver)];
  if (refusal || !check || !config) return refusal;
  const entries = entriesFor(fleet, program.digest, config.namespace, config.name);
  if (!entries || entries instanceof FleetError) return undefined;
  return [...entries.values()].map(check).find((misfit) => misfit !== undefined);
}
