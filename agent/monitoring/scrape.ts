import { once } from "node:events";
import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { messageOf } from "../../base/fleet-error.ts";
import {
  createTrafficMetrics,
  emptyReading,
  type Named,
  namedIn,
  READ_TIMEOUT_MS,
  type Reading,
  readInto,
} from "../../metrics/counters.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import { Health_State, type Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";

const OF_NF = ["namespace", "nf"];

// The collectors cannot be stopped, so all the agents in one process share them.
const processMetrics = new Registry();
// The default, a sample every 10 ms, would keep an idle agent busy.
collectDefaultMetrics({ register: processMetrics, eventLoopMonitoringPrecision: 100 });

/** Each scrape fills a registry of its own, so the series of what has left the switch end with it. */
export function createScraper(parts: Parts): (withCounters: boolean) => Promise<{ body: string; contentType: string }> {
  const read = createCounterReader(parts);
  return async (withCounters) => {
    const registry = new Registry();
    registry.setDefaultLabels({ target: parts.settings.name });
    const named = namedIn(registry, "p4fleet_agent");
    if (withCounters) describeCounters(await read(AbortSignal.timeout(READ_TIMEOUT_MS)), named);
    describeState(parts, named);
    return {
      body: `${await registry.metrics()}\n${await processMetrics.metrics()}`,
      contentType: registry.contentType,
    };
  };
}

/**
 * Makes a reader that returns what has come when the switch has answered or `deadline` aborts.
 * One reading runs at a time and callers share it, so scrapes do not queue up behind a stalled switch.
 */
export function createCounterReader(parts: Parts): (deadline: AbortSignal) => Promise<Reading<Resident>> {
  const { status, folder, reconciler, settings } = parts;
  let current: { reading: Reading<Resident>; done: Promise<void> } | undefined;
  function p4infoOf({ name, program }: Resident): Program["p4info"] {
    const packed = folder.blobs.get(program);
    if (!packed) throw new Error(`the program of ${name} is no longer stored`);
    return unpackProgram(packed).p4info;
  }
  return async (deadline) => {
    if (!current) {
      const loaded = new Set(status.current().residents.flatMap(({ uid, loaded }) => (loaded ? [uid] : [])));
      const residents = folder.state.assignment?.residents.filter(({ uid }) => loaded.has(uid)) ?? [];
      const reading = emptyReading(residents.map((each) => [each.uid, each]));
      const done = readInto(reading, { ask: reconciler.answer, p4infoOf }, deadline)
        .catch((error: unknown) => settings.log.debug(`cannot read the counters: ${messageOf(error)}`))
        .finally(() => {
          current = undefined;
        });
      current = { reading, done };
    }
    const { reading, done } = current;
    await Promise.race([done, once(deadline, "abort")]);
    return reading;
  };
}

function labelsOf({ name }: Resident): Record<string, string> {
  const [namespace = "", nf = ""] = name.split("/");
  return { namespace, nf };
}

function describeState({ status, folder, prober }: Parts, named: Named): void {
  const { health, generation, residents } = status.current();
  const { assignment } = folder.state;
  const gauge = (...metric: Parameters<Named>): Gauge => new Gauge(named(...metric));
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
  const detoured = gauge("port_detoured", "Whether the packets for a port take its link's detour.", ["port"]);
  for (const port of prober.ports()) {
    detoured.set({ port: port.number }, Number(port.detoured));
    up.set({ port: port.number }, Number(port.up));
    loss.set({ port: port.number }, port.loss ?? 0);
  }
}

function describeCounters(reading: Reading<Resident>, named: Named): void {
  const read = new Gauge(named("counters_read", "Whether all of the switch's counters were read in time."));
  read.set(Number(reading.isWhole));
  const addTraffic = createTrafficMetrics(named, { rule: ["uid"], target: [], nf: OF_NF, port: ["port"] });
  const used = reading.fabric?.ports?.filter((each) => each.receivedPackets || each.overMtuPackets) ?? [];
  const port = (number: number) => (used.some((each) => each.port === number) ? { port: `${number}` } : undefined);
  addTraffic(reading, { rule: (uid) => ({ uid }), target: {}, nf: labelsOf, port });
}
