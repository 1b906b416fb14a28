import { crc32 } from "node:zlib";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { cached } from "../../../base/cached.ts";
import { FleetError } from "../../../base/fleet-error.ts";
import { FABRIC_SLOT, testsResolution } from "../../../p4/fabric/constants.ts";
import type {
  ArrivalSchema,
  DetourSchema,
  HopSchema,
  LegSchema,
  ResidentSchema,
  RuleSchema,
  TransitSchema,
} from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { packTests, type Test, testsOf } from "../../../resources/flow-match.ts";
import {
  type Branch,
  type FlowRule,
  laidBranchesOf,
  outputOf,
  type Path,
  type Route,
} from "../../../resources/flow-rule.ts";
import {
  cpuPortOf,
  instanceIdOf,
  type NetworkFunction,
  NO_BUCKETS,
  parseBuckets,
  servingNameOf,
  specInForce,
} from "../../../resources/network-function.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { byName, compareText, qualified } from "../../../resources/resource.ts";
import { steeredTo } from "../../state/buckets.ts";
import { type Entries, encodedFor } from "../../state/entries.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import {
  detoursOn,
  endpointsAt,
  expiredRulesOn,
  linksAt,
  ownerOfPort,
  residents,
  rulesOn,
} from "../../state/indexes.ts";
import { leaseEndOf } from "../../state/reservations.ts";
import { configInForce } from "../../state/retained-configs.ts";
import { isAnyMetered, isMetered } from "../../state/scaling.ts";
import { intervalOf, isStandby, isWatched } from "../../state/standbys.ts";
import { modeOf, seesResolution } from "../../state/topology.ts";

type Resident = MessageInitShape<typeof ResidentSchema>;
type Rule = MessageInitShape<typeof RuleSchema>;
type Arrival = MessageInitShape<typeof ArrivalSchema>;
type Detour = MessageInitShape<typeof DetourSchema>;
type Transit = MessageInitShape<typeof TransitSchema>;
type Leg = MessageInitShape<typeof LegSchema>;
type Hop = MessageInitShape<typeof HopSchema>;

/** A target's whole desired state. */
export interface Desired {
  readonly assignment: {
    residents: Resident[];
    endpointPorts: number[];
    rules: Rule[];
    arrivals: Arrival[];
    watchedPorts?: number[];
    portMtus?: Record<number, number>;
  } & Partial<Detours>;
  /** The programs and entries that it names, by digest. */
  readonly blobs: ReadonlyMap<string, Uint8Array>;
}

export function desiredState(fleet: Fleet, target: string): Desired {
  const blobs = new Map<string, Uint8Array>();
  const placed = fleet
    .lookup(residents, target)
    .sort((a, b) => compareText(residentName(a), residentName(b)))
    .flatMap((nf) => residentOf(fleet, nf, blobs) ?? []);
  const slots = new Set([FABRIC_SLOT, ...placed.map(({ slot }) => slot)]);
  // An agent that does not know one of a rule's fields would refuse the whole Assignment.
  const canTake = ({ slot = 0, match = [] }: Rule): boolean =>
    slots.has(slot) && (!match.some(testsResolution) || seesResolution(fleet, target));
  const mayMeter = isAnyMetered(fleet);
  // The oldest come first, so that a switch which cannot take them all refuses the newest.
  const rules = fleet
    .lookup(rulesOn, target)
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion)
    .flatMap((rule) => {
      const share = sharesOf(rule).get(target);
      return share && mayMeter && leadsToMetered(fleet, rule) ? asMetered(share) : (share ?? []);
    });
  return {
    blobs,
    assignment: {
      residents: placed,
      endpointPorts: endpointPorts(fleet, target),
      rules: [...rules.flatMap((share) => share.classifiers).filter(canTake), ...expiredRules(fleet, target)],
      arrivals: rules.flatMap((share) => share.arrivals),
      watchedPorts: watchedPorts(fleet, target),
      portMtus: portMtus(fleet, target),
      ...detoursOf(fleet, target),
    },
  };
}

/** An expiry that has passed on any agent's clock. 0 would be never. */
export const LONG_EXPIRED_MS = 1n;

/** An agent installs no rule that has expired, but keeps its counters for as long as the Assignment lists it. */
function expiredRules(fleet: Fleet, target: string): Rule[] {
  return fleet
    .lookup(expiredRulesOn, target)
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion)
    .flatMap(({ metadata: { uid }, status: { countedAt = [] } }) =>
      countedAt
        .filter((each) => each.target === target)
        .map(({ slot }) => ({ uid, slot, expiresAtMs: LONG_EXPIRED_MS })),
    );
}

const residentName = (nf: NetworkFunction): string =>
  qualified({ name: servingNameOf(nf), namespace: nf.metadata.namespace });

