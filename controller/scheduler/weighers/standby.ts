// A standby is placed by itself, also in a graph. These keep it where the rules of its function can reach it,
// and away from the failures that it is there for.
import { outputOf } from "../../../resources/flow-rule.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { formatSwitchPort, parseNamedPort, parseSwitchPort } from "../../../resources/port.ts";
import { domainOf } from "../../../resources/spread.ts";
import { findPath } from "../../routing/router.ts";
import type { Fleet } from "../../state/fleet.ts";
import { functionNamed, namesFor } from "../../state/functions.ts";
import { linksAt, rulesFrom, rulesInto } from "../../state/indexes.ts";
import { lineageOf } from "../../state/owners.ts";
import { countedFor, setOf, spreadsOver } from "../../state/spreads.ts";
import { isStandby } from "../../state/standbys.ts";
import type { Score, TargetInfo, Weigher } from "../framework.ts";

/** Prefers the targets from which the fewest of a standby's peers are cut off. */
export const peersReached: Weigher = (nf, _candidates, { fleet }) => {
  const hopsFrom = distances(fleet, nf.resource);
  return hopsFrom && ((target) => -hopsFrom(target).filter((hops) => hops === Infinity).length);
};

/**
 * Under a `spreadBy`, prefers the domains with the fewest replicas and standbys of its Deployment or graph. There a standby
 * outlives the loss of a whole domain, and its promotion leaves the spread even.
 */
export const emptiestDomain: Weigher = ({ resource }, _candidates, { fleet, targets }) => {
  const [, set] = isStandby(resource) ? lineageOf(fleet, resource) : [];
  const spreads = set?.kind === "NetworkFunctionReplicaSet" ? spreadsOver(fleet, set) : [];
  if (spreads.length === 0) return undefined;
  const scores = spreads.map((spread): Score => {
    const sets = countedFor(spread, setOf(resource));
    const domains = targets.flatMap((target) =>
      target.residents.filter((each) => sets.includes(setOf(each.resource))).map(() => domainOf(spread.by, target)),
    );
    // A target that lacks the label comes last, since no replica could be placed there.
    return (target) => {
      const domain = domainOf(spread.by, target);
      return domain === undefined ? -domains.length - 1 : -domains.filter((each) => each === domain).length;
    };
  });
  return (target) => scores.reduce((sum, score) => sum + score(target), 0);
};

/** Prefers the targets that are the fewest hops from the peers that they reach. */
export const nearPeers: Weigher = (nf, _candidates, { fleet }) => {
  const hopsFrom = distances(fleet, nf.resource);
  return hopsFrom && ((target) => -hopsFrom(target).reduce((sum, hops) => sum + (hops === Infinity ? 0 : hops), 0));
};

/** For a target, how many hops each peer is away. A Dedicated one is reached through the Links on the NF's own ports. */
function distances(fleet: Fleet, nf: NetworkFunction): ((target: TargetInfo) => number[]) | undefined {
  if (!isStandby(nf)) return undefined;
  const peers = peersOf(fleet, nf);
  const neighboursOf = (target: string): string[] =>
    Object.values(nf.spec.ports)
      .flatMap((port) => fleet.lookup(linksAt, formatSwitchPort({ target, port })))
      .flatMap(({ spec }) => [spec.a, spec.b].map((end) => parseSwitchPort(end).target))
      .filter((end) => end !== target);
  return ({ name, mode }) => {
    const entrances = mode === "Dedicated" ? neighboursOf(name) : [name];
    const hopsBetween = (from: string, to: string): number =>
      findPath(fleet, from, to, { laid: [] })?.length ?? Infinity;
    return peers.map((peer) => Math.min(...entrances.map((entrance) => hopsBetween(peer, entrance))));
  };
}

/** The targets at the far ends of the rules that name a standby's Deployment. */
function peersOf(fleet: Fleet, standby: NetworkFunction): string[] {
  const { namespace } = standby.metadata;
  const ports = namesFor(fleet, standby).flatMap((name) => [
    ...fleet.lookup(rulesInto, name).map(({ spec }) => spec.ingressPort),
    ...fleet.lookup(rulesFrom, name).flatMap(({ spec }) => outputOf(spec.actions) ?? []),
  ]);
  const targets = [...new Set(ports.map((port) => parseNamedPort(port).name))].flatMap((name) => {
    const endpoint = fleet.get("Endpoint", name, namespace);
    if (endpoint) return parseSwitchPort(endpoint.spec.port).target;
    const { replicas = [], standbys = [] } = functionNamed(fleet, name, namespace) ?? {};
    return [...replicas, ...standbys].flatMap(({ status }) => status.placement?.target ?? []);
  });
  return [...new Set(targets)];
}
