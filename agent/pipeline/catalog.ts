import { invalid, messageOf } from "../../base/fleet-error.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import { readOnce } from "../../bmv2/link/read-once.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { type Replication, replicationOf } from "../../p4/entries/identity.ts";
import { MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { Blocked } from "../blocked.ts";
import type { Blobs } from "../data-folder.ts";
import type { Settings } from "../options.ts";
import { type Item, type Items, indexItems, itemOf } from "../tables/items.ts";
import { isProgramDefault } from "../tables/program-default.ts";
import { renumber, type Section } from "../tables/section.ts";
import { sectionOf } from "./layout.ts";

const SETTABLE: Entity["entity"]["case"][] = [
  "tableEntry",
  "actionProfileMember",
  "actionProfileGroup",
  "meterEntry",
  "packetReplicationEngineEntry",
];

/** A resident's entries, under the switch's ids. */
export interface Entries {
  readonly items: Items;
  /** Its multicast groups and clone sessions, on a Shared target, where the fabric holds them. */
  readonly replications: readonly Replication[];
}

/** A resident, decoded as far as it can be. With an error it gets no traffic, and with no program it is not loaded. */
export interface Nf {
  readonly resident: Resident;
  readonly program?: Program;
  readonly entries?: Entries;
  readonly error?: string;
}

interface Chunk {
  readonly items: Item[];
  readonly replications: Replication[];
}

/** Remembers what one round asked for until the next round ends. */
function createMemo<T>(): { get(key: string, make: () => T): T; endRound(): void } {
  let [older, newer] = [new Map<string, T>(), new Map<string, T>()];
  return {
    get(key, make) {
      const value = newer.get(key) ?? older.get(key) ?? make();
      newer.set(key, value);
      return value;
    },
    endRound() {
      [older, newer] = [newer, new Map()];
    },
  };
}

/** Changes when anything does that could make a resident work or fail. */
export function versionOf({ uid, slot, program, entries }: Resident): string {
  return [uid, slot, program, ...entries].join(" ");
}

/** Decodes and checks residents. Work follows the change: what is unchanged comes back as the very same objects. */
export function createCatalog(settings: Settings): (residents: Resident[], blobs: Blobs) => Nf[] {
  const programs = createMemo<Program | string>();
  const chunks = createMemo<Chunk | string>();
  const merged = createMemo<Entries>();

  function decode(resident: Resident, blobs: Blobs): Nf {
    const decoded = <T>(digest: string, work: (bytes: Uint8Array) => T): T | string => {
      const bytes = blobs.get(digest);
      if (!bytes)
        throw new Blocked("DataFolder", `a stored file of ${resident.name} is lost; the controller will send it again`);
      try {
        return work(bytes);
      } catch (error) {
        return messageOf(error);
      }
    };
    const program = programs.get(resident.program, () => decoded(resident.program, (bytes) => admit(bytes, settings)));
    if (typeof program === "string") return { resident, error: program };

    const section = sectionOf(resident.slot, program.p4info, settings);
    const parts: Chunk[] = [];
    for (const digest of resident.entries) {
      const key = `${resident.slot} ${resident.program} ${digest}`;
      const chunk = chunks.get(key, () => decoded(digest, (bytes) => decodeChunk(bytes, section)));
      if (typeof chunk === "string") return { resident, program, error: `its entries cannot be used: ${chunk}` };
      parts.push(chunk);
    }
    const entries = merged.get(versionOf(resident), () => ({
      items: indexItems(parts.flatMap(({ items }) => items)),
      replications: parts.flatMap(({ replications }) => replications),
    }));
    return { resident, program, entries };
  }

  return (residents, blobs) => {
    const nfs = residents.map((resident, at) => {
      const error = slotFault(resident, residents.slice(0, at), settings);
      return error ? { resident, error } : decode(resident, blobs);
    });
    for (const memo of [programs, chunks, merged]) memo.endRound();
    return nfs;
  };
}

function slotFault({ slot }: Resident, earlier: Resident[], { mode }: Settings): string | undefined {
  const holder = earlier.find((other) => mode === "dedicated" || other.slot === slot);
  if (holder) return `its slot is taken by ${holder.name}`;
  return mode === "shared" && (slot < 1 || slot > MAX_SLOTS) ? `there is no slot ${slot}` : undefined;
}

function admit(bytes: Uint8Array, { driver, mode }: Settings): Program {
  const program = unpackProgram(bytes);
  if (mode === "dedicated") return driver.pack(program);
  const json = readOnce(program.deviceConfig);
  validatePipeline(json, program.p4info);
  const obstacles = linkObstacles(json);
  if (obstacles.length > 0) throw invalid(`it cannot share a switch: ${obstacles.join("; ")}; use a Dedicated target`);
  return program;
}

function decodeChunk(bytes: Uint8Array, section: Section): Chunk {
  const chunk: Chunk = { items: [], replications: [] };
  for (const each of unpackEntities(bytes)) {
    const { entity } = renumber(each, section.toSwitch);
    if (!SETTABLE.includes(entity.case)) throw invalid(`p4fleet does not write a ${entity.case}`);
    if (entity.case === "tableEntry" && entity.value.priority < 0)
      throw invalid("a negative priority would crash BMv2");
    if (entity.case === "packetReplicationEngineEntry" && !section.replicates) {
      chunk.replications.push(replicationOf(entity.value));
    } else if (!isProgramDefault(each, section)) {
      chunk.items.push(itemOf(each));
    }
  }
  return chunk;
}
