import { cached } from "../../../base/cached.ts";
import { CONTROLLER_PORTS_EACH, FABRIC_TABLES } from "../../../p4/fabric/room.ts";
import { type NetworkFunctionSpec, specInForce } from "../../../resources/network-function.ts";
import { type Filter, isOn, type NfInfo, type TargetInfo } from "../framework.ts";

const exitsOf = cached(
  ({ ports }: NetworkFunctionSpec): number => new Set(Object.values(ports)).size + CONTROLLER_PORTS_EACH,
);

const exitsOn = cached(({ residents }: TargetInfo): number =>
  residents.reduce((sum, { resource }) => sum + exitsOf(specInForce(resource)), 0),
);

/** Each of up to so many free slots keeps room for an NF of two ports, so that one with hundreds cannot stop rollouts. */
const MAX_SLOTS_KEPT = 16;
const USUAL_EXITS = 2 + CONTROLLER_PORTS_EACH;

const REPLICATION = [
  ["multicastGroups", "groups", "multicast groups"],
  ["cloneSessions", "sessions", "clone sessions"],
] as const;

/** Keeps an NF off a Shared target whose fabric has no room for its ports, or for its config's groups and sessions. */
export const fabric: Filter = (nf, { fleet }) => {
  const countOf = ({ resource: { metadata, spec } }: NfInfo, field: (typeof REPLICATION)[number][0]): number =>
    (spec.configRef &&
      fleet.get("NetworkFunctionConfig", spec.configRef.name, metadata.namespace)?.spec[field]?.length) ??
    0;
  const exits = exitsOf(nf.resource.spec);
  const wanted = REPLICATION.filter(([field]) => countOf(nf, field) > 0);
  return (target) => {
    if (target.mode === "Dedicated") return undefined;
    const isLarge = exits > USUAL_EXITS && !isOn(nf, target);
    const slotsKept = isLarge ? Math.min((target.free.get("slots") ?? 0) - 1, MAX_SLOTS_KEPT) : 0;
    if (exitsOn(target) + exits + slotsKept * USUAL_EXITS > FABRIC_TABLES.exits) return "lacks room for its ports";
    for (const [field, table, what] of wanted) {
      const total = [nf, ...target.residents].reduce((sum, each) => sum + countOf(each, field), 0);
      if (total > FABRIC_TABLES[table]) return `lacks room for its ${what}`;
    }
    return undefined;
  };
};
