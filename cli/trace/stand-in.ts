import { LRUCache } from "lru-cache";
import { type Derived, deriveFabric } from "../../agent/fabric/derive.ts";
import { NO_NUMBERS } from "../../agent/fabric/numbering.ts";
import { inForce } from "../../agent/fabric/steering.ts";
import { FABRIC_SECTION } from "../../agent/fabric/vocabulary.ts";
import type { Update } from "../../agent/p4runtime/write.ts";
import { DEDICATED } from "../../agent/pipeline/dedicated.ts";
import { SHARED } from "../../agent/pipeline/shared.ts";
import { joinChunks } from "../../agent/tables/config-items.ts";
import { diff } from "../../agent/tables/diff.ts";
import { deriveChunk, type Items, type Section } from "../../agent/tables/section.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { type FabricFields, findFabricFields } from "../../bmv2/link/fabric-fields.ts";
import { link } from "../../bmv2/link/link.ts";
import type { Legend } from "../../controller/server/api/survey.ts";
import { fabricProgram } from "../../p4/builtins.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { LAST_PORT, residentPrefix } from "../../p4/fabric/constants.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { RegisterEntry } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { SurveyResponse } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { instanceIdOf } from "../../resources/network-function.ts";
import { createHeaderReader, type HeaderReader } from "./headers.ts";

/** An NF on a stand-in. */
export interface Occupant {
  readonly name: string;
  readonly slot: number;
  readonly ports: Readonly<Record<string, number>>;
  readonly cpuPort: number | undefined;
  readonly p4info: P4Info;
  /** What its names start with in the running pipeline. */
  readonly prefix: string;
  readonly headers: HeaderReader;
  /** What its config writes to its registers, in order, under the program's own ids. */
  readonly initialValues: readonly RegisterEntry[];
}

export interface Fabric extends Derived {
  readonly fabricFields: FabricFields;
}

/** What an agent would push to a target and write into it, for an engine to run in its place. */
export interface StandIn {
  readonly target: string;
  readonly legend: Legend;
  readonly program: Program;
  readonly updates: readonly Update[];
  readonly occupants: readonly Occupant[];
  /** Absent on a Dedicated target. */
  readonly fabric?: Fabric;
}

const recent = new LRUCache<string, Program>({ max: 16 });

/** Undefined for a Dedicated target with no NF. A program that is not BMv2's is refused. */
export function standInFor(target: string, legend: Legend, survey: SurveyResponse, nowMs: number): StandIn | undefined {
  const isShared = legend.mode === "Shared";
  const wanted = inForce(survey.assignment, nowMs);
  const blob = (digest: string): Uint8Array => survey.blobs[digest] ?? new Uint8Array();
  const nfs = wanted.residents.map((resident) => {
    const program = unpackProgram(blob(resident.program));
    const section = (isShared ? SHARED : DEDICATED).sectionOf(resident.slot, program.p4info);
    const chunks = resident.entries.map((digest) => deriveChunk(unpackEntities(blob(digest)), section));
    return { resident, program, section, entries: joinChunks(chunks) };
  });
  const program = isShared ? linked(nfs) : nfs[0]?.program;
  if (!program) return undefined;

  const running = parseBmv2Json(program.deviceConfig);
  const occupants = nfs.map(
    ({ resident: { uid, slot, name, cpuPort }, program: { p4info, deviceConfig }, entries }): Occupant => {
      const nf = legend.functions.find((each) => instanceIdOf(each) === uid);
      const prefix = isShared ? residentPrefix(slot) : "";
      const headers = createHeaderReader(parseBmv2Json(deviceConfig), running, prefix);
      const [ports, initialValues] = [nf?.spec.ports ?? {}, entries.registers];
      return { name: nf?.metadata.name ?? name, slot, ports, cpuPort, p4info, prefix, headers, initialValues };
    },
  );
  const updates = nfs.flatMap(({ entries, section }) => inWritingOrder(entries.items, section));
  const standIn = { target, legend, program, occupants, updates };
  if (!isShared) return standIn;

  // Nothing is sent to the CPU port: a trace ends at the entries that count an NF's packets to its controller.
  const derived = deriveFabric(wanted, nfs, NO_NUMBERS, { serial: 0 }, { number: LAST_PORT, hasPacketIo: false });
  const fabric = { ...derived, fabricFields: findFabricFields(parseBmv2Json(fabricProgram().deviceConfig)) };
  return { ...standIn, fabric, updates: updates.concat(inWritingOrder(fabric.items, FABRIC_SECTION)) };
}

/** Linking is most of a trace's time, and the targets that a packet only crosses all run the same pipeline. */
function linked(nfs: readonly { resident: Resident; program: Program }[]): Program {
  const key = nfs.map(({ resident: { slot, program } }) => `${slot} ${program}`).join();
  const program = recent.get(key) ?? link(new Map(nfs.map((nf) => [nf.resident.slot, nf.program])));
  recent.set(key, program);
  return program;
}

const inWritingOrder = (items: Items, section: Section): Update[] => diff(new Map(), items, section).upserts.flat();
