import { cached } from "../../../base/cached.ts";
import { RATES_FEATURE } from "../../../p4/registers/limits.ts";
import type { RuleRate } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { isSound, NO_TRAFFIC } from "../../../resources/rate.ts";
import type { RuleRates } from "../../reconcilers/reconciler.ts";
import type { Desired } from "../../reconcilers/steering/assignment.ts";
import type { Dispatch } from "./dispatch.ts";
import type { Session } from "./session.ts";

const ROUND_MS = 2000;
/** A round ends before the next begins. */
const ANSWER_MS = 1800;

const meteredIn = cached(
  ({ assignment }: Desired) => new Set(assignment.rules.flatMap(({ uid = "", metered }) => (metered ? uid : []))),
);

/**
 * Collects rates from the agents that have metered rules, until the function that it returns is called. All of them are
 * asked at once, and their answers take effect at once, so traffic that moves between targets is not counted twice.
 */
export function monitorRates(dispatch: Dispatch, now: () => number): () => void {
  async function round(): Promise<void> {
    const atMs = now();
    const asked = dispatch.sessions().filter((session) => session.rates.size > 0 || isMetering(session));
    const answers = await Promise.all(asked.map(async (session) => [session, await ratesOf(session, atMs)] as const));
    for (const [session, rates] of answers) dispatch.acceptRates(session, rates);
  }
  const timer = setInterval(round, ROUND_MS);
  return () => clearInterval(timer);
}

function isMetering({ wanted, report }: Session): boolean {
  return (
    wanted !== undefined && meteredIn(wanted).size > 0 && report?.description?.features.includes(RATES_FEATURE) === true
  );
}

/** A rule that is missing from the answer keeps its last rates, whose time shows how old they are. */
async function ratesOf(session: Session, atMs: number): Promise<Map<string, RuleRates>> {
  const answer = await session.ask("", { case: "readRates", value: true }, ANSWER_MS).catch(() => undefined);
  const fresh = (answer?.rates ?? []).flatMap((each) => parseRates(each, atMs));
  const metered = session.wanted && meteredIn(session.wanted);
  return new Map([...session.rates, ...fresh].filter(([uid]) => metered?.has(uid)));
}

function parseRates({ uid, total, legs, lowerBound }: RuleRate, atMs: number): [string, RuleRates][] {
  const rates = { atMs, total: total ?? NO_TRAFFIC, legs: new Map(Object.entries(legs)), isLowerBound: lowerBound };
  return [rates.total, ...rates.legs.values()].every(isSound) ? [[uid, rates]] : [];
}
