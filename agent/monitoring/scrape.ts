import { Counter, collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { counterSeries } from "../../p4/entries/counter-series.ts";
import type { Count } from "../../p4/entries/live-state.ts";
import { Health_State, type Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { createCounterReader, type Reading } from "./read-counters.ts";
import type { Watched } from "./watched.ts";

/** Well within Prometheus's default timeout of 10 s. */
const PATIENCE_MS = 3000;
const OF_NF = ["namespace", "nf"];

type Labels = Record<string, string>;
/** The configuration of a metric in one scrape's registry. */
type Named = (
  name: string,
  help: string,
  labelNames?: string[],
) => { name: string; help: string; labelNames: string[]; registers: Registry[] };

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
    const named: Named = (name, help, labelNames = []) => ({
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

function labelsOf({ name }: Resident): Labels {
  const [namespace = "", nf = ""] = name.split("/");
  return { namespace, nf };
}

function describeState({ status, folder, prober }: Watched, named: Named): void {
  const { health, generation, residents } = status.current();
  const { assignment } = folder.state;
  const gauge = (...config: Parameters<Named>): Gauge => new Gauge(named(...config));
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
  const traffic = (name: string, what: string, labelNames: string[]): ((labels: Labels, count: Count) => void) => {
    const packets = new Counter(named(`${name}_packets_total`, `Packets ${what}.`, labelNames));
    const bytes = new Counter(named(`${name}_bytes_total`, `Bytes ${what}.`, labelNames));
    return (labels, count) => {
      packets.inc(labels, count.packets);
      bytes.inc(labels, count.bytes);
    };
  };
  new Gauge(named("counters_read", "Whether all of the switch's counters were read in time.")).set(Number(isWhole));

  const forwarded = traffic("rule", "that a FlowRule sent on", ["uid"]);
  const dropped = traffic("rule_dropped", "that a FlowRule dropped", ["uid"]);
  for (const { uid = "", packets = 0, bytes = 0, droppedPackets = 0, droppedBytes = 0 } of tallies?.rules ?? []) {
    forwarded({ uid }, { packets: Number(packets), bytes: Number(bytes) });
    dropped({ uid }, { packets: Number(droppedPackets), bytes: Number(droppedBytes) });
  }

  const onEntry = new Counter(
    named("target_lost_packets_total", "Packets that the fabric dropped on entry.", ["reason"]),
  );
  const afterNf = new Counter(
    named("nf_lost_packets_total", "Packets that the fabric dropped after an NF.", [...OF_NF, "reason"]),
  );
  for (const { uid, packets = {} } of tallies?.losses ?? []) {
    const resident = residents.find((each) => each.uid === uid);
    for (const [reason, count] of Object.entries(packets)) {
      if (resident) afterNf.inc({ ...labelsOf(resident), reason }, Number(count));
      else if (!uid) onEntry.inc({ reason }, Number(count));
    }
  }

  const entry = traffic("nf_entry", "that hit a table entry of an NF", [...OF_NF, "table", "match", "priority"]);
  const cell = traffic("nf_counter", "in a cell of an NF's counter", [...OF_NF, "counter", "index"]);
  const omitted = new Gauge(named("nf_omitted_counters", "Entries and cells of an NF that have no series.", OF_NF));
  for (const [resident, state] of functions) {
    const labels = labelsOf(resident);
    const series = counterSeries(state);
    for (const [own, count] of series.entries) entry({ ...labels, ...own }, count);
    for (const [own, count] of series.cells) cell({ ...labels, ...own }, count);
    omitted.set(labels, series.omitted);
  }
}
