import { FleetError } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { type FleetClient, list } from "../../client/rpc.ts";
import type { Legend } from "../../controller/server/api/survey.ts";
import { toHex } from "../../p4/bytes.ts";
import { ETHERNET_HEADER_BYTES } from "../../p4/fabric/constants.ts";
import { detourTargetsOf } from "../../resources/link.ts";
import { describeFault, faultAt } from "../../resources/p4-target.ts";
import { formatSwitchPort, parseSwitchPort } from "../../resources/port.ts";
import { type Budget, type Flight, Narrator } from "./narrator.ts";
import { type LiveRegisters, readLive } from "./registers.ts";
import { type Occupant, standInFor } from "./stand-in.ts";
import { flatten, isOutcome, type Outcome, type Step, type Trace, verdictOn } from "./steps.ts";

export interface TraceRequest {
  readonly namespace: string;
  /** An Endpoint, by its name or as TARGET:NUMBER. */
  readonly from: string;
  readonly frame: Uint8Array;
}

/** A target that the packet has reached. One that cannot be run ends every packet in the same way. */
interface Site {
  readonly legend: Legend;
  readonly runner: Narrator | Outcome;
}

interface Arrival extends Flight {
  readonly target: string;
  /** The port that the target's FlowRules know it to be from. */
  readonly source: string;
  /** Set if it came by a detour, and only counts as having come in by `port`. */
  readonly isDetoured?: boolean;
}

/** Through ingress or egress, by a packet and all of its copies. */
const MAX_PASSES = 8192;

/** Follows a frame through stand-ins for the targets that it reaches. It sends nothing, and only reads registers. */
export async function trace(client: FleetClient, { namespace, from, frame }: TraceRequest): Promise<Trace> {
  const { endpoint, port } = await findEntrance(client, namespace, from);
  const steps: Step[] = [{ kind: "enter", endpoint, port }];
  const budget: Budget = { passes: MAX_PASSES };
  const sites = new Map<string, Site>();
  const arrivals: Arrival[] = [{ ...parseSwitchPort(port), source: endpoint, frame, steps, depth: 0 }];
  for (const arrival of arrivals) {
    const { target } = arrival;
    const site = sites.get(target) ?? (await openSite(client, namespace, target, budget));
    sites.set(target, site);
    const fault = site.legend.mode && faultAt(site.legend.portFaults, arrival.isDetoured ? undefined : arrival.port);
    if (fault) {
      arrival.steps.push({ kind: "dropped", at: target, reason: describeFault(target, fault) });
    } else if (site.runner instanceof Narrator) {
      for (const flight of site.runner.run(arrival, arrival.source)) arrivals.push(...carry(target, site, flight));
    } else {
      arrival.steps.push(site.runner);
    }
  }
  const outcomes = flatten(steps).filter(isOutcome);
  return { verdict: verdictOn(outcomes), outcomes, steps, notes: notesOn(sites) };
}

async function findEntrance(
  client: FleetClient,
  namespace: string,
  from: string,
): Promise<{ endpoint: string; port: string }> {
  const endpoints = await list(client, { kind: "Endpoint", namespace });
  const found = endpoints.find(({ metadata, spec }) => metadata.name === from || spec.port === from);
  if (found) return { endpoint: found.metadata.name, port: found.spec.port };
  const names = endpoints.map(({ metadata }) => metadata.name);
  throw new FleetError(
    "not_found",
    `--from: a packet enters at an Endpoint, and namespace ${namespace} has no Endpoint ${from}; ${suggest(from, names)}`,
  );
}

async function openSite(client: FleetClient, namespace: string, target: string, budget: Budget): Promise<Site> {
  const survey = await client.survey({ target, namespace });
  const legend: Legend = JSON.parse(survey.json);
  const ending = (kind: "dropped" | "untraced", reason: string): Site => ({
    legend,
    runner: { kind, at: target, reason },
  });
  if (!legend.mode) return ending("dropped", "its switch is lost, or no agent has registered it");
  try {
    const standIn = standInFor(target, legend, survey, legend.nowMs ?? Date.now());
    if (standIn)
      return { legend, runner: new Narrator(standIn, budget, await readLive(client, namespace, standIn.occupants)) };
    return ending("dropped", `it is Dedicated, and runs no NF of namespace ${namespace}`);
  } catch (error) {
    if (error instanceof StatusError)
      return ending("untraced", `the embedded engine refuses an entry (${error.message})`);
    if (!(error instanceof FleetError) || legend.mode === "Shared") throw error;
    const name = legend.functions[0]?.metadata.name;
    return ending("untraced", `the program of ${name} is opaque: only BMv2's JSON for v1model can be traced`);
  }
}

