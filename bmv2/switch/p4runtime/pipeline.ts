import { status } from "@grpc/grpc-js";
import { idOf, nameOf, type P4Object } from "../../../p4/p4info/lookup.ts";
import type { Program as CompiledProgram } from "../../../p4/program.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type as Change, type Entity, type TableEntry } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { lookUp } from "../../json/names.ts";
import { parseBmv2Json } from "../../json/parse.ts";
import type { Program } from "../../json/program.ts";
import { loadProgram, requireMatchingP4Info } from "../../json/validate.ts";
import type { State } from "../datapath/state.ts";
import type { Surroundings } from "../datapath/surroundings.ts";
import { createEngine, type Engine } from "../engine.ts";
import { Profile } from "./action-profile.ts";
import { createActionSet } from "./action-set.ts";
import { Ageing, SWEEP_MS } from "./ageing.ts";
import type { StreamMessage } from "./arbitration.ts";
import { readCounter, readMeter, writeCounter, writeMeter } from "./cells.ts";
import { Digest } from "./digest.ts";
import { demand, type EntityInit, known, refuse, selected } from "./protocol.ts";
import { Replication } from "./replication.ts";
import { Table } from "./table.ts";

/** A program that runs, and that is read and written as P4Runtime entities. It needs no server. */
export interface Pipeline {
  engine: Engine;
  /** Throws a StatusError, as `read` does. */
  write(change: Change, entity: Entity): void;
  read(entity: Entity): EntityInit[];
  acknowledgeDigest(digestId: number, listId: bigint): void;
  /** Stops the pipeline's timers. */
  close(): void;
}

export interface PipelineOptions extends Partial<Omit<Surroundings, "multicastGroup" | "cloneSession" | "digest">> {
  transmit: Surroundings["transmit"];
  /** The switch's replication engine, if there is a switch. */
  replication?: Replication;
  /** Gets digests and idle timeouts. */
  notify?(message: StreamMessage): void;
}

export const DEFAULT_DROP_PORT = 511;

/** Validates and compiles a program, refusing a bad one with a FleetError. Its tables start empty. */
export function loadPipeline({ p4info, deviceConfig }: CompiledProgram, options: PipelineOptions): Pipeline {
  const program = loadProgram(parseBmv2Json(deviceConfig));
  requireMatchingP4Info(program, p4info);
  const { replication = new Replication(), notify } = options;
  const digests = byId(
    p4info.digests,
    (info) => new Digest(info, (value) => notify?.({ update: { case: "digest", value } })),
  );
  const digestsByName = new Map(p4info.digests.map((info) => [nameOf(info), digests.get(idOf(info))]));
  const loadedMs = performance.now();
  const nowUs = options.nowUs ?? (() => 1000 * (performance.now() - loadedMs));
  const engine = createEngine(program, {
    dropPort: options.dropPort ?? DEFAULT_DROP_PORT,
    priorityQueues: options.priorityQueues ?? 1,
    nowUs,
    random: options.random ?? Math.random,
    multicastGroup: (id) => replication.multicastGroup(id),
    cloneSession: (id) => replication.cloneSession(id),
    digest(list, values) {
      options.trace?.({ kind: "digest", list, values });
      digestsByName.get(list.name)?.sample(values);
    },
    transmit: options.transmit,
    log: options.log,
    fault: options.fault,
    trace: options.trace,
  });
  const objects = { ...joinByName(p4info, program, engine.state, nowUs), digests, replication };
  const sweep = (): void => {
    const tableEntry = [...objects.tables.values()].flatMap((table) => table.sweep());
    const value = { tableEntry, timestamp: BigInt(Date.now()) * 1_000_000n };
    if (tableEntry.length > 0) notify?.({ update: { case: "idleTimeoutNotification", value } });
  };
  const ages = notify && p4info.tables.some(({ idleTimeoutBehavior }) => idleTimeoutBehavior !== 0);
  const sweeper = ages ? setInterval(sweep, SWEEP_MS).unref() : undefined;
  return {
    engine,
    write: (change, entity) => writeEntity(objects, change, entity),
    read: (entity) => readEntity(objects, entity),
    acknowledgeDigest: (digestId, listId) => digests.get(digestId)?.acknowledge(listId),
    close() {
      clearInterval(sweeper);
      for (const digest of digests.values()) digest.stop();
    },
  };
}

type Objects = ReturnType<typeof joinByName> & { digests: Map<number, Digest>; replication: Replication };

function byId<I extends P4Object, T>(infos: readonly I[], create: (info: I) => T): Map<number, T> {
  return new Map(infos.map((info) => [idOf(info), create(info)]));
}

function twinsIn<T extends { name: string }>(defined: readonly T[]): (info: P4Object) => T {
  const byName = new Map(defined.map((twin) => [twin.name, twin]));
  return (info) => lookUp("object", byName, nameOf(info));
}

