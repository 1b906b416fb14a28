import { create } from "@bufbuild/protobuf";
import type { Session } from "../../agent/p4runtime/session.ts";
import { DEDICATED } from "../../agent/pipeline/dedicated.ts";
import { readLive } from "../../agent/tables/read-section.ts";
import type { Register, ResolvedTable } from "../../bmv2/json/program.ts";
import type { Engine } from "../../bmv2/switch/engine.ts";
import { loadPipeline } from "../../bmv2/switch/p4runtime/pipeline.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { Program } from "../../p4/program.ts";
import { type Entity, EntitySchema, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { cellOf, countsOf, outputOf, type Packet, type Trial } from "./trial.ts";

/** A packet past these may meet the fabric's bounds, which the isolation tests cover. */
const MAX_PASSES = 32;
const MAX_GROWTH_BYTES = 512 - SHIM_BYTES;

export type FieldValues = Map<string, Map<string, bigint>>;

/** A trial, and what the program does with it alone on the embedded switch. */
export interface Script extends Trial {
  /** For each packet, sorted. */
  outputs: string[][];
  counts: string[];
  /** The register cells that are not zero at the end. */
  cells: string[];
  /** Whether ingress and egress share a register. On BMv2, packets that come together then race, even alone. */
  races: boolean;
  /** Lookups that found an entry. */
  hits: number;
  /** Packets that are left out, since they would abort or hang BMv2 alone, or pass the fabric's bounds. */
  unsafe: number;
}

/** How a bare client writes an entity into empty tables. */
export function changeFor({ entity }: Entity): Update_Type {
  const exists = entity.case === "meterEntry" || (entity.case === "tableEntry" && entity.value.isDefaultAction);
  return exists ? Update_Type.MODIFY : Update_Type.INSERT;
}

/** A program's counters, when it has a switch to itself. */
export async function countsAlone(session: Pick<Session, "read">, { p4info }: Program): Promise<string[]> {
  if (p4info.counters.length + p4info.directCounters.length === 0) return [];
  return countsOf(await readLive(session as Session, DEDICATED.sectionOf(0, p4info), 0), p4info);
}

/** It reads the engine's own memory, so it owes nothing to the channel through which an agent reads. */
function cellsIn({ state }: Engine, registers: Iterable<Register>): string[] {
  const cells: string[] = [];
  for (const register of registers) {
    state.register(register).forEach((value, index) => {
      if (value) cells.push(cellOf(register.name, index, BigInt(value)));
    });
  }
  return cells.sort();
}

/** Runs a trial in this process. It tells a real switch's runs how many frames to wait for. */
export async function rehearse(
  program: Program,
  { config, packets }: Trial,
  onMiss?: (table: ResolvedTable, fields: () => FieldValues) => void,
): Promise<Script> {
  const unsafe = new Set<Packet>();
  const touched = { ingress: new Set<Register>(), egress: new Set<Register>() };
  let stage: keyof typeof touched = "ingress";
  let packet: Packet;
  let left: string[];
  let [hits, passes] = [0, 0];
  const pipeline = loadPipeline(program, {
    transmit(port, frame) {
      left.push(outputOf(port, frame));
      if (frame.length > packet.frame.length + MAX_GROWTH_BYTES) unsafe.add(packet);
    },
    fault: () => unsafe.add(packet),
    trace(event) {
      if (event.kind === "ingress" && ++passes > MAX_PASSES) unsafe.add(packet);
      if (event.kind === "ingress" || event.kind === "egress") stage = event.kind;
      if (event.kind === "register") touched[stage].add(event.register);
      if (event.kind !== "table" || event.table.keys.length === 0) return;
      if (event.entry) hits++;
      else if (!unsafe.has(packet)) onMiss?.(event.table, pipeline.engine.describe);
    },
  });
  for (const entity of encodeEntries(program.p4info, config)) pipeline.write(changeFor(entity), entity);
  const outputs = packets.map((each) => {
    [packet, left, passes] = [each, [], 0];
    pipeline.engine.process(each.port, each.frame);
    return left.sort();
  });
  const read: Session["read"] = async (queries) =>
    queries
      .flatMap((query) => pipeline.read(create(EntitySchema, query)))
      .map((entity) => create(EntitySchema, { entity }));
  const counts = await countsAlone({ read }, program);
  const cells = cellsIn(pipeline.engine, new Set([...touched.ingress, ...touched.egress]));
  const races = [...touched.ingress].some((register) => touched.egress.has(register));
  pipeline.close();
  if (unsafe.size === 0) return { config, packets, outputs, counts, cells, races, hits, unsafe: 0 };
  // They may have changed registers and counters, so the rest must run again.
  const script = await rehearse(program, { config, packets: packets.filter((each) => !unsafe.has(each)) });
  return { ...script, unsafe: script.unsafe + unsafe.size };
}