/** An NF's entries, or why it has to wait for them. */
export function entriesOf(fleet: Fleet, nf: NetworkFunction): Entries | string {
  const { status } = nf;
  const { configRef } = specInForce(nf);
  if (!configRef || !status.placement) return new Map();
  const { name } = configRef;
  const config = configInForce(fleet, nf);
  const entries = config && encodedFor(fleet, status.placement.program, config.spec);
  if (entries instanceof FleetError) return `config ${name} does not fit its program: ${entries.message}`;
  return entries ?? `there is no NetworkFunctionConfig called ${name}; apply it`;
}

/** An NF does not run without its entries: an empty firewall would let everything through. */
function residentOf(fleet: Fleet, nf: NetworkFunction, blobs: Map<string, Uint8Array>): Resident | undefined {
  const entries = entriesOf(fleet, nf);
  if (!nf.status.placement || typeof entries === "string") return undefined;
  const { slot, program } = nf.status.placement;
  blobs.set(program, fleet.programs.resolve(program).packed);
  for (const [digest, bytes] of entries) blobs.set(digest, bytes);
  return {
    uid: instanceIdOf(nf),
    name: residentName(nf),
    slot,
    program,
    entries: [...entries.keys()],
    ports: Object.values(specInForce(nf).ports),
    cpuPort: cpuPortOf(specInForce(nf)),
    expiresAtMs: BigInt(leaseEndOf(fleet, nf) ?? 0),
    discardsState: nf.spec.carryState === false,
    idle: isIdle(fleet, nf),
    transfer: transferOf(fleet, nf),
  };
}

/** To its agent, a standby is an heir that has several donors, and whose flip may never come. */
function transferOf(fleet: Fleet, nf: NetworkFunction): Resident["transfer"] {
  const { transfer, standby, promotion } = nf.status;
  if (transfer) return { id: transfer.id, flipped: transfer.stage === "Flipped", splits: transfer.splits ?? false };
  const actives = promotion ? [promotion.lost] : (standby?.actives ?? []);
  const donors = actives.flatMap(({ uid, checkpoint }) => (checkpoint ? uid : []));
  if (donors.length === 0) return undefined;
  const checkpoints = { donors, intervalMs: intervalOf(fleet, nf), promoted: promotion !== undefined };
  return { id: `standby ${instanceIdOf(nf)}`, flipped: promotion?.flipped ?? false, checkpoints };
}

/** A donor is told that its flows have flipped only if it has clients, so that most moves leave its switch alone. */
function isIdle(fleet: Fleet, nf: NetworkFunction): boolean {
  if (isStandby(nf)) return true;
  const { buckets, written } = nf.status;
  return (buckets === NO_BUCKETS || (buckets !== undefined && written === true)) && steeredTo(fleet, nf) === 0n;
}

/** Ports that carry plain frames: those of Endpoints, and those that are linked to a Dedicated target. */
function endpointPorts(fleet: Fleet, target: string): number[] {
  if (modeOf(fleet, target) === "Dedicated") return [];
  const endpoints = fleet.lookup(endpointsAt, target).map(({ spec }) => parseSwitchPort(spec.port));
  const toDedicated = fleet
    .lookup(linksAt, target)
    .map(({ spec }) => [spec.a, spec.b].map(parseSwitchPort))
    .filter((ends) => ends.some((end) => modeOf(fleet, end.target) === "Dedicated"))
    .flatMap((ends) => ends.filter((end) => end.target === target));
  return [...endpoints, ...toDedicated].map(({ port }) => port).sort((a, b) => a - b);
}

/** An MTU beyond this limits no frame, and would not fit the fabric's field. */
const MAX_MTU = 2 ** 24;

/** The MTUs that a target's Endpoints and Links declare, by its port. */
function portMtus(fleet: Fleet, target: string): Record<number, number> {
  const ends = [
    ...fleet.lookup(endpointsAt, target).map(({ spec }) => ({ ...parseSwitchPort(spec.port), mtu: spec.mtu })),
    ...fleet
      .lookup(linksAt, target)
      .flatMap(({ spec: { a, b, mtu } }) => [a, b].map((end) => ({ ...parseSwitchPort(end), mtu }))),
  ];
  return Object.fromEntries(
    ends.flatMap((end) => (end.target === target && end.mtu ? [[end.port, Math.min(end.mtu, MAX_MTU)]] : [])),
  );
}

/** The ports whose Links lead to a target with a replica that has a standby. */
function watchedPorts(fleet: Fleet, target: string): number[] {
  return fleet
    .lookup(linksAt, target)
    .map(({ spec }) => [spec.a, spec.b].map(parseSwitchPort))
    .filter((ends) => ends.some((end) => end.target !== target && isWatched(fleet, end.target)))
    .flatMap((ends) => ends.flatMap((end) => (end.target === target ? end.port : [])))
    .sort((a, b) => a - b);
}