/** Each P4Info object, by id, over the engine's object of the same name. */
function joinByName(p4info: P4Info, program: Program, state: State, nowUs: () => number) {
  const [tableOf, counterOf, meterOf] = [twinsIn(program.tables), twinsIn(program.counters), twinsIn(program.meters)];
  const actions = byId(p4info.actions, (info) => info);
  const paired = p4info.tables.map((info) => ({ info, definition: tableOf(info) }));
  const profiles = byId(p4info.actionProfiles, (profile) => {
    const users = paired.filter(({ info }) => info.implementationId === idOf(profile));
    return new Profile(profile, createActionSet(actions, users));
  });
  const tables = byId(p4info.tables, (info) => {
    const definition = tableOf(info);
    const own = createActionSet(actions, [{ info, definition }]);
    const ageing = info.idleTimeoutBehavior === 0 ? undefined : new Ageing(nowUs);
    return new Table(info, state.table(definition), own, profiles.get(info.implementationId), ageing);
  });
  const counters = byId(p4info.counters, (info) => ({ id: idOf(info), ...state.counters(counterOf(info)) }));
  const meters = byId(p4info.meters, (info) => {
    const array = meterOf(info);
    return { id: idOf(info), size: array.size, meters: state.meters(array) };
  });
  return { tables, profiles, counters, meters };
}

function ownerOf(direct: { tableEntry?: TableEntry | undefined }): TableEntry {
  return direct.tableEntry ?? refuse(status.INVALID_ARGUMENT, "a direct counter or meter needs its table entry");
}

function writeEntity(objects: Objects, change: Change, { entity }: Entity): void {
  const { tables, profiles, counters, meters, digests, replication } = objects;
  demand(change >= Change.INSERT && change <= Change.DELETE, "an update must be INSERT, MODIFY or DELETE");
  switch (entity.case) {
    case "tableEntry":
      known(tables, entity.value.tableId, "table").write(change, entity.value);
      break;
    case "actionProfileMember":
      known(profiles, entity.value.actionProfileId, "action profile").writeMember(change, entity.value);
      break;
    case "actionProfileGroup":
      known(profiles, entity.value.actionProfileId, "action profile").writeGroup(change, entity.value);
      break;
    case "counterEntry":
      writeCounter(known(counters, entity.value.counterId, "counter"), change, entity.value);
      break;
    case "meterEntry":
      writeMeter(known(meters, entity.value.meterId, "meter"), change, entity.value);
      break;
    case "directCounterEntry":
    case "directMeterEntry": {
      const owner = ownerOf(entity.value);
      const table = known(tables, owner.tableId, "table");
      if (entity.case === "directCounterEntry") table.writeCounter(change, owner, entity.value);
      else table.writeMeter(change, owner, entity.value);
      break;
    }
    case "packetReplicationEngineEntry":
      replication.write(change, entity.value);
      break;
    case "digestEntry":
      digestOf(digests, entity.value.digestId).write(change, entity.value);
      break;
    default:
      refuseUnsupported(entity.case);
  }
}

function readEntity(objects: Objects, { entity }: Entity): EntityInit[] {
  const { tables, profiles, counters, meters, digests, replication } = objects;
  switch (entity.case) {
    case "tableEntry":
      return selected(tables, entity.value.tableId, "table").flatMap((table) => table.read(entity.value));
    case "actionProfileMember": {
      const { actionProfileId, memberId } = entity.value;
      return selected(profiles, actionProfileId, "action profile").flatMap((each) => each.readMembers(memberId));
    }
    case "actionProfileGroup": {
      const { actionProfileId, groupId } = entity.value;
      return selected(profiles, actionProfileId, "action profile").flatMap((each) => each.readGroups(groupId));
    }
    case "counterEntry":
      return selected(counters, entity.value.counterId, "counter").flatMap((c) => readCounter(c, entity.value.index));
    case "meterEntry":
      return selected(meters, entity.value.meterId, "meter").flatMap((meter) => readMeter(meter, entity.value.index));
    case "directCounterEntry":
    case "directMeterEntry": {
      const owner = ownerOf(entity.value);
      demand(owner.tableId !== 0, "direct counters and meters are read one table at a time", status.UNIMPLEMENTED);
      const kind = entity.case === "directCounterEntry" ? "counter" : "meter";
      return known(tables, owner.tableId, "table").readDirect(kind, owner);
    }
    case "packetReplicationEngineEntry":
      return replication.read(entity.value);
    case "digestEntry":
      demand(entity.value.digestId !== 0, "digests are read one at a time", status.UNIMPLEMENTED);
      return digestOf(digests, entity.value.digestId).read();
    default:
      return refuseUnsupported(entity.case);
  }
}

function digestOf(digests: ReadonlyMap<number, Digest>, id: number): Digest {
  return digests.get(id) ?? refuse(status.NOT_FOUND, `the P4Info has no digest with id ${id}`);
}

function refuseUnsupported(kind: string | undefined): never {
  const what = kind === "registerEntry" ? "registers" : "such entities";
  return refuse(status.UNIMPLEMENTED, `as on BMv2, ${what} cannot be read or written`);
}
