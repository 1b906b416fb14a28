import { allocate, type Numbering, REPLICATION_IDS, SPREADS, TALLIES } from "../../agent/fabric/numbering.ts";
import { replicationEntities, replicatorOf } from "../../agent/fabric/replication.ts";
import { restrictTo, type Steering, spreadKeys, steeringEntries } from "../../agent/fabric/steering.ts";
import { FABRIC_SECTION } from "../../agent/fabric/vocabulary.ts";
import type { Update } from "../../agent/p4runtime/write.ts";
import { inForce } from "../../agent/pipeline/expiry.ts";
import { sectionOf } from "../../agent/pipeline/layout.ts";
import { diff } from "../../agent/tables/diff.ts";
import { indexItems, itemOf } from "../../agent/tables/items.ts";
import { isProgramDefault } from "../../agent/tables/program-default.ts";
import { renumber, type Section } from "../../agent/tables/section.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { link } from "../../bmv2/link/link.ts";
import { findSockets, type Sockets } from "../../bmv2/link/sockets.ts";
import type { Legend } from "../../controller/server/api/survey.ts";
import { fabricProgram } from "../../p4/builtins.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { type Replication, replicationOf } from "../../p4/entries/identity.ts";
import { LAST_PORT, residentPrefix } from "../../p4/fabric/constants.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { SurveyResponse } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { createHeaderReader, type HeaderReader } from "./headers.ts";

/** An NF on a stand-in. */
export interface Occupant {
  readonly name: string;
  readonly slot: number;
  readonly ports: Readonly<Record<string, number>>;
  readonly p4info: P4Info;
  /** What its names start with in the running pipeline. */
  readonly prefix: string;
  readonly headers: HeaderReader;
}

export interface Fabric {
  readonly steering: Steering;
  readonly numbering: Numbering;
  readonly sockets: Sockets;
}

/** What an agent would push to a target and write into it, for an engine to run in its place. */
export interface StandIn {
  readonly target: string;
  readonly legend: Legend;
  readonly program: Program;
  readonly updates: readonly Update[];
  readonly occupants: readonly Occupant[];
  /** Absent on a Dedicated target. */
  readonly fabric?: Fabric | undefined;
}

interface Decoded {
  readonly resident: Resident;
  readonly program: Program;
  readonly updates: Update[];
  readonly replications: Replication[];
}

const MAX_REMEMBERED = 16;
const recent = new Map<string, Program>();

/** Undefined for a Dedicated target with no NF. A program that is not BMv2's is refused. */
export function standInFor(target: string, legend: Legend, survey: SurveyResponse, nowMs: number): StandIn | undefined {
  const isShared = legend.mode === "Shared";
  const wanted = inForce(survey.assignment, nowMs);
  const nfs = wanted.residents.map((resident) => decode(resident, survey.blobs, isShared));
  const program = isShared ? linked(nfs) : nfs[0]?.program;
  if (!program) return undefined;

  const running = parseBmv2Json(program.deviceConfig);
  const occupants = nfs.map(({ resident: { uid, slot, name }, program: { p4info, deviceConfig } }): Occupant => {
    const nf = legend.functions.find(({ metadata }) => metadata.uid === uid);
    const prefix = isShared ? residentPrefix(slot) : "";
    const headers = createHeaderReader(parseBmv2Json(deviceConfig), running, prefix);
    return { name: nf?.metadata.name ?? name, slot, ports: nf?.spec.ports ?? {}, p4info, prefix, headers };
  });
  const { fabric, updates = [] } = isShared ? fabricFor(restrictTo(wanted.residents, wanted), nfs) : {};
  return { target, legend, program, occupants, fabric, updates: [...nfs.flatMap((nf) => nf.updates), ...updates] };
}

/** Linking is most of a trace's time, and the targets that a packet only crosses all run the same pipeline. */
function linked(nfs: readonly Decoded[]): Program {
  const key = nfs.map(({ resident: { slot, program } }) => `${slot} ${program}`).join();
  const program = recent.get(key) ?? link(new Map(nfs.map((nf) => [nf.resident.slot, nf.program])));
  if (!recent.has(key) && recent.size >= MAX_REMEMBERED) recent.clear();
  recent.set(key, program);
  return program;
}

function decode(resident: Resident, blobs: SurveyResponse["blobs"], isShared: boolean): Decoded {
  const blob = (digest: string): Uint8Array => blobs[digest] ?? new Uint8Array();
  const program = unpackProgram(blob(resident.program));
  const section = sectionOf(resident.slot, program.p4info, { mode: isShared ? "shared" : "dedicated" });
  const [entities, replications]: [Entity[], Replication[]] = [[], []];
  for (const each of resident.entries.flatMap((digest) => unpackEntities(blob(digest)))) {
    const { entity } = renumber(each, section.toSwitch);
    if (entity.case === "packetReplicationEngineEntry" && isShared) replications.push(replicationOf(entity.value));
    else if (!isProgramDefault(each, section)) entities.push(each);
  }
  return { resident, program, updates: inWritingOrder(entities, section), replications };
}

function fabricFor(steering: Steering, nfs: readonly Decoded[]): { fabric?: Fabric; updates?: Update[] } {
  const replicators = nfs.flatMap(({ resident, replications }) =>
    replications.map((replication) => replicatorOf(resident, replication, 0)),
  );
  const number = (keys: string[], size: number) => allocate({ next: 0, ids: {} }, keys, size);
  const [uids, keys] = [steering.rules.map(({ uid }) => uid), replicators.map(({ key }) => key)];
  const numbering = {
    tallies: number(uids, TALLIES),
    spreads: number(spreadKeys(steering), SPREADS),
    replication: number(keys, REPLICATION_IDS),
  };
  const entities = [
    ...replicators.flatMap((each) => replicationEntities(each, numbering.replication)),
    // Only probes go to the CPU port, so any number will do for it.
    ...steeringEntries(steering, numbering, LAST_PORT),
  ];
  const sockets = findSockets(parseBmv2Json(fabricProgram().deviceConfig));
  return { fabric: { steering, numbering, sockets }, updates: inWritingOrder(entities, FABRIC_SECTION) };
}

function inWritingOrder(entities: readonly Entity[], section: Section): Update[] {
  return diff(new Map(), indexItems(entities.map((entity) => itemOf(entity))), section).upserts.flat();
}
