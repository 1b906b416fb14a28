import { formatSwitchPort } from "../../../resources/port.ts";
import type { Member, Pair } from "../../state/graph-members.ts";
import { liveLinks } from "../../state/topology.ts";
import type { NfInfo, Snapshot } from "../framework.ts";
import { nfInfoOf } from "../nf-info.ts";
import { wantsCarrying } from "../nf-state.ts";
import { best, criteriaFor, ranked } from "../rank.ts";
import { checkFor, passing, summarize } from "../screen.ts";
import { loadOf, withResident } from "../target-info.ts";
import type { UnplacedReplica } from "./ask-solver.ts";
import type { CycleState } from "./cycle-state.ts";

/** What a member asks for. The cycle must not be outdated. */
export function nfInfoFor({ fleet, namespace }: CycleState, { name }: Member): NfInfo {
  const nf = fleet.get("NetworkFunction", name, namespace);
  if (!nf) throw new Error(`${name} is a member of its graph and is not in the fleet`);
  return nfInfoOf(fleet, nf);
}

/** A member with the targets that pass its filters, scored. A Dedicated one must have something on each port. */
export function withCandidates(
  cycle: CycleState,
  member: Member,
  snapshot: Snapshot,
  pairs: readonly Pair[],
): UnplacedReplica {
  const nfInfo = nfInfoFor(cycle, member);
  let fitting = cycle.watch(() => passing(snapshot.targets, checkFor(nfInfo, snapshot)));
  if (fitting.some(({ mode }) => mode === "Dedicated")) {
    const wired = [...liveLinks(cycle.fleet).flatMap(({ a, b }) => [a, b]), ...cycle.membership.endpoints.values()];
    const linked = new Set(wired.map(formatSwitchPort));
    const ends = pairs.flatMap(({ from, to }) => [from, to]).filter((end) => end.member?.uid === member.uid);
    fitting = fitting.filter(
      ({ name, mode }) => mode !== "Dedicated" || ends.every(({ port }) => linked.has(`${name}:${port}`)),
    );
  }
  const order = fitting.length > 0 ? ranked(fitting, criteriaFor(nfInfo, fitting, snapshot)) : [];
  const candidates = order.map(({ target, rank }) => ({ target, score: -rank }));
  return { member, needs: nfInfo.needs, candidates, group: member.function };
}

/** How many targets pass a member's filters, and why the others do not. */
export function summaryFor(cycle: CycleState, member: Member, snapshot: Snapshot): string {
  return summarize(snapshot.targets, checkFor(nfInfoFor(cycle, member), snapshot));
}

/** Why `withCandidates` finds no target for a member. */
export function whyNoCandidate(cycle: CycleState, member: Member, snapshot: Snapshot): string {
  const anyFits = passing(snapshot.targets, checkFor(nfInfoFor(cycle, member), snapshot)).length > 0;
  const unlinked = anyFits ? "; those are Dedicated, and have no Link or Endpoint on a port that it uses" : "";
  return `function ${member.function} has no target: ${summaryFor(cycle, member, snapshot)}${unlinked}`;
}

/** Puts members on their targets one by one, without writing, and returns the first that a filter then refuses. */
export function firstMisfit(
  cycle: CycleState,
  members: readonly Member[],
  targets: readonly string[],
): { at: number; reason: string } | undefined {
  let snapshot = cycle.targetCache.snapshot();
  for (const [at, member] of members.entries()) {
    const nfInfo = nfInfoFor(cycle, member);
    const target = snapshot.targets.find(({ name }) => name === targets[at]);
    const reason = target ? cycle.watch(() => checkFor(nfInfo, snapshot)(target)) : "is gone";
    if (!target || reason !== undefined) return { at, reason: `${targets[at]} ${reason}` };
    snapshot = withResident(snapshot, target, nfInfo);
  }
  return undefined;
}

/** The baselines: each member in turn takes the target whose slots are fullest, or emptiest. Or why one cannot. */
export function placeBlindly(cycle: CycleState, members: readonly Member[]): string[] | string {
  const sign = cycle.membership.spec.placement === "Consolidate" ? 1 : -1;
  let snapshot = cycle.watch(() => cycle.targetCache.snapshot());
  const targets: string[] = [];
  for (const member of members) {
    const nfInfo = nfInfoFor(cycle, member);
    const fitting = cycle.watch(() => passing(snapshot.targets, checkFor(nfInfo, snapshot)));
    const target = best(fitting, [
      { name: "carrying", score: ({ carriesRegisters }) => Number(carriesRegisters && wantsCarrying(nfInfo)) },
      { name: "shared", score: ({ mode }) => Number(mode === "Shared") },
      { name: "slots", score: (each) => sign * loadOf([each], "slots") },
    ]);
    if (!target) return whyNoCandidate(cycle, member, snapshot);
    targets.push(target.name);
    snapshot = withResident(snapshot, target, nfInfo);
  }
  return targets;
}
