import type { MessageInitShape } from "@bufbuild/protobuf";
import { Counter, Gauge, type Registry } from "prom-client";
import { invalid, messageOf } from "../base/fleet-error.ts";
import { unpackEntities } from "../p4/entries/encode.ts";
import { type Count, type LiveState, liveState } from "../p4/entries/live-state.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import type { AnswerRequestSchema } from "../proto/gen/p4fleet/v1/agent_pb.ts";

/** How long a scrape waits for counters: well within Prometheus's default timeout of 10 s. */
export const READ_TIMEOUT_MS = 3000;
/** Of one NF's entries, and of its counter cells: a tenant's large table must not flood Prometheus. */
const MAX_SERIES = 500;

/** What an agent has read from its switch. */
export type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** One switch's counters, as far as they have been read. */
export interface Reading<Nf> {
  /** The NFs that are loaded, by uid. */
  readonly residents: ReadonlyMap<string, Nf>;
  fabric?: Answer;
  readonly functions: Map<Nf, LiveState>;
  isWhole: boolean;
}

export function emptyReading<Nf>(residents: [uid: string, nf: Nf][]): Reading<Nf> {
  return { residents: new Map(residents), functions: new Map(), isWhole: false };
}

interface Source<Nf> {
  /** Asks for the fabric's counters, and for the live entities of the NF `uid` unless that is empty. */
  ask(uid: string): Promise<Answer>;
  p4infoOf(nf: Nf): P4Info;
  /** Whether to go on to the next NF after this error. Without it, any error ends the reading. */
  canSkip?(error: unknown): boolean;
}

/**
 * Fills `reading` in place, so that a caller who stops waiting at the `deadline` has what came before it.
 * It asks one question at a time, so that a slow switch is left with no queue of them.
 */
export async function readInto<Nf>(reading: Reading<Nf>, source: Source<Nf>, deadline: AbortSignal): Promise<void> {
  reading.fabric = await source.ask("");
  let isWhole = true;
  for (const [uid, nf] of reading.residents) {
    if (deadline.aborted) return;
    try {
      const p4info = source.p4infoOf(nf);
      if (p4info.counters.length + p4info.directCounters.length > 0)
        reading.functions.set(nf, decode(p4info, await source.ask(uid)));
    } catch (error) {
      if (!source.canSkip?.(error)) throw error;
      isWhole = false;
    }
  }
  reading.isWhole = isWhole;
}

/** Bad bytes are a FleetError, because one agent's answer must not fail the scrape of the whole fleet. */
function decode(p4info: P4Info, { entities = new Uint8Array() }: Answer): LiveState {
  try {
    return liveState(p4info, unpackEntities(entities));
  } catch (error) {
    throw invalid(`an agent's answer cannot be decoded (${messageOf(error)})`);
  }
}

type Labels = Record<string, string>;
type Losses = Readonly<Record<string, bigint>>;

/** Gives the configuration of each metric in one scrape's registry. */
export const namedIn =
  (registry: Registry, prefix: string) =>
  (name: string, help: string, labelNames: string[] = []) => ({
    name: `${prefix}_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
export type Named = ReturnType<typeof namedIn>;

/** The labels of what one switch counts. A rule or a port that has none is left out. */
interface Labelling<Nf> {
  target: Labels;
  rule(uid: string): Labels | undefined;
  nf(nf: Nf): Labels;
  port(port: number): Labels | undefined;
}

/** Returns a function that adds a switch's counters as metrics. The controller and an agent differ in their labels. */
export function createTrafficMetrics(
  named: Named,
  of: Record<keyof Labelling<unknown>, string[]>,
): <Nf>(reading: Reading<Nf>, labelling: Labelling<Nf>) => void {
  const traffic = (name: string, what: string, labelNames: string[]): ((labels: Labels, count: Count) => void) => {
    const packets = new Counter(named(`${name}_packets_total`, `Packets ${what}.`, labelNames));
    const bytes = new Counter(named(`${name}_bytes_total`, `Bytes ${what}.`, labelNames));
    return (labels, count) => {
      packets.inc(labels, count.packets);
      bytes.inc(labels, count.bytes);
    };
  };
  const lost = (owner: "target" | "nf", where: string): ((labels: Labels, losses: Losses) => void) => {
    const help = `Packets that the fabric dropped ${where}.`;
    const packets = new Counter(named(`${owner}_lost_packets_total`, help, [...of[owner], "reason"]));
    return (labels, losses) => {
      for (const [reason, count] of Object.entries(losses)) packets.inc({ ...labels, reason }, Number(count));
    };
  };
  const forwarded = traffic("rule", "that a FlowRule sent on", of.rule);
  const dropped = traffic("rule_dropped", "that a FlowRule dropped", of.rule);
  const entry = traffic("nf_entry", "that hit a table entry of an NF", [...of.nf, "table", "match", "priority"]);
  const cell = traffic("nf_counter", "in a cell of an NF's counter", [...of.nf, "counter", "index"]);
  const received = traffic("port_received", "that a port has received, with their shims", of.port);
  const overMtu = new Counter(named("port_over_mtu_packets_total", "Packets too long for a port's MTU.", of.port));
  const omitted = new Gauge(named("nf_omitted_counters", "Entries and cells of an NF that have no series.", of.nf));
  const [lostOnEntry, lostAfterNf] = [lost("target", "on entry"), lost("nf", "after an NF")];

  function addNf(labels: Labels, { entries, counters }: LiveState): void {
    const counted = entries.filter(({ packets }) => packets !== undefined);
    for (const { table, match, priority = "", packets = 0, bytes = 0 } of counted.slice(0, MAX_SERIES)) {
      const key = match ? Object.entries(match).map((field) => field.join("=")) : ["default"];
      entry({ ...labels, table, match: key.join(" "), priority: String(priority) }, { packets, bytes });
    }
    for (const { counter, index, ...count } of counters.slice(0, MAX_SERIES)) {
      cell({ ...labels, counter, index: String(index) }, count);
    }
    omitted.set(labels, Math.max(0, counted.length - MAX_SERIES) + Math.max(0, counters.length - MAX_SERIES));
  }

  return ({ residents, fabric, functions }, labelling) => {
    for (const { uid = "", packets = 0n, bytes = 0n, droppedPackets = 0n, droppedBytes = 0n } of fabric?.rules ?? []) {
      const labels = labelling.rule(uid);
      if (!labels) continue;
      forwarded(labels, { packets: Number(packets), bytes: Number(bytes) });
      dropped(labels, { packets: Number(droppedPackets), bytes: Number(droppedBytes) });
    }
    for (const { uid = "", packets = {} } of fabric?.losses ?? []) {
      const nf = residents.get(uid);
      if (nf) lostAfterNf(labelling.nf(nf), packets);
      else if (!uid) lostOnEntry(labelling.target, packets);
    }
    for (const { port = 0, receivedPackets = 0n, receivedBytes = 0n, overMtuPackets = 0n } of fabric?.ports ?? []) {
      const labels = labelling.port(port);
      if (!labels) continue;
      received(labels, { packets: Number(receivedPackets), bytes: Number(receivedBytes) });
      overMtu.inc(labels, Number(overMtuPackets));
    }
    for (const [nf, state] of functions) addNf(labelling.nf(nf), state);
  };
}
