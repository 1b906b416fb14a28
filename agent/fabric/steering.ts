import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { bucketMask, hashBuckets } from "../../p4/fabric/buckets.ts";
import { FABRIC_SLOT, LAST_PATH_ID, lossCell, SPARE_CELL } from "../../p4/fabric/constants.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import {
  type Assignment,
  type Hop,
  type Leg,
  LegSchema,
  type Resident,
  type Rule,
} from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { maxBytes, type PortMtus } from "./mtus.ts";
import { idIn, type Numbering } from "./numbering.ts";
import { legCell, ruleCells } from "./rule-cells.ts";
import { isTapped, type Tap } from "./taps.ts";
import { type Call, fabricEntry } from "./vocabulary.ts";

/** The ports on which programs usually reach their own controller. What is sent there in vain is counted apart. */
const CONTROLLER_PORTS = [255, 510];
/** The cell of a packet in transit, which is not counted. */
const IN_TRANSIT = 0;
/** A shim on a detour has this plus the detour's id in its `source`. */
const DETOUR_SOURCE = 0x0244_000000;
const TOP_PRIORITY = 2 ** 31 - 1;
const NO_LIMIT = 2 ** 32 - 1;

export type Steering = Pick<
  Assignment,
  "residents" | "endpointPorts" | "rules" | "arrivals" | "detours" | "transits" | "portMtus"
> & {
  /** They have no entries, but keep their counter cells until the controller has read those. */
  readonly expiredRules?: Rule[];
  /** The agent's own captures, which no Assignment has. */
  readonly taps?: readonly Tap[];
};

/** What the arguments of actions are made from. The fabric of release 551445d checks no MTU, and so has no `mtus`. */
type Arguments = Numbering & { readonly mtus: PortMtus | undefined; readonly taps: readonly Tap[] };

/** The switch's CPU port, and whether its pipeline passes NFs' packets through it. */
export interface CpuPort {
  readonly number: number;
  readonly hasPacketIo: boolean;
}

/** An Assignment without what has expired. No Assignment is an empty one. */
export function inForce(assignment: Assignment | undefined, nowMs: number): Steering {
  const {
    residents = [],
    rules = [],
    arrivals = [],
    endpointPorts = [],
    detours = [],
    transits = [],
    portMtus = {},
  } = assignment ?? {};
  const isLive = ({ expiresAtMs }: { expiresAtMs: bigint }): boolean => expiresAtMs === 0n || expiresAtMs > nowMs;
  return {
    residents: residents.filter(isLive),
    rules: rules.filter(isLive),
    expiredRules: rules.filter((rule) => !isLive(rule)),
    arrivals,
    endpointPorts,
    detours,
    transits,
    portMtus,
  };
}

export const countedRules = ({ rules, expiredRules = [] }: Steering): Rule[] => [...rules, ...expiredRules];

/** When the next resident or rule expires, in ms since 1970. Infinity if none ever does. */
export function nextExpiryMs({ residents, rules }: Steering): number {
  return [...residents, ...rules].reduce(
    (soonest, { expiresAtMs }) => Math.min(soonest, Number(expiresAtMs) || soonest),
    Number.POSITIVE_INFINITY,
  );
}

/** Fails closed: cuts every way into and out of the NFs that are not `serving`. A rule that loses its last leg drops. */
export function restrictTo(serving: Resident[], { rules, arrivals, ...rest }: Steering): Steering {
  const slots = new Set(serving.map(({ slot }) => slot));
  const isOpen = ({ hop }: { hop?: Hop | undefined }): boolean =>
    hop?.to.case === "handOver" ? slots.has(hop.to.value.slot) : hop?.to.case !== undefined;
  return {
    ...rest,
    residents: serving,
    rules: rules
      .filter(({ slot }) => slot === FABRIC_SLOT || slots.has(slot))
      .map((rule) => ({ ...rule, legs: rule.legs.filter(isOpen) })),
    arrivals: arrivals.filter(isOpen),
  };
}

/** The ports on which some path leaves the switch. */
export function linksInUse({ rules, arrivals }: Steering): number[] {
  const hops = [...rules.flatMap(({ legs }) => legs), ...arrivals];
  return [...new Set(hops.flatMap(({ hop }) => (hop?.to.case === "send" ? [hop.to.value.link] : [])))];
}

export function ecmpKeys({ rules }: Steering): string[] {
  return rules.filter(({ legs }) => legs.length > 1).map(ecmpKey);
}

/** The rule that an entry is for, or the path: a switch that a path only crosses is not told whose it is. A detour's has neither. */
export interface Origin {
  readonly uid?: string;
  readonly path?: number;
}

