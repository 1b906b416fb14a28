import { formatSwitchPort } from "../resources/port.ts";
import { claimOf } from "../scheduler/claim.ts";
import type { Claim, Host, Scene } from "../scheduler/framework.ts";
import { hostWith, loadOf } from "../scheduler/host.ts";
import { best, criteriaFor, ranked } from "../scheduler/rank.ts";
import { checkFor, passing, summarize } from "../scheduler/screen.ts";
import { cables } from "../state/topology.ts";
import type { Mover } from "./ask-solver.ts";
import type { Errand } from "./errand.ts";
import type { Member, Pair } from "./layout.ts";

/** What a member asks for. The errand must not be outdated. */
export function claimFor({ fleet, namespace }: Errand, { name }: Member): Claim {
  const nf = fleet.get("NetworkFunction", name, namespace);
  if (!nf) throw new Error(`${name} is in its graph's layout and not in the fleet`);
  return claimOf(fleet, nf);
}

/** A member with the targets that pass its filters, scored. A Dedicated one must have its ports plugged in too. */
export function moverFor(errand: Errand, member: Member, scene: Scene, pairs: readonly Pair[]): Mover {
  const claim = claimFor(errand, member);
  let fitting = errand.watch(() => passing(scene.hosts, checkFor(claim, scene)));
  if (fitting.some(({ mode }) => mode === "Dedicated")) {
    const sockets = [...cables(errand.fleet).flatMap(({ a, b }) => [a, b]), ...errand.layout.endpoints.values()];
    const plugged = new Set(sockets.map(formatSwitchPort));
    const ends = pairs.flatMap(({ from, to }) => [from, to]).filter((end) => end.member?.uid === member.uid);
    fitting = fitting.filter(
      ({ name, mode }) => mode !== "Dedicated" || ends.every(({ port }) => plugged.has(`${name}:${port}`)),
    );
  }
  const order = fitting.length > 0 ? ranked(fitting, criteriaFor(claim, fitting, scene)) : [];
  const candidates = order.map(({ host, rank }) => ({ host, score: -rank }));
  return { member, needs: claim.needs, candidates, group: member.function };
}

/** Why a member has so few targets to choose from. */
export function choicesOf(errand: Errand, member: Member, scene: Scene): string {
  return summarize(scene.hosts, checkFor(claimFor(errand, member), scene));
}

const withClaim = (scene: Scene, host: Host, claim: Claim): Scene => ({
  ...scene,
  hosts: scene.hosts.map((each) => (each === host ? hostWith(host, [...host.residents, claim]) : each)),
});

/** Puts members on their targets one by one, without writing, and returns the first that a filter then refuses. */
export function firstMisfit(
  errand: Errand,
  members: readonly Member[],
  targets: readonly string[],
): { at: number; reason: string } | undefined {
  let scene = errand.pool.scene();
  for (const [at, member] of members.entries()) {
    const claim = claimFor(errand, member);
    const host = scene.hosts.find(({ name }) => name === targets[at]);
    const refusal = host ? errand.watch(() => checkFor(claim, scene)(host)) : "is gone";
    if (!host || refusal !== undefined) return { at, reason: `${targets[at]} ${refusal}` };
    scene = withClaim(scene, host, claim);
  }
  return undefined;
}

/** The baselines: each member in turn takes the target whose slots are fullest, or emptiest. Or why one cannot. */
export function placeBlindly(errand: Errand, members: readonly Member[]): string[] | string {
  const sign = errand.layout.spec.placement === "Consolidate" ? 1 : -1;
  let scene = errand.watch(() => errand.pool.scene());
  const targets: string[] = [];
  for (const member of members) {
    const claim = claimFor(errand, member);
    const fitting = errand.watch(() => passing(scene.hosts, checkFor(claim, scene)));
    const host = best(fitting, [
      { name: "shared", score: ({ mode }) => Number(mode === "Shared") },
      { name: "slots", score: (each) => sign * loadOf([each], "slots") },
    ]);
    if (!host) return `function ${member.function} has no target: ${choicesOf(errand, member, scene)}`;
    targets.push(host.name);
    scene = withClaim(scene, host, claim);
  }
  return targets;
}
