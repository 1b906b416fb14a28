import { invalid, messageOf } from "../../base/fleet-error.ts";
import { beyondLimits, explainUnsupported, mayExceed } from "../../drivers/limits.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Blobs } from "../data-folder.ts";
import type { Settings } from "../options.ts";
import { describeEntity } from "../p4runtime/write.ts";
import { Blocked } from "../status.ts";
import { joinChunks } from "../tables/config-items.ts";
import { type Chunk, deriveChunk, type Entries } from "../tables/section.ts";
import type { Mode, Nf } from "./pipeline.ts";

const SETTABLE: Entity["entity"]["case"][] = [
  "tableEntry",
  "actionProfileMember",
  "actionProfileGroup",
  "meterEntry",
  "registerEntry",
  "packetReplicationEngineEntry",
];

/** A cache that drops, at each `sweep`, what has not been asked for since the sweep before. */
function createMemo<T>(): { get(key: string, make: () => T): T; sweep(): void } {
  let [older, newer] = [new Map<string, T>(), new Map<string, T>()];
  return {
    get(key, make) {
      const value = newer.get(key) ?? older.get(key) ?? make();
      newer.set(key, value);
      return value;
    },
    sweep() {
      [older, newer] = [newer, new Map()];
    },
  };
}

/** Changes when anything does that could make a resident work or fail. */
export function versionOf({ uid, slot, program, entries }: Resident): string {
  return [uid, slot, program, ...entries].join(" ");
}

/** Decodes and checks residents. Work follows the change: what is unchanged comes back as the very same objects. */
export function createCatalog(
  mode: Mode,
  { driver, driverName }: Pick<Settings, "driver" | "driverName">,
): (residents: Resident[], blobs: Blobs) => Promise<Nf[]> {
  const programs = createMemo<Promise<Program | string>>();
  const chunks = createMemo<Chunk | string>();
  const merged = createMemo<Entries>();
  let latest: readonly Nf[] = [];

  function admit(bytes: Uint8Array): Promise<Program | string> | string {
    const program = unpackProgram(bytes);
    const unsupported = driver.refuses(program);
    return unsupported ? explainUnsupported(driverName, unsupported) : mode.admit(program, driver).catch(messageOf);
  }

  /** The controller checks this too, but for the driver that the target had then. */
  function withinLimits(entities: Entity[], { p4info }: Program): Entity[] {
    for (const entity of mayExceed(driver.limits, p4info) ? entities : []) {
      const unsupported = beyondLimits(driver.limits, p4info, entity);
      if (unsupported)
        throw invalid(`for ${describeEntity(p4info, entity)}, ${explainUnsupported(driverName, unsupported)}`);
    }
    return entities;
  }

  async function decode(resident: Resident, blobs: Blobs): Promise<Nf> {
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
    const program = await programs.get(resident.program, () => Promise.resolve(decoded(resident.program, admit)));
    if (typeof program === "string") return { resident, error: program };

    const section = mode.sectionOf(resident.slot, program.p4info);
    const parts: Chunk[] = [];
    for (const digest of resident.entries) {
      const key = `${resident.slot} ${resident.program} ${digest}`;
      const chunk = chunks.get(key, () =>
        decoded(digest, (bytes) => deriveChunk(withinLimits(unpackSettable(bytes), program), section)),
      );
      if (typeof chunk === "string") return { resident, program, error: `its entries cannot be used: ${chunk}` };
      parts.push(chunk);
    }
    const earlier = latest.find((nf) => nf.resident.uid === resident.uid)?.entries;
    return { resident, program, entries: merged.get(versionOf(resident), () => joinChunks(parts, earlier)) };
  }

  return async (residents, blobs) => {
    const nfs: Nf[] = [];
    for (const [at, resident] of residents.entries()) {
      const error = mode.slotError(resident.slot, residents.slice(0, at));
      nfs.push(error ? { resident, error } : await decode(resident, blobs));
    }
    for (const memo of [programs, chunks, merged]) memo.sweep();
    latest = nfs;
    return nfs;
  };
}

function unpackSettable(bytes: Uint8Array): Entity[] {
  const entities = unpackEntities(bytes);
  for (const { entity } of entities) {
    if (!SETTABLE.includes(entity.case)) throw invalid(`p4fleet does not write a ${entity.case}`);
    if (entity.case === "tableEntry" && entity.value.priority < 0)
      throw invalid("a negative priority would crash BMv2");
  }
  return entities;
}
