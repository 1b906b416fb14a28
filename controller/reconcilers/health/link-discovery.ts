import { BUSY_CPU } from "../../../metrics/busy.ts";
import type { PortState } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { isTrue, withStatus } from "../../../resources/conditions.ts";
import { failedAgain, trustedFrom } from "../../../resources/failures.ts";
import {
  DEFAULT_BANDWIDTH,
  type Detour,
  detourTargetsOf,
  type Link,
  type LinkStatus,
} from "../../../resources/link.ts";
import { formatSwitchPort, parseSwitchPort } from "../../../resources/port.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { endpointsAt, linksAt } from "../../state/indexes.ts";
import { whyPortIsDown } from "../../state/topology.ts";

const LOSS_STEP = 0.05;
/** On a busy host, BMv2 may take this long over the 1,024 packets with which a flood fills its queue at once. */
const BACKLOG_MS = 5000;

/** What the agents that are reporting hear on their ports. It turns that into Links and their status. */
export class LinkDiscovery {
  readonly #portsOf = new Map<string, readonly PortState[]>();
  readonly #speakers = new Map<string, string>();
  /** Since when each Link, by its uid, has been given the benefit of the doubt. */
  readonly #doubtedAtMs = new Map<string, number>();

  /** Takes a target's latest ports. A silent agent has none. `mute` are neighbours whose agents have just failed to answer. */
  accept(fleet: Fleet, target: string, ports: readonly PortState[] | undefined, mute: readonly string[] = []): void {
    const hadPorts = this.#portsOf.get(target) ?? [];
    for (const { token } of hadPorts) this.#speakers.delete(token);
    this.#portsOf.set(target, ports ?? []);
    for (const { number, token } of ports ?? []) {
      if (!this.#speakers.has(token)) this.#speakers.set(token, formatSwitchPort({ target, port: number }));
    }
    for (const { number } of ports ?? []) this.#discover(fleet, formatSwitchPort({ target, port: number }));
    for (const link of fleet.lookup(linksAt, target))
      this.#assess(fleet, this.#assessDetour(fleet, link), ports === undefined, mute);
  }

  #stateOf(end: string): PortState | undefined {
    const { target, port } = parseSwitchPort(end);
    return this.#portsOf.get(target)?.find(({ number }) => number === port);
  }

