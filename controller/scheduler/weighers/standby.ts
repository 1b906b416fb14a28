// A standby is placed by itself, also in a graph. These keep it where the rules of its function can reach it.
import { outputOf } from "../../../resources/flow-rule.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { parseNamedPort, parseSwitchPort } from "../../../resources/port.ts";
import { findPath } from "../../routing/router.ts";
import type { Fleet } from "../../state/fleet.ts";
import { functionNamed, namesFor } from "../../state/functions.ts";
import { rulesFrom, rulesInto } from "../../state/indexes.ts";
import { isStandby } from "../../state/standbys.ts";
import type { NfInfo, Snapshot, Weigher } from "../framework.ts";

/** Prefers the targets from which the fewest of a standby's peers are cut off. */
export const peersReached: Weigher = (nf, _candidates, snapshot) => {
  const hopsFrom = distances(nf, snapshot);
  return hopsFrom && (({ name }) => -hopsFrom(name).filter((hops) => hops === undefined).length);
};

/** Prefers the targets that are the fewest hops from a standby's peers. */
export const nearPeers: Weigher = (nf, _candidates, snapshot) => {
  const hopsFrom = distances(nf, snapshot);
  return hopsFrom && (({ name }) => -hopsFrom(name).reduce<number>((sum, hops = 0) => sum + hops, 0));
};

/** For a target, how many hops each peer is away, or undefined if no Links lead there. */
function distances(
  { resource }: NfInfo,
  { fleet }: Snapshot,
): ((target: string) => (number | undefined)[]) | undefined {
  if (!isStandby(resource)) return undefined;
  const peers = peersOf(fleet, resource);
  return (target) => peers.map((peer) => findPath(fleet, peer, target, { laid: [] })?.length);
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
