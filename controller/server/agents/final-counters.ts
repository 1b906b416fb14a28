import { cached } from "../../../base/cached.ts";
import type { AnswerRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type RuleCounters, sumCounters } from "../../../resources/flow-rule.ts";
import { type Desired, LONG_EXPIRED_MS } from "../../reconcilers/steering/assignment.ts";
import type { Dispatch } from "./dispatch.ts";
import type { Session } from "./session.ts";

const expiredIn = cached(
  ({ assignment }: Desired) =>
    new Set(assignment.rules.flatMap(({ uid = "", expiresAtMs }) => (expiresAtMs === LONG_EXPIRED_MS ? uid : []))),
);

const beingAsked = new WeakSet<Session>();

/** What an agent's answer says of one rule. Undefined if its switch has no counter for the rule. */
export function countersIn({ rules }: AnswerRequest, uid: string): RuleCounters | undefined {
  const own = rules.filter((each) => each.uid === uid);
  return own.length > 0 ? sumCounters(own) : undefined;
}

/**
 * Reads the counters of a target's Expired rules, once its switch is known to match no more packets against them.
 * It is called at each of the agent's reports, so a read that fails is tried again.
 */
export async function collectFinalCounters(dispatch: Dispatch, session: Session): Promise<void> {
  const { wanted, finalCounters: known } = session;
  if (!wanted) return;
  const expired = expiredIn(wanted);
  // A rule that is renewed and expires again must be read again.
  for (const uid of known.keys()) if (!expired.has(uid)) known.delete(uid);
  const unread = [...expired].filter((uid) => !known.has(uid));
  if (unread.length === 0 || !session.isUpToDate || beingAsked.has(session)) return;

  beingAsked.add(session);
  const answer = await session.ask("").catch(() => undefined);
  beingAsked.delete(session);
  if (!answer) return;
  dispatch.acceptFinalCounters(session, new Map(unread.map((uid) => [uid, countersIn(answer, uid) ?? "lost"])));
}
