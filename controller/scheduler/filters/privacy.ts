import { parseSwitchPort } from "../../../resources/port.ts";
import { endpointsAt, linksAt, residents } from "../../state/indexes.ts";
import { modeOf } from "../../state/topology.ts";
import type { Filter } from "../framework.ts";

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
