import { cached } from "../../../base/cached.ts";
import { BUCKETS } from "../../../p4/fabric/constants.ts";
import { CONTROLLER_PORTS_EACH, FABRIC_TABLES } from "../../../p4/fabric/room.ts";
import type { FlowRule } from "../../../resources/flow-rule.ts";
import { type NetworkFunctionSpec, specInForce } from "../../../resources/network-function.ts";
import { lackOfRows } from "../../state/fabric-room.ts";
import type { Fleet } from "../../state/fleet.ts";
import { namesFor } from "../../state/functions.ts";
import { rulesFrom, rulesInto } from "../../state/indexes.ts";
import { type Check, type Filter, isOn, type NfInfo, type TargetInfo } from "../framework.ts";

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

/** Keeps an NF off a Shared target whose fabric has no room for its ports, its rules, or its config's groups and sessions. */
export const fabric: Filter = (nf, { fleet }) => {
  const countOf = ({ resource: { metadata, spec } }: NfInfo, field: (typeof REPLICATION)[number][0]): number =>
    (spec.configRef &&
      fleet.get("NetworkFunctionConfig", spec.configRef.name, metadata.namespace)?.spec[field]?.length) ??
    0;
  const exits = exitsOf(nf.resource.spec);
  const wanted = REPLICATION.filter(([field]) => countOf(nf, field) > 0);
  const checkRules = roomForRules(fleet, nf);
  return (target) => {
    if (target.mode === "Dedicated") return undefined;
    const isLarge = exits > USUAL_EXITS && !isOn(nf, target);
    const slotsKept = isLarge ? Math.min((target.free.get("slots") ?? 0) - 1, MAX_SLOTS_KEPT) : 0;
    if (exitsOn(target) + exits + slotsKept * USUAL_EXITS > FABRIC_TABLES.exits) return "lacks room for its ports";
    for (const [field, table, what] of wanted) {
      const total = [nf, ...target.residents].reduce((sum, each) => sum + countOf(each, field), 0);
      if (total > FABRIC_TABLES[table]) return `lacks room for its ${what}`;
    }
    return isOn(nf, target) ? undefined : checkRules(target);
  };
};

/** An NF is asked to find room for at most this share of a table, so that one with too many rules can still be replaced. */
const MAX_SHARE_ASKED = 1 / 4;

/** Estimates what a new replica adds: an entry for each rule that leaves it, their buckets, and a path for each that enters. */
function roomForRules(fleet: Fleet, { resource }: NfInfo): Check {
  const names = namesFor(fleet, resource);
  const lookUp = (): FlowRule[][] =>
    [rulesFrom, rulesInto].map((index) =>
      names.flatMap((name) => fleet.lookup(index, name)).filter(({ status }) => status.phase !== "Expired"),
    );
  // Only an NF that is refused has to be woken when its rules change.
  const [leaving = [], entering = []] = fleet.tracker.track(undefined, lookUp);
  const spreading = leaving.filter(({ status }) => (status.route?.branches[0]?.legs.length ?? 0) > 1);
  return ({ name }) => {
    const lacks = (table: "rules" | "arrivals" | "buckets", rows: number): boolean => {
      const asked = Math.min(rows, MAX_SHARE_ASKED * FABRIC_TABLES[table]);
      if (lackOfRows(fleet, resource.metadata.namespace ?? "", name, table, asked) === undefined) return false;
      lookUp();
      return true;
    };
    if (lacks("rules", leaving.length)) return "lacks room for its rules";
    if (lacks("arrivals", entering.length)) return "lacks room for the paths to it";
    const unshared = spreading.filter((rule) => !hasLocalBuckets(rule, name));
    return lacks("buckets", BUCKETS * unshared.length) ? "lacks room for its rules' buckets" : undefined;
  };
}

/** Sources on one target share a rule's buckets if all of its destinations are there too. */
function hasLocalBuckets({ status }: FlowRule, target: string): boolean {
  const [branch] = status.route?.branches ?? [];
  return branch?.from.target === target && branch.legs.every(({ to }) => to.target === target);
}