/**
 * The entries of `ports`, `entrances`, `detours`, `arrivals`, `rules`, `buckets` and `exits`. Rules come last, so a full
 * table refuses theirs. Unless it `isCurrent`, the fabric is that of release 551445d, which has no `entrances`.
 */
export function steeringEntries(
  steering: Steering,
  ids: Numbering,
  cpuPort: CpuPort,
  isCurrent = true,
): Map<Entity, Origin | undefined> {
  const { residents, endpointPorts, rules, arrivals, taps = [] } = steering;
  const numbering = { ...ids, mtus: isCurrent ? steering.portMtus : undefined, taps };
  const { number, hasPacketIo } = cpuPort;
  const hasController = hasPacketIo && residents.some((resident) => resident.cpuPort !== undefined);
  // Returns the markers by which the agent paces packet-outs.
  const echo: Call = ["send", IN_TRANSIT, number, 0, FABRIC_SLOT, 0, ...(isCurrent ? [NO_LIMIT] : [])];
  const own = [
    fabricEntry("ports", undefined, ["link", number]),
    ...endpointPorts.map((port) => fabricEntry("ports", [port], ["endpoint"])),
    ...(isCurrent ? entranceEntries(steering, numbering) : []),
    ...residents.flatMap((resident) => exitEntries(resident, rules, numbering)),
    ...residents.flatMap((resident) => controllerEntries(resident, cpuPort)),
    ...(hasController ? [fabricEntry("arrivals", [number, 0, FABRIC_SLOT, 0], echo)] : []),
  ];
  const entries = new Map<Entity, Origin | undefined>(own.map((entity) => [entity, undefined]));
  for (const entity of detourEntries(steering, number)) entries.set(entity, {});
  for (const { shim, hop } of arrivals) {
    if (!shim) continue;
    const enter: Call = [isTapped(taps, shim.slot, shim.port) ? "retake" : "enter"];
    const call = hop?.to.case === "handOver" ? enter : follow(hop, IN_TRANSIT, numbering, true);
    entries.set(fabricEntry("arrivals", [shim.link, shim.path, shim.slot, shim.port], call), { path: shim.path });
  }
  for (const rule of rules) for (const entity of ruleEntries(rule, numbering)) entries.set(entity, { uid: rule.uid });
  return entries;
}

/** The entries of a detour that starts here are for what comes back through it, and for the agent's own probes. */
function detourEntries({ detours, transits }: Steering, cpuPort: number): Entity[] {
  const bypass = (id: number, from: number, to: number): Entity =>
    fabricEntry("detours", [from, DETOUR_SOURCE + id], ["bypass", to]);
  return [
    ...detours.flatMap(({ id, link, port }) => [
      fabricEntry("detours", [port, DETOUR_SOURCE + id], ["rejoin", link, cpuPort]),
      bypass(id, cpuPort, port),
    ]),
    ...transits.flatMap(({ id, a, b }) => [bypass(id, a, b), bypass(id, b, a)]),
  ];
}

/** The path that a resident's packet-outs arrive by. It differs from that of the slot's last holder, whose may still be on their way. */
export const packetOutPath = (uid: string): number =>
  createHash("sha256").update(uid).digest().readUInt32BE() & LAST_PATH_ID;

function follow(hop: Hop | undefined, cell: number, { mtus, taps }: Arguments, hasShim: boolean): Call {
  const to = hop?.to;
  const limit = (port: number, action: "send" | "deliver"): number[] =>
    mtus ? [maxBytes(mtus, port, action, hasShim)] : [];
  switch (to?.case) {
    case "send":
      return [
        "send",
        cell,
        to.value.link,
        to.value.path,
        to.value.slot,
        to.value.port,
        ...limit(to.value.link, "send"),
      ];
    case "handOver":
      return [isTapped(taps, to.value.slot, to.value.port) ? "tap" : "hand_over", cell, to.value.slot, to.value.port];
    case "deliver":
      if (isTapped(taps, FABRIC_SLOT, to.value)) return ["tap", cell, FABRIC_SLOT, to.value];
      // Counting a packet in transit in vain costs less than a test for it.
      return ["deliver", mtus && cell === IN_TRANSIT ? SPARE_CELL : cell, to.value, ...limit(to.value, "deliver")];
    default:
      return ["discard", cell];
  }
}

/** The action of a rule that has at most one leg, and so needs no ECMP group. */
function directCall({ uid, slot, legs: [leg] }: Rule, numbering: Arguments): Call {
  const { tallies } = numbering;
  const cell = leg ? legCell(tallies, uid, leg.replica) : ruleCells(tallies, uid).dropped;
  return follow(leg?.hop, cell, numbering, slot !== FABRIC_SLOT);
}

