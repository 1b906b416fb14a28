import { setTimeout as sleep } from "node:timers/promises";
import { overMtuCell, receivedCell } from "../../p4/fabric/constants.ts";
import type { PortTally } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Fields } from "../status.ts";
import { type CellCounts, readCells } from "./counters.ts";
import { MIN_WINDOW_MS, recentOf, type Timed, timed, windowIn } from "./rates.ts";
import { linksInUse, type Steering } from "./steering.ts";

/* What the fabric counts at the switch's own ports. A frame is counted whole, with any shim, as its interface counts it. */

/** How often a first reading is followed by another, until two are far enough apart to give a rate. */
const MAX_WAITS = 3;
/** A busy switch is slow to read, and its load is the one that matters most. A rougher rate is then better than none. */
const ROUGH_TIMING_ERROR = 0.1;

type PortCounts = Fields<PortTally>;

/** A switch as its last sync left it. */
interface Synced {
  readonly session: Session;
  readonly steering: Steering;
  readonly settings: { readonly ports: readonly number[]; readonly cpuPort: number };
  readonly folder: { readonly state: { readonly pipeline?: { readonly fabric?: string | undefined } | undefined } };
}

/** The ports that may be in use. A pipeline with the fabric of release 551445d counts at none. */
export function countedPorts({ settings, steering, folder }: Synced): number[] {
  if (folder.state.pipeline?.fabric === undefined) return [];
  const arriving = steering.arrivals.flatMap(({ shim }) => shim?.link ?? []);
  const ports = new Set([...settings.ports, ...steering.endpointPorts, ...linksInUse(steering), ...arriving]);
  return [...ports].filter((port) => port !== settings.cpuPort);
}

export const portCells = (ports: readonly number[]): number[] =>
  ports.flatMap((port) => [receivedCell(port), overMtuCell(port)]);

export function portCounters(counts: CellCounts, ports: readonly number[]): PortCounts[] {
  return ports.map((port) => ({
    port,
    receivedPackets: counts.get(receivedCell(port))?.packetCount ?? 0n,
    receivedBytes: counts.get(receivedCell(port))?.byteCount ?? 0n,
    overMtuPackets: counts.get(overMtuCell(port))?.packetCount ?? 0n,
  }));
}

interface PortSample extends Timed {
  readonly session: Session;
  readonly ports: readonly PortCounts[];
}

export async function samplePorts(context: Synced): Promise<PortSample> {
  const [{ session }, ports] = [context, countedPorts(context)];
  const { counts, ...time } = await timed(async () =>
    ports.length > 0 ? readCells(session, portCells(ports)) : new Map(),
  );
  return { ...time, session, ports: portCounters(counts, ports) };
}

/**
 * Returns a function that gives the ports' counters, with their rates since an earlier call. If there has been none of
 * late, it takes a second or more, to read them twice.
 */
export function createPortMeter(sample: () => Promise<PortSample>): () => Promise<PortCounts[]> {
  let samples: PortSample[] = [];
  return async () => {
    for (let waits = 0; ; waits++) {
      const latest = await sample();
      // A switch that has been out of reach may have restarted, and its counters with it.
      samples = recentOf([...samples.filter(({ session }) => session === latest.session), latest]);
      if (windowIn(samples) || latest.ports.length === 0 || waits === MAX_WAITS) return portRatesIn(samples);
      await sleep(MIN_WINDOW_MS, undefined, { ref: false });
    }
  };
}

/** The last sample's counters. A port that is new, or whose counters have started again, has no rate. */
function portRatesIn(samples: readonly PortSample[]): PortCounts[] {
  const [first, last = samples.at(-1)] = windowIn(samples) ?? windowIn(samples, ROUGH_TIMING_ERROR) ?? [];
  return (last?.ports ?? []).map((now) => {
    const before = first?.ports.find(({ port }) => port === now.port);
    if (!first || !last || !before || now.receivedBytes < before.receivedBytes) return now;
    const seconds = (last.atMs - first.atMs) / 1000;
    const packetsPerSecond = Number(now.receivedPackets - before.receivedPackets) / seconds;
    const bitsPerSecond = (8 * Number(now.receivedBytes - before.receivedBytes)) / seconds;
    return { ...now, received: { $typeName: "p4fleet.v1.Rate", packetsPerSecond, bitsPerSecond } };
  });
}
