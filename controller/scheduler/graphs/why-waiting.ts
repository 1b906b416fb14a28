import { groupBy } from "../../../base/group-by.ts";
import { lasting, type Member, pairsOf } from "../../state/graph-members.ts";
import { whyNoCandidate, withCandidates } from "./candidates.ts";
import type { CycleState } from "./cycle-state.ts";

/** Some members that could not be placed together, and why. */
export interface Failure {
  readonly newcomers: readonly Member[];
  readonly reason: string;
}

/** The replicas of one version of one function wait for the same reason. */
const versionOf = (member: Member): string => `${member.function} ${member.isOld}`;

/**
 * The reason to give each waiting member. A graph has one reason, which may name any of its functions. A member is told
 * of its own lack of a target first, and else of the smallest attempt that it was part of.
 */
export function whyEachWaits(
  cycle: CycleState,
  waiting: readonly Member[],
  failures: readonly Failure[],
  graphsReason: string,
): [Member, string][] {
  const { membership } = cycle;
  const snapshot = cycle.watch(() => cycle.targetCache.snapshot());
  const settled = membership.members.filter(({ target }) => target !== undefined);
  const smallestFirst = failures.toSorted((a, b) => a.newcomers.length - b.newcomers.length);

  const reasonOf = (member: Member): string => {
    const pairs = pairsOf(membership, lasting(membership, [...settled, member]));
    const { candidates } = withCandidates(cycle, member, snapshot, pairs);
    if (candidates.length === 0) return whyNoCandidate(cycle, member, snapshot);
    const attempt = smallestFirst.find(({ newcomers }) => newcomers.map(versionOf).includes(versionOf(member)));
    if (attempt?.newcomers.every((each) => each.function === member.function)) return attempt.reason;
    return `function ${member.function} fits on its own, but waits for its graph: ${attempt?.reason ?? graphsReason}`;
  };
  return [...groupBy(waiting, versionOf).values()].flatMap((members) => {
    const reason = members[0] ? reasonOf(members[0]) : graphsReason;
    return members.map((member): [Member, string] => [member, reason]);
  });
}
