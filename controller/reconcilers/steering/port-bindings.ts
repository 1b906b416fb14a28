import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import type { AttachmentPoint } from "../../../resources/flow-rule.ts";
import {
  formatBuckets,
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  servingNameOf,
  specInForce,
} from "../../../resources/network-function.ts";
import {
  formatSwitchPort,
  parseNamedPort,
  parseSwitchPort,
  portNumber,
  type SwitchPort,
} from "../../../resources/port.ts";
import { byName } from "../../../resources/resource.ts";
import { isOwner, steeredTo } from "../../state/buckets.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { functionAt, functionNamed, type NamedFunction } from "../../state/functions.ts";
import { linksAt } from "../../state/indexes.ts";
import { liveMode, modeOf } from "../../state/topology.ts";
import { isServing, isStarting } from "./serving.ts";

/** One of the things that a port's name stands for: an Endpoint, or a replica that has been placed. */
export interface PortBinding {
  /** Where the fabric meets the port. Undefined on a Dedicated target's port that has no Shared neighbour. */
  readonly point: AttachmentPoint | undefined;
  /** On a Dedicated target: its physical port, and the far end of the link on that port. */
  readonly bare?: { readonly port: string; readonly peer: string | undefined };
  readonly isActive: boolean;
  /** Active, not being retired, and with its own rules in place. */
  readonly isServing: boolean;
  /** A replica does not count as being retired while flows still rely on its state. */
  readonly isRetiring: boolean;
  /** The buckets that it owns, if any, as a mask in hex. */
  readonly buckets?: string | undefined;
}

export interface ResolvedPort {
  readonly bindings: readonly PortBinding[];
  /** Where the fabric would meet each standby that runs. */
  readonly standbys: readonly AttachmentPoint[];
  /** Whether a replica is on its way to serving. */
  readonly isStarting: boolean;
  /** Why no binding is active, if none is. */
  readonly problem?: string | undefined;
}

/** What a FlowRule's `ingressPort` or output stands for just now. */
export const resolvePort = derive((fleet, namespace: string, text: string): ResolvedPort => {
  const { name, port } = parseNamedPort(text);
  if (port === undefined) return resolveEndpoint(fleet, namespace, name);
  const named = functionNamed(fleet, name, namespace);
  if (!named) return missing(`there is no NF called ${name}`);
  const hasPort = ({ ports }: Pick<NamedFunction, "ports">): boolean => portNumber(ports, port) !== undefined;
  if (!hasPort(named) && !named.replicas.some((nf) => hasPort(specInForce(nf))))
    return missing(`${name} has no port ${port}`);

  const replicas = named.replicas.toSorted(byName);
  const bindings = replicas.flatMap(
    (nf) => bindingOf(fleet, nf, port, nf.metadata.name === name && !nf.status.predecessor) ?? [],
  );
  const problem = bindings.some(({ isActive }) => isActive)
    ? undefined
    : whyNotRunning(name, replicas[0], named.standbys);
  const standbys = named.standbys.filter(isRunning).flatMap((nf) => bindingOf(fleet, nf, port, true)?.point ?? []);
  return { bindings, standbys, isStarting: replicas.some(isStarting), problem };
});

const missing = (problem: string): ResolvedPort => ({ bindings: [], standbys: [], isStarting: false, problem });

function resolveEndpoint(fleet: Fleet, namespace: string, name: string): ResolvedPort {
  const endpoint = fleet.get("Endpoint", name, namespace);
  if (!endpoint) return missing(`there is no Endpoint called ${name}`);
  const { target, port } = parseSwitchPort(endpoint.spec.port);
  const mode = modeOf(fleet, target);
  if (!mode) return missing(`Endpoint ${name} is on ${target}, which no agent has registered`);
  const isActive = liveMode(fleet, target) !== undefined;
  const place =
    mode === "Shared"
      ? { point: { target, slot: FABRIC_SLOT, port, name, uid: endpoint.metadata.uid } }
      : { point: undefined, bare: { port: endpoint.spec.port, peer: endpoint.spec.port } };
  return {
    bindings: [{ ...place, isActive, isServing: isActive, isRetiring: false }],
    standbys: [],
    isStarting: false,
    problem: isActive ? undefined : `Endpoint ${name} is on ${target}, whose switch is lost`,
  };
}

/** An NF `isAlone` if the port's name stands for it only. Owners of buckets mean nothing then. */
function bindingOf(fleet: Fleet, nf: NetworkFunction, portName: string, isAlone: boolean): PortBinding | undefined {
  const [name, uid] = [servingNameOf(nf), instanceIdOf(nf)];
  const port = portNumber(specInForce(nf).ports, portName);
  if (!nf.status.placement || port === undefined) return undefined;
  const { target, slot } = nf.status.placement;
  const isNeeded = !isAlone && isOwner(nf);
  const isRetiring = nf.metadata.deletionTimestamp !== undefined && !isNeeded;
  const steered = isNeeded ? steeredTo(fleet, nf) : 0n;
  const buckets = steered === 0n ? undefined : formatBuckets(steered);
  const state = { isActive: isRunning(nf), isServing: !isRetiring && isServing(nf), isRetiring, buckets };
  if (modeOf(fleet, target) === "Shared") return { point: { target, slot, port, name, uid }, ...state };

  const peer = peerOf(fleet, { target, port });
  const point = peer && modeOf(fleet, peer.target) === "Shared" ? { ...peer, slot: FABRIC_SLOT, name, uid } : undefined;
  return { point, bare: { port: formatSwitchPort({ target, port }), peer: peer && formatSwitchPort(peer) }, ...state };
}

/** The far end of the Link on a port. */
export function peerOf(fleet: Fleet, port: SwitchPort): SwitchPort | undefined {
  const text = formatSwitchPort(port);
  const [link] = fleet.lookup(linksAt, text);
  return link && parseSwitchPort(link.spec.a === text ? link.spec.b : link.spec.a);
}

function whyNotRunning(name: string, first: NetworkFunction | undefined, standbys: readonly NetworkFunction[]): string {
  if (standbys[0]?.metadata.name === name) return `${name} is a standby, which gets no traffic; name its Deployment`;
  if (!first) return `${name} has no replicas`;
  const cause = ["Scheduled", "Ready"].map((type) => conditionOf(first, type)).find((each) => each?.status === "False");
  return `${first.metadata.name} is ${first.status.phase}${cause?.message ? `: ${cause.message}` : ""}`;
}

/** Whether the NF or Endpoint of a stored attachment point still has that slot or port. */
export function isOccupied(
  fleet: Fleet,
  namespace: string | undefined,
  point: AttachmentPoint,
  as: "source" | "destination",
): boolean {
  if (modeOf(fleet, point.target) !== "Shared") return false;
  const endpoint = fleet.get("Endpoint", point.name, namespace);
  if (endpoint?.metadata.uid === point.uid) return endpoint.spec.port === formatSwitchPort(point);
  const nf = functionAt(fleet, namespace, point);
  if (!nf?.status.placement || (as === "destination" && !isRunning(nf))) return false;
  const { target, slot } = nf.status.placement;
  return point.slot === FABRIC_SLOT
    ? peerOf(fleet, point)?.target === target
    : point.target === target && point.slot === slot;
}
