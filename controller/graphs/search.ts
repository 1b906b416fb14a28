import { leaseLimits } from "../leases/limits.ts";
import type { GraphPath } from "../resources/service-graph.ts";
import type { Host } from "../scheduler/framework.ts";
import { at } from "../scheduler/solver/indexed.ts";
import { askSolver, type Mover, type Solved, type Unsolved } from "./ask-solver.ts";
import { costOf } from "./bookings.ts";
import { type Errand, isOutdated } from "./errand.ts";
import { lasting, type Member, type Pair, pairsOf } from "./layout.ts";
import { choicesOf, claimFor, firstMisfit, moverFor, placeBlindly } from "./movers.ts";

/** How often the solver is asked again after an answer has broken a rule that it does not know of. */
const MOST_TRIES = 24;

/** A placement that has been checked against the fleet as it is at this moment. */
export interface Found {
  /** For each newcomer. */
  readonly targets: readonly string[];
  readonly paths: readonly GraphPath[];
  readonly cost: number;
  readonly optimal: boolean;
}

/** What the solver's earlier answers have shown not to work. */
interface Lessons {
  usesDedicated: boolean;
  /** As `MEMBER TARGET`. */
  readonly bans: Set<string>;
  /** How many of the newcomers a target takes. */
  readonly seats: Map<string, number>;
  /** Why the first answer, which was the cheapest, would not do. */
  reason: string | undefined;
}

/**
 * Looks for targets for all of the newcomers, with the graph's placed members fixed, and calls `take` with them in
 * the same tick as their last check. Otherwise it returns why there are none. An outdated errand gets neither.
 */
export async function search(
  errand: Errand,
  newcomers: readonly Member[],
  take: (found: Found) => void,
): Promise<string | undefined> {
  const { fleet, layout } = errand;
  const settled = layout.members.filter(({ target }) => target !== undefined);
  const pairs = pairsOf(layout, lasting(layout, [...settled, ...newcomers]));
  const lessons: Lessons = { usesDedicated: false, bans: new Set(), seats: new Map(), reason: undefined };

  for (let tries = 0; tries < MOST_TRIES + newcomers.length; tries++) {
    if (isOutdated(errand)) return undefined;
    const answer = await propose(errand, newcomers, pairs, lessons);
    if (isOutdated(errand)) return undefined;
    if (typeof answer === "string") return lessons.reason ? `${lessons.reason}; and otherwise ${answer}` : answer;
    if (!answer) continue;

    const misfit = firstMisfit(errand, newcomers, answer.targets);
    if (misfit) {
      const [member, target] = [at(newcomers, misfit.at), at(answer.targets, misfit.at)];
      const seated = answer.targets.slice(0, misfit.at).filter((each) => each === target).length;
      if (seated > 0) lessons.seats.set(target, seated);
      else lessons.bans.add(`${member.uid} ${target}`);
      lessons.reason ??= `function ${member.function} was refused: ${misfit.reason}`;
      continue;
    }
    const cost = costOf(fleet, layout.uid, placedAt(pairs, newcomers, answer.targets), answer.paths);
    if (cost === undefined) continue;
    const isProved = answer.optimal && settled.length === 0 && lessons.reason === undefined;
    take({ targets: answer.targets, paths: answer.paths, cost, optimal: isProved || cost === 0 });
    return undefined;
  }
  return lessons.reason ?? "the Links changed during every search";
}