/** Takes a frame that leaves a target to what is plugged in there. */
function carry(target: string, { legend }: Site, flight: Flight): Arrival[] {
  const { frame, steps } = flight;
  const port = formatSwitchPort({ target, port: flight.port });
  const endpoint = legend.endpoints.find(({ spec }) => spec.port === port)?.metadata.name;
  const link = legend.links.find(({ spec }) => spec.a === port || spec.b === port);
  const ending = (outcome: Outcome): [] => {
    steps.push(outcome);
    return [];
  };
  const isDetoured = link?.status.detour?.phase === "InUse";
  const fault = faultAt(legend.portFaults, isDetoured ? undefined : flight.port);
  if (fault) return ending({ kind: "dropped", at: target, reason: describeFault(target, fault) });
  if (endpoint) return ending({ kind: "delivered", endpoint, port, frame: toHex(frame) });
  if (!link)
    return ending({ kind: "dropped", at: target, reason: `it leaves by ${port}, which has no Endpoint or Link` });

  const { a, b, mtu = Number.POSITIVE_INFINITY } = link.spec;
  const [at, to, last] = [link.metadata.name, a === port ? b : a, steps.at(-1)];
  const via = a === port ? detourTargetsOf(link) : detourTargetsOf(link).reverse();
  const isProtected = isDetoured || link.status.detour?.phase === "Ready";
  steps.push({ kind: "cable", name: at, from: port, to, ...(isProtected && { detour: { via, inUse: isDetoured } }) });
  if (link.status.phase === "Down" && !isDetoured) return ending({ kind: "dropped", at, reason: "the Link is Down" });
  const needed = frame.length - ETHERNET_HEADER_BYTES;
  if (needed > mtu)
    return ending({ kind: "dropped", at, reason: `it needs an MTU of ${needed}, and the Link has ${mtu}` });
  return [
    {
      ...flight,
      ...parseSwitchPort(to),
      isDetoured,
      source: last?.kind === "leave" ? `${last.name}:${last.port}` : to,
    },
  ];
}

function notesOnState({ name, p4info, initialValues }: Occupant, live: LiveRegisters | undefined): string[] {
  const notes: string[] = [];
  if (live && "error" in live) {
    const start = initialValues.length > 0 ? "empty, but for its config's values" : "empty";
    notes.push(`The registers of ${name} start ${start}, because they could not be read: ${live.error}.`);
  } else if (live) {
    notes.push(`${name} keeps state: this started from its live registers and clock, and changed only a copy.`);
  }
  if (p4info.meters.length + p4info.directMeters.length > 0)
    notes.push(`The meters of ${name} start full, so earlier traffic may change what it does on its switch.`);
  return notes;
}

function notesOn(sites: ReadonlyMap<string, Site>): string[] {
  const narrators = [...sites.values()].flatMap(({ runner }) => (runner instanceof Narrator ? [runner] : []));
  return [
    "This ran on the embedded engine. No packet was sent.",
    ...narrators.flatMap(({ visited, live }) => [...visited].flatMap((each) => notesOnState(each, live.get(each)))),
    ...narrators
      .flatMap(({ gamblers }) => [...gamblers])
      .map(({ name }) => `${name} drew a random number, so another packet may fare otherwise.`),
    ...[...sites.values()]
      .flatMap(({ legend }) => legend.unread ?? [])
      .map((name) => `What the controller of ${name} has written could not be read, so this ran without it.`),
    ...[...sites]
      .filter(([, { legend }]) => legend.mode && !legend.isConfirmed)
      .map(([target]) => `${target} has not confirmed its latest Assignment, so its switch may still act otherwise.`),
  ];
}
