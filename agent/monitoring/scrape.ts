import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { createTrafficMetrics, type Named } from "../../metrics/traffic.ts";
import { Health_State, type Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { createCounterReader, type Reading } from "./read-counters.ts";
import type { Watched } from "./watched.ts";

/** Well within Prometheus's default timeout of 10 s. */
const PATIENCE_MS = 3000;
const OF_NF = ["namespace", "nf"];

let processMetrics: Registry | undefined;

/** Each scrape fills a registry of its own, so the series of what has left the switch end with it. */
export function createScraper(
  watched: Watched,
): (withCounters: boolean) => Promise<{ body: string; contentType: string }> {
  // The collectors cannot be stopped, so all the agents in one process share them.
  if (!processMetrics) {
    processMetrics = new Registry();
    // The default, a sample every 10 ms, would keep an idle agent busy.
    collectDefaultMetrics({ register: processMetrics, eventLoopMonitoringPrecision: 100 });
  }
  const own = processMetrics;
  const read = createCounterReader(watched);
  return async (withCounters) => {
    const registry = new Registry();
    registry.setDefaultLabels({ target: watched.settings.name });
    const named: Named = (name, help, labelNames) => ({
      name: `p4fleet_agent_${name}`,
      help,
      labelNames,
      registers: [registry],
    });
    if (withCounters) describeCounters(await read(AbortSignal.timeout(PATIENCE_MS)), named);
    describeState(watched, named);
    return { body: `${await registry.metrics()}\n${await own.metrics()}`, contentType: registry.contentType };
  };
}

function labelsOf({ name }: Resident): Record<string, string> {
  const [namespace = "", nf = ""] = name.split("/");
  return { namespace, nf };
}

function describeState({ status, folder, prober }: Watched, named: Named): void {
  const { health, generation, residents } = status.current();
  const { assignment } = folder.state;
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge(named(name, help, labelNames));
  gauge("ready", "Whether the agent has its switch programmed.").set(Number(health.state === Health_State.READY));
  gauge("assigned_generation", "The generation of the stored Assignment.").set(Number(assignment?.generation ?? 0));
  gauge("held_generation", "The generation that the switch holds, or 0.").set(Number(generation));
  const serving = gauge("nf_ready", "Whether an NF is on the switch with all its entries.", OF_NF);
  for (const resident of assignment?.residents ?? []) {
    const isReady = residents.some(({ uid, loaded, error }) => uid === resident.uid && loaded && !error);
    serving.set(labelsOf(resident), Number(isReady));
  }
  const up = gauge("port_up", "Whether the neighbour on a port echoes probes.", ["port"]);
  const loss = gauge("port_loss_ratio", "The share of a port's recent probes that were lost.", ["port"]);
  for (const port of prober.ports()) {
    up.set({ port: port.number }, Number(port.up));
    loss.set({ port: port.number }, port.loss ?? 0);
  }
}

function describeCounters({ residents, tallies, functions, isWhole }: Reading, named: Named): void {
  new Gauge(named("counters_read", "Whether all of the switch's counters were read in time.", [])).set(Number(isWhole));
  const traffic = createTrafficMetrics(named, { rule: ["uid"], target: [], nf: OF_NF });
  for (const tally of tallies?.rules ?? []) traffic.addRule({ uid: tally.uid ?? "" }, tally);
  for (const { uid, packets = {} } of tallies?.losses ?? []) {
    const resident = residents.find((each) => each.uid === uid);
    if (resident) traffic.addNfLosses(labelsOf(resident), packets);
    else if (!uid) traffic.addTargetLosses({}, packets);
  }
  for (const [resident, state] of functions) traffic.addNfCounters(labelsOf(resident), state);
}