/** An answer, or why there is none, or undefined when a lesson has been learnt and it is worth asking again. */
async function propose(
  errand: Errand,
  newcomers: readonly Member[],
  pairs: readonly Pair[],
  lessons: Lessons,
): Promise<Solved | string | undefined> {
  const { fleet, pool, layout, signal } = errand;
  const { uid } = layout;
  const route = (targets: readonly string[]): Promise<Solved | Unsolved> =>
    askSolver(fleet, {
      uid,
      hosts: pool.scene().hosts,
      movers: [],
      pairs: placedAt(pairs, newcomers, targets),
      signal,
    });

  if ((layout.spec.placement ?? "NetworkAware") !== "NetworkAware") {
    const targets = placeBlindly(errand, newcomers);
    if (typeof targets === "string") return targets;
    const routed = await route(targets);
    return routed.kind === "solved" ? { ...routed, targets, optimal: false } : routed.reason;
  }

  const scene = errand.watch(() => pool.scene());
  const leased = errand.watch(() => leaseLimits(fleet, scene.hosts));
  const all = newcomers.map((member) => ({
    ...without(moverFor(errand, member, scene, pairs), lessons.bans),
    needs: leased.needsOf(claimFor(errand, member)),
  }));
  const movers = lessons.usesDedicated ? all : all.map(sharedOnly);
  const hosts = scene.hosts.map((host) => withSeats(leased.limit(host), lessons.seats.get(host.name)));
  const answer = await askSolver(fleet, { uid, hosts, movers, pairs, signal });
  if (isOutdated(errand)) return undefined;
  if (answer.kind === "unsolved") {
    if (movers.some((mover, index) => mover !== all[index])) {
      lessons.usesDedicated = true;
      return undefined;
    }
    if (!answer.mover) return answer.reason;
    const choices = choicesOf(errand, answer.mover.member, pool.scene());
    const isUnplugged = answer.mover.candidates.length === 0 && !choices.startsWith("0/") && !lessons.reason;
    const unplugged = isUnplugged ? "; those are Dedicated, and have no Link or Endpoint on a port that it uses" : "";
    return `${answer.reason}: ${choices}${unplugged}`;
  }

  // The solver lets a Dedicated target use any of its cables. Now that it is chosen, the NF's ports decide.
  const dedicated = new Set(hosts.flatMap(({ name, mode }) => (mode === "Dedicated" ? name : [])));
  if (!answer.paths.some(({ targets }) => targets.some((target) => dedicated.has(target)))) return answer;
  const now = new Set(pool.scene().hosts.map(({ name }) => name));
  if (!answer.targets.every((target) => now.has(target))) return undefined;
  const routed = await route(answer.targets);
  if (routed.kind === "solved") {
    const isSame = routed.paths.every(({ cables }, index) => `${cables}` === `${answer.paths[index]?.cables}`);
    return { ...routed, targets: answer.targets, optimal: answer.optimal && isSame };
  }
  const suspects = newcomers.flatMap((member, index) =>
    dedicated.has(at(answer.targets, index)) ? [{ member, target: answer.targets[index] }] : [],
  );
  const ends = [routed.pair?.from.member?.uid, routed.pair?.to.member?.uid];
  const culprit = suspects.findLast(({ member }) => ends.includes(member.uid)) ?? suspects.at(-1);
  if (!culprit) return routed.reason;
  lessons.bans.add(`${culprit.member.uid} ${culprit.target}`);
  lessons.reason ??= `with function ${culprit.member.function} on ${culprit.target}, ${routed.reason}`;
  return undefined;
}

function without(mover: Mover, bans: ReadonlySet<string>): Mover {
  return { ...mover, candidates: mover.candidates.filter(({ host }) => !bans.has(`${mover.member.uid} ${host.name}`)) };
}

/** The same mover if it has no choice between Shared and Dedicated. */
function sharedOnly(mover: Mover): Mover {
  const candidates = mover.candidates.filter(({ host }) => host.mode !== "Dedicated");
  return candidates.length === 0 || candidates.length === mover.candidates.length ? mover : { ...mover, candidates };
}

function withSeats(host: Host, seats: number | undefined): Host {
  if (seats === undefined) return host;
  return { ...host, free: new Map(host.free).set("slots", Math.min(seats, host.free.get("slots") ?? seats)) };
}

function placedAt(pairs: readonly Pair[], members: readonly Member[], targets: readonly string[]): Pair[] {
  const chosen = new Map(members.map(({ uid }, index) => [uid, targets[index]]));
  const fix = (end: Pair["from"]): Pair["from"] => ({
    ...end,
    target: chosen.get(end.member?.uid ?? "") ?? end.target,
  });
  return pairs.map((pair) => ({ ...pair, from: fix(pair.from), to: fix(pair.to) }));
}
