import { type FieldPath, invalid } from "../../../base/fleet-error.ts";
import { explainUnsupported } from "../../../drivers/limits.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import { encodeEntries, encodeEntry } from "../../../p4/entries/encode.ts";
import { identityOf } from "../../../p4/entries/identity.ts";
import { findObject } from "../../../p4/p4info/lookup.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";
import type { NetworkFunctionConfig } from "../../../resources/network-function-config.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { qualified } from "../../../resources/resource.ts";
import { requirementsOf, targetMeets } from "../../../resources/selector.ts";
import { factsOf } from "../../scheduler/target-info.ts";
import { type Misfit, misfitOf } from "../../state/driver-fit.ts";
import type { Fleet } from "../../state/fleet.ts";
import { specsUsing } from "../../state/functions.ts";
import { configUsers } from "../../state/indexes.ts";
import { digestOfProgram } from "../../state/retained-configs.ts";

/*
 * Refuses what the drivers of an NF's targets cannot do. An NF that some target can run is left to the scheduler, and so
 * is one for which there is no target yet.
 */

type Refusal = Misfit & { readonly message: string };

/** A refusal points into the spec. */
export function checkDriversOfSpec(fleet: Fleet, namespace: string, spec: NetworkFunctionSpec): void {
  const refusal = refusalByAll(fleet, namespace, spec, targetsFor(fleet, spec));
  if (!refusal) return;
  const config = spec.configRef && fleet.get("NetworkFunctionConfig", spec.configRef.name, namespace);
  if (!refusal.entity || !config) throw invalid(refusal.message, ["p4File"]);
  const path = pathOf(refusal.entity, config.spec, fleet.programs.resolve(spec.p4File).p4info);
  throw invalid(`at ${path.join(".")} of config ${config.metadata.name}, ${refusal.message}`, ["configRef"]);
}

/** An edit goes straight to the targets that NFs are on, so each of those must take it. A refusal points into the config. */
export function checkDriversOfConfig(fleet: Fleet, config: NetworkFunctionConfig): void {
  const { namespace = "" } = config.metadata;
  const key = qualified(config.metadata);
  const check = (spec: NetworkFunctionSpec, targets: Iterable<P4Target>): void => {
    const { entity, message = "" } = refusalByAll(fleet, namespace, spec, targets) ?? {};
    if (entity)
      throw invalid(message, ["spec", ...pathOf(entity, config.spec, fleet.programs.resolve(spec.p4File).p4info)]);
  };
  for (const { spec, isOwned } of specsUsing(fleet, key))
    if (!isOwned && digestOfProgram(fleet, spec.p4File)) check(spec, targetsFor(fleet, spec));
  for (const { spec, status } of fleet.lookup(configUsers, key)) {
    const target = status.placement && fleet.get("P4Target", status.placement.target);
    if (target && digestOfProgram(fleet, spec.p4File) === status.placement?.program) check(spec, [target]);
  }
}

/** The targets that a spec asks for, whether or not they have room. It is lazy, as the first is nearly always enough. */
function* targetsFor(fleet: Fleet, { p4File, targetName, targetSelector }: NetworkFunctionSpec): Generator<P4Target> {
  const { arch, obstacles } = fleet.programs.resolve(p4File);
  const requirements = requirementsOf(targetSelector);
  for (const target of targetName === undefined ? fleet.list("P4Target") : [fleet.get("P4Target", targetName)]) {
    if (target?.status.arch?.toLowerCase() !== arch.toLowerCase()) continue;
    if (obstacles.length > 0 && target.status.mode !== "Dedicated") continue;
    if (requirements.every((requirement) => targetMeets(factsOf(target).labels, requirement))) yield target;
  }
}

/** The first target's reason, if there are targets and none can run the NF. */
function refusalByAll(
  fleet: Fleet,
  namespace: string,
  { p4File, configRef }: NetworkFunctionSpec,
  targets: Iterable<P4Target>,
): Refusal | undefined {
  const program = fleet.programs.resolve(p4File);
  let first: Refusal | undefined;
  for (const { metadata, status } of targets) {
    const driver = status.switch?.driver ?? "";
    const misfit = misfitOf(fleet, driver, program, configRef && { name: configRef.name, namespace });
    if (!misfit) return undefined;
    first ??= { ...misfit, message: `on target ${metadata.name}, ${explainUnsupported(driver, misfit)}` };
  }
  return first;
}

/** Where a config asks for one of the entities that it is encoded as. */
function pathOf(entity: Entity, config: EntriesConfig, p4info: P4Info): FieldPath {
  const identity = identityOf(entity);
  const isAmong = (entities: readonly Entity[]): boolean => entities.some((each) => identityOf(each) === identity);
  for (const [name, { entries = [], defaultAction }] of Object.entries(config.tables ?? {})) {
    const table = findObject(p4info.tables, name, "table");
    const at = entries.findIndex((entry) => {
      const encoded = encodeEntry(p4info, table, entry);
      return isAmong([encoded.entity, ...encoded.used]);
    });
    if (at >= 0) return ["tables", name, "entries", at];
    if (isAmong(encodeEntries(p4info, { tables: { [name]: { defaultAction } } })))
      return ["tables", name, "defaultAction"];
  }
  for (const list of ["meters", "registers", "cloneSessions"] as const) {
    const at = (config[list] ?? []).findIndex((each) => isAmong(encodeEntries(p4info, { [list]: [each] })));
    if (at >= 0) return [list, at];
  }
  return [];
}
