import { conditionOf, SCHEDULED } from "../../../resources/conditions.ts";
import { type NetworkFunction, preempts } from "../../../resources/network-function.ts";
import type { Reference } from "../../../resources/resource.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { lasting, type Member, membershipOf, type Pair, pairsOf } from "../../state/graph-members.ts";
import { destinationOf } from "../../state/move-plans.ts";
import { preemptionCeilingOf } from "../../state/quotas.ts";
import { setOf } from "../../state/spreads.ts";
import { isStandby } from "../../state/standbys.ts";
import type { NfInfo, Snapshot } from "../framework.ts";
import type { PosedSpread, UnplacedReplica } from "../graphs/ask-solver.ts";
import { withCandidates } from "../graphs/candidates.ts";
import type { CycleState } from "../graphs/cycle-state.ts";
import { spreadsFor } from "../graphs/spreads.ts";
import { minReadyMsOf, type OwnGraph } from "../movable.ts";
import { nfInfoOf } from "../nf-info.ts";
import { criteriaFor, ranked } from "../rank.ts";
import { checkFor, passing } from "../screen.ts";
import type { TargetCache } from "../target-cache.ts";

/** What a search for room has to hand. The fleet may be written whenever the solver is awaited. */
export interface MoveContext {
  readonly fleet: Fleet;
  readonly targetCache: Pick<TargetCache, "snapshot">;
  readonly signal: AbortSignal | undefined;
}

/** NFs that fit nowhere and are to get room together: one NF, or some of a graph's. */
export interface Claimant {
  readonly owner: NetworkFunction | ServiceGraph;
  readonly newcomers: readonly NfInfo[];
  readonly priority: number;
  readonly preempts: boolean;
  /** The priority with which it may evict NFs of other namespaces. -Infinity if it may not. */
  readonly priorityElsewhere: number;
  /** Equal for claimants for which a search would come out the same. */
  readonly likeness: string;
  /** Its graph's traffic, once the newcomers run. */
  readonly pairs: readonly Pair[];
  /** The newcomers for the solver, with those of `roomier.targets` that their filters would let them take. */
  pose(roomier: Snapshot): { unplaced: UnplacedReplica[]; spreads: PosedSpread[] };
}

/** A replica that takes longer than this to become available would hold up whoever waits for its room. */
const MAX_MIN_READY_MS = 60_000;

/** Whether a replica that can move may be made to for a claimant. */
export const yieldsTo = (fleet: Fleet, nf: NetworkFunction, { priority }: Claimant): boolean =>
  nfInfoOf(fleet, nf).priority <= priority && minReadyMsOf(fleet, nf) <= MAX_MIN_READY_MS;

export const ownGraphOf = ({ owner, newcomers }: Claimant): OwnGraph => ({
  uid: owner.metadata.uid,
  arriving: newcomers.map(({ resource }) => resource.metadata.uid),
});

/** Stands for an NF in the solver's questions, where it is in no graph or its links do not matter. */
export function memberFor({ metadata: { name, uid }, spec, status }: NetworkFunction): Member {
  return { name, uid, function: name, ports: spec.ports, target: status.placement?.target, isOld: false };
}

/** What room could be made for on behalf of an NF or a graph, with what would help most first. */
export function claimantsOf(context: MoveContext, { kind, name, namespace = "" }: Reference): Claimant[] {
  const owner = context.fleet.get(kind === "ServiceGraph" ? kind : "NetworkFunction", name, namespace);
  if (!owner || owner.status.moves || conditionOf(owner, SCHEDULED)?.status !== "False") return [];
  return owner.kind === "ServiceGraph" ? inGraph(context, owner) : alone(context, owner);
}

/** A lease makes room for its own NFs, a standby takes what is left, and a move for room does not set off another. */
const mayClaim = (fleet: Fleet, nf: NetworkFunction): boolean =>
  !nf.status.placement && nf.status.phase !== "Failed" && !isStandby(nf) && destinationOf(fleet, nf) === undefined;

function alone({ fleet, targetCache }: MoveContext, nf: NetworkFunction): Claimant[] {
  if (!mayClaim(fleet, nf) || nf.spec.reservation !== undefined) return [];
  const nfInfo = nfInfoOf(fleet, nf);
  const { namespace, labels, annotations } = nf.metadata;
  const pose: Claimant["pose"] = (roomier) => {
    // Its spread is judged by where replicas are now, and not by which of them might go.
    const fitting = passing(roomier.targets, checkFor(nfInfo, targetCache.snapshot()));
    const order = fitting.length > 0 ? ranked(fitting, criteriaFor(nfInfo, fitting, roomier)) : [];
    const candidates = order.map(({ target, rank }) => ({ target, score: -rank }));
    return { unplaced: [{ member: memberFor(nf), needs: nfInfo.needs, candidates, group: "" }], spreads: [] };
  };
  const priorityElsewhere = Math.min(nfInfo.priority, preemptionCeilingOf(fleet, nf));
  const likeness = JSON.stringify([namespace, setOf(nf), labels, annotations, nf.spec, priorityElsewhere]);
  return [
    {
      owner: nf,
      newcomers: [nfInfo],
      priority: nfInfo.priority,
      preempts: preempts(nf.spec),
      priorityElsewhere,
      likeness,
      pairs: [],
      pose,
    },
  ];
}

/** A new graph gets room whole or not at all. One that runs may get it for all that it lacks, or else for one replica. */
function inGraph(context: MoveContext, graph: ServiceGraph): Claimant[] {
  const { fleet, targetCache } = context;
  const { name, namespace = "", uid, generation } = graph.metadata;
  const running = membershipOf(fleet, namespace, name);
  const isWaiting = ({ target }: Member): boolean => target === undefined;
  const membership = running?.members.some(isWaiting) ? running : running?.next;
  if (!membership || membership.missing) return [];
  const waiting = membership.members.filter(isWaiting).flatMap((member) => {
    const nf = fleet.get("NetworkFunction", member.name, namespace);
    return nf && mayClaim(fleet, nf) ? { member, nfInfo: nfInfoOf(fleet, nf) } : [];
  });
  const settled = membership.members.filter((member) => !isWaiting(member));
  const oneOfEach = [...new Map(waiting.map((each) => [each.member.function, each])).values()];
  const parts = settled.length > 0 && waiting.length > 1 ? oneOfEach.map((each) => [each]) : [];
  const cycle: CycleState = { ...context, namespace, name, membership, watch: (work) => work() };

  return [waiting, ...parts].flatMap((some): Claimant[] => {
    const [members, newcomers] = [some.map(({ member }) => member), some.map(({ nfInfo }) => nfInfo)];
    if (!newcomers[0] || newcomers.every(({ resource }) => resource.spec.reservation !== undefined)) return [];
    const pairs = pairsOf(membership, lasting(membership, [...settled, ...members]));
    const pose: Claimant["pose"] = (roomier) => {
      const unplaced = members.map((member) => withCandidates(cycle, member, roomier, pairs));
      return { unplaced, spreads: spreadsFor(cycle, targetCache.snapshot(), unplaced) };
    };
    const likeness = [uid, generation, ...members.map((member) => member.function)].join(" ");
    const { priority } = newcomers[0];
    return [
      {
        owner: graph,
        newcomers,
        priority,
        preempts: Object.values(graph.spec.functions).some(preempts),
        priorityElsewhere: Math.min(priority, preemptionCeilingOf(fleet, graph)),
        likeness,
        pairs,
        pose,
      },
    ];
  });
}