  /** The port that this one hears, if that one hears it too. A host that replays probes cannot fake both. */
  #peerOf(end: string): string | undefined {
    const state = this.#stateOf(end);
    const peer = state?.up ? this.#speakers.get(state.heard) : undefined;
    return peer && this.#stateOf(peer)?.heard === state?.token ? peer : undefined;
  }

  #discover(fleet: Fleet, end: string): void {
    const peer = this.#peerOf(end);
    if (!peer || parseSwitchPort(peer).target === parseSwitchPort(end).target) return;
    const [a = end, b = peer] = [end, peer].sort();
    const owners = [a, b].flatMap((port) => [...fleet.lookup(endpointsAt, port), ...fleet.lookup(linksAt, port)]);
    const isOutdated = (owner: (typeof owners)[number]): boolean =>
      owner.kind === "Link" && owner.status.discovered === true && (owner.spec.a !== a || owner.spec.b !== b);
    const name = `${a}-${b}`.replaceAll(":", ".");
    if (!owners.every(isOutdated) || fleet.get("Link", name)) return;
    for (const owner of owners) fleet.delete(owner);
    const status = { phase: "Up", discovered: true } as const;
    fleet.create<Link>({ kind: "Link", metadata: { name }, spec: { a, b, bandwidth: DEFAULT_BANDWIDTH }, status });
  }

  /** Either end's agent can take the detour for both, so it works if either says so. */
  #assessDetour(fleet: Fleet, link: Link): Link {
    const [{ detour }, ends] = [link.status, [link.spec.a, link.spec.b]];
    if (!detour) return link;
    const states = ends.flatMap((end) => this.#stateOf(end) ?? []).filter((state) => state.detour === detour.id);
    // What a restarted controller has stored stands until it has heard of both ends.
    if (states.length === 0 && !ends.every((end) => this.#portsOf.has(parseSwitchPort(end).target))) return link;
    const phase: Detour["phase"] = states.some(({ detoured }) => detoured) ? "InUse" : states[0] ? "Ready" : "Pending";
    if (phase === detour.phase) return link;
    const overload = detour.overloads ? `, where bookings now exceed ${detour.overloads.join(", ")}` : "";
    const message = `its packets go by ${detourTargetsOf(link).join(">")}${overload}`;
    if (phase === "InUse") recordEvent(fleet, link, "Warning", "Detoured", message);
    return fleet.put(withStatus(link, { detour: { ...detour, phase } }));
  }

  /**
   * A cut silences both ends. If only one has lost its echoes, and the other is on a busy host, that switch may just be
   * behind: its own agent counts no time while it is. So it gets a while to catch up.
   */
  #mayBeBacklog(fleet: Fleet, { metadata: { uid }, spec, status }: Link, mute: readonly string[]): boolean {
    const endsThatSay = (up: boolean): string[] => [spec.a, spec.b].filter((end) => this.#stateOf(end)?.up === up);
    const [content] = endsThatSay(false).length === 1 && status.phase === "Up" ? endsThatSay(true) : [];
    const name = content && parseSwitchPort(content).target;
    const target = name && !mute.includes(name) ? fleet.get("P4Target", name) : undefined;
    const isBusy = target !== undefined && isTrue(target, "Ready") && (target.status.usage?.cpu ?? 0) > BUSY_CPU;
    const sinceMs = this.#doubtedAtMs.get(uid) ?? fleet.now;
    const isExcused = isBusy && fleet.now < sinceMs + BACKLOG_MS;
    if (isExcused) this.#doubtedAtMs.set(uid, sinceMs);
    else this.#doubtedAtMs.delete(uid);
    return isExcused;
  }

  #assess(fleet: Fleet, link: Link, hasLostWitness: boolean, mute: readonly string[]): void {
    const { a, b } = link.spec;
    const states = [a, b].flatMap((end) => this.#stateOf(end) ?? []);
    const fault = whyPortIsDown(fleet, parseSwitchPort(a)) ?? whyPortIsDown(fleet, parseSwitchPort(b));
    if (states.length === 0 && !fault) {
      // What a restarted controller has stored stands until an agent says otherwise.
      if (link.status.portDown || (hasLostWitness && link.status.phase === "Up"))
        fleet.put(withStatus(link, { phase: "Unknown", portDown: undefined }));
      return;
    }
    const isMiswired = (this.#peerOf(a) ?? b) !== b || (this.#peerOf(b) ?? a) !== a;
    const isEchoed = this.#mayBeBacklog(fleet, link, mute) || states.every(({ up }) => up);
    const isUp = !fault && !isMiswired && isEchoed && fleet.now >= trustedFrom(link.status.failures);
    const change: Partial<LinkStatus> = {
      phase: isUp ? "Up" : "Down",
      loss: states.length > 0 ? smoothed(link.status.loss, states) : link.status.loss,
      portDown: fault && true,
    };
    if (!isUp && link.status.phase !== "Down") {
      const cause = isMiswired ? "probes show that its ports are cabled elsewhere" : "probes do not come back";
      recordEvent(fleet, link, "Warning", "Down", fault?.message ?? cause);
      fleet.put(withStatus(link, { ...change, failures: failedAgain(link.status.failures, fleet.now) }));
      return;
    }
    if (isUp && link.status.phase === "Down") recordEvent(fleet, link, "Normal", "Up", "probes come back again");
    fleet.put(withStatus(link, change));
  }
}

function smoothed(stored: number | undefined, states: readonly PortState[]): number {
  const loss = Math.round(100 * Math.max(...states.map((state) => state.loss || 0))) / 100;
  return stored !== undefined && loss > 0 && Math.abs(stored - loss) < LOSS_STEP ? stored : loss;
}
