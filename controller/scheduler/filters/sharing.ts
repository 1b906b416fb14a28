import { parseSwitchPort } from "../../../resources/port.ts";
import { misfitOf } from "../../state/driver-fit.ts";
import { endpointsAt, linksAt, residents } from "../../state/indexes.ts";
import { modeOf } from "../../state/topology.ts";
import type { Filter } from "../framework.ts";

/** Keeps a program to the targets that it was compiled for, and off Shared ones if it cannot be linked. */
export const architecture: Filter =
  ({ program: { arch, obstacles, truncates } }) =>
  (target) => {
    // A target that has never reported has no architecture, and is not Ready.
    if (target.arch !== undefined && target.arch !== arch && target.arch.toLowerCase() !== arch.toLowerCase()) {
      return `has arch ${target.arch} where the program needs ${arch}`;
    }
    if (target.mode === "Dedicated") return undefined;
    if (obstacles.length > 0) return `is not Dedicated (${obstacles[0]})`;
    const isTooOld = truncates && target.mode === "Shared" && !target.linksTruncate;
    return isTooOld ? "has an agent too old to link a program that calls truncate (upgrade it)" : undefined;
  };

/** Keeps an NF off the targets whose switches cannot load its program, or hold its config's entries. */
export const driver: Filter = ({ program, resource: { metadata, spec } }, { fleet }) => {
  const config = spec.configRef && { name: spec.configRef.name, namespace: metadata.namespace ?? "" };
  const reasons = new Map<string | undefined, string | undefined>();
  return ({ driver: name }) => {
    if (!reasons.has(name)) {
      const misfit = misfitOf(fleet, name, program, config);
      reasons.set(name, misfit && `has driver ${name} (it ${misfit.why})`);
    }
    return reasons.get(name);
  };
};

/** On a Dedicated target an NF has every port to itself, so none may lead straight to another tenant. */
export const privacy: Filter =
  (nf, { fleet }) =>
  ({ name, mode }) => {
    if (mode !== "Dedicated") return undefined;
    const neighbours = fleet
      .lookup(linksAt, name)
      .flatMap(({ spec }) => [spec.a, spec.b].map((end) => parseSwitchPort(end).target))
      .filter((target) => target !== name && modeOf(fleet, target) === "Dedicated");
    const wired = [
      ...fleet.lookup(endpointsAt, name),
      ...neighbours.flatMap((target) => fleet.lookup(residents, target)),
    ];
    const isShared = wired.some(({ metadata }) => metadata.namespace !== nf.resource.metadata.namespace);
    return isShared ? "is Dedicated, and wired to another tenant" : undefined;
  };