interface Detours {
  readonly detours: Detour[];
  readonly transits: Transit[];
}

/** The detours of a target's own Links, and those of other Links that cross it. */
const detoursOf = derive((fleet, target: string): Detours => {
  const own: Detours = { detours: [], transits: [] };
  for (const { spec, status } of fleet.lookup(detoursOn, target).sort(byName)) {
    const { id, hops = [] } = status.detour ?? {};
    const at = hops.findIndex(({ to }) => to === target);
    const [before, after] = [hops[at], hops[at + 1]];
    if (before && after) own.transits.push({ id, a: before.in, b: after.out });
    else own.detours.push({ id, link: parseSwitchPort(before ? spec.b : spec.a).port, port: before?.in ?? after?.out });
  }
  return own;
});

/** What one rule asks of one target. */
interface Share {
  readonly classifiers: Rule[];
  readonly arrivals: Arrival[];
}

/** A rule's shares, by target. They are worked out once, however many targets and Assignments they go into. */
const sharesOf = cached((rule: FlowRule): ReadonlyMap<string, Share> => {
  const shares = new Map<string, Share>();
  const on = (target: string): Share => {
    const share = shares.get(target) ?? { classifiers: [], arrivals: [] };
    shares.set(target, share);
    return share;
  };
  const { route } = rule.status;
  const tests = testsOf(route?.match ?? {});
  if (route)
    for (const branch of route.branches)
      on(branch.from.target).classifiers.push(classifier(rule, route, branch, tests));
  for (const path of laidBranchesOf(rule.status).flatMap(({ legs }) => legs)) {
    for (const [at, each] of path.crossings.entries())
      on(each.to).arrivals.push({ shim: shimOf(path, at, each.in), hop: hopOf(path, at + 1) });
  }
  return shares;
});

const asMetered = cached(
  (share: Share): Share => ({ ...share, classifiers: share.classifiers.map((rule) => ({ ...rule, metered: true })) }),
);

function leadsToMetered(fleet: Fleet, rule: FlowRule): boolean {
  const output = outputOf(rule.spec.actions);
  return output !== undefined && isMetered(fleet, ownerOfPort(rule, output));
}

function classifier(rule: FlowRule, route: Route, { from, legs }: Branch, tests: readonly Test[]): Rule {
  const { expiresAt } = rule.status;
  return {
    uid: rule.metadata.uid,
    slot: from.slot,
    port: from.port,
    priority: rank(rule, route.priority, tests),
    match: packTests(tests),
    legs: legsOf(legs, route.owners),
    expiresAtMs: BigInt(expiresAt ? Date.parse(expiresAt) : 0),
  };
}

/**
 * Paths to replicas that own nothing are left out, unless there are no others. A lone leg needs no mask, so an agent
 * that knows nothing of owners still follows a function with one replica.
 */
function legsOf(paths: readonly Path[], owners: Route["owners"]): Leg[] {
  const owning = paths.filter(({ to }) => owners?.[to.uid] !== undefined);
  return (owning.length > 0 ? owning : paths).map((path) => ({
    replica: path.to.name,
    hop: hopOf(path, 0),
    buckets: owning.length > 1 ? parseBuckets(owners?.[path.to.uid]) : 0n,
  }));
}

/**
 * A user's rule outranks a graph's. Then `priority` decides, then the match that fixes more bits, and last
 * a hash of the name, so that a tie does not depend on the order in which a switch got its entries.
 */
function rank({ metadata }: FlowRule, priority: number, tests: readonly Test[]): number {
  const fixed = tests.reduce((sum, { mask }) => sum + mask.toString(2).replaceAll("0", "").length, 0);
  const bits = Math.min(fixed, 2 ** 9 - 1);
  const tier = metadata.ownerReferences ? 0 : 1;
  return (tier << 30) | (priority << 14) | (bits << 5) | (1 + (crc32(metadata.name) % 31));
}

/** What a target does with a packet that has crossed `crossed` of a path's links. */
function hopOf(path: Path, crossed: number): Hop {
  const { slot, port } = path.to;
  const next = path.crossings[crossed];
  if (next) return { to: { case: "send", value: shimOf(path, crossed, next.out) } };
  return { to: slot === FABRIC_SLOT ? { case: "deliver", value: port } : { case: "handOver", value: { slot, port } } };
}

/** Only the last link's shim names the NF, because a switch runs whichever slot a shim names. */
function shimOf(
  { path, crossings, to }: Path,
  at: number,
  link: number,
): { link: number; path: number; slot: number; port: number } {
  const isLast = at === crossings.length - 1 && to.slot !== FABRIC_SLOT;
  return { link, path, slot: isLast ? to.slot : 0, port: isLast ? to.port : 0 };
}