function ruleEntries(rule: Rule, numbering: Arguments): Entity[] {
  // P4Runtime's priorities start at 1, and a negative one crashes BMv2.
  const priority = Math.min(Math.max(rule.priority, 0) + 1, TOP_PRIORITY);
  const entry = (call: Call): Entity =>
    fabricEntry("rules", [rule.slot, rule.port], call, { priority, match: rule.match });
  const group = rule.legs.length > 1 ? idIn(numbering.spreads, ecmpKey(rule)) : undefined;
  if (group === undefined) return [entry(directCall(rule, numbering))];
  return [...bucketEntries(group, rule, numbering), entry(["spread", group])];
}

/**
 * Each ECMP group's last entries, and what they were made from. Buckets are most of a fabric's entries, and making all
 * of them again at every sync would charge one tenant's groups to each change of another's.
 */
const lastBuckets = new Map<number, { madeFrom: string; entries: readonly Entity[] }>();

function bucketEntries(group: number, rule: Rule, numbering: Arguments): readonly Entity[] {
  const callOf = ({ hop, replica }: Leg): Call =>
    follow(hop, legCell(numbering.tallies, rule.uid, replica), numbering, rule.slot !== FABRIC_SLOT);
  const [madeFrom, last] = [`${ecmpKey(rule)} ${rule.legs.map(callOf)}`, lastBuckets.get(group)];
  if (last?.madeFrom === madeFrom) return last.entries;
  const entries = legsByBucket(rule.legs).map((leg, at) => fabricEntry("buckets", [group, at], callOf(leg)));
  lastBuckets.set(group, { madeFrom, entries });
  return entries;
}

/** For each port of a slot, the action that all of its packets get, if its winning rule looks at no header and no capture does. */
function directCalls(slot: number, rules: Rule[], numbering: Arguments): (port: number) => Call | undefined {
  const own = rules.filter((rule) => rule.slot === slot).sort((a, b) => b.priority - a.priority);
  return (port) => {
    const [top, second] = own.filter((rule) => rule.port === port);
    const isDirect = top && top.match.length === 0 && top.legs.length <= 1 && top.priority !== second?.priority;
    return isDirect && !isTapped(numbering.taps, slot, port) ? directCall(top, numbering) : undefined;
  };
}

/** A resident's port with a direct call is resolved at the end of the NF's ingress, which saves a pass. */
function exitEntries({ slot, ports }: Resident, rules: Rule[], numbering: Arguments): Entity[] {
  const callOf = directCalls(slot, rules, numbering);
  return ports.map((port) => fabricEntry("exits", [slot, port], callOf(port) ?? ["classify"]));
}

/** An Endpoint's port with a direct call is resolved by its number alone, which saves building the key of `rules`. */
function entranceEntries({ endpointPorts, rules }: Steering, numbering: Arguments): Entity[] {
  const callOf = directCalls(FABRIC_SLOT, rules, numbering);
  return endpointPorts.flatMap((port) => {
    const call = callOf(port);
    return call ? fabricEntry("entrances", [port], call) : [];
  });
}

/** Leads a resident's packets to and from its own controller. Replicas and clones skip `exits`, so each port has a rule too. */
function controllerEntries({ uid, slot, ports, cpuPort }: Resident, { number, hasPacketIo }: CpuPort): Entity[] {
  const unlisted = [...new Set([cpuPort ?? [], CONTROLLER_PORTS].flat())].filter((port) => !ports.includes(port));
  return unlisted.flatMap((port) => {
    const isOpen = hasPacketIo && port === cpuPort;
    // The code that the linker adds makes packet-ins of those that are discarded as throttled, up to the resident's share.
    const discard: Call = ["discard", lossCell(slot, isOpen ? "throttled" : "toController")];
    return [
      fabricEntry("exits", [slot, port], isOpen ? ["classify"] : discard),
      fabricEntry("rules", [slot, port], discard, { priority: 1 }),
      ...(isOpen ? [fabricEntry("arrivals", [number, packetOutPath(uid), slot, port], ["enter"])] : []),
    ];
  });
}

/** The leg of each bucket: the one that owns it, or else the one that the hash gives. */
export function legsByBucket(legs: readonly Leg[]): Leg[] {
  return hashBuckets(legs, ({ replica }) => replica).map(
    (hashed, bucket) => legs.find(({ buckets }) => buckets & bucketMask(bucket)) ?? hashed,
  );
}

/** Names a rule's ECMP group by its legs. New legs get a new group, and the rule flips to it in one write. */
export function ecmpKey({ uid, legs }: Rule): string {
  const hash = createHash("sha256");
  for (const leg of legs) hash.update(toBinary(LegSchema, leg));
  return `${uid} ${hash.digest("base64url").slice(0, 16)}`;
}
