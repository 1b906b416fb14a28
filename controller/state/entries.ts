import { crc32 } from "node:zlib";
import { FleetError } from "../../base/fleet-error.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { encodeEntries, packEntities } from "../../p4/entries/encode.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { digestOf } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Fleet } from "./fleet.ts";

const MEAN_CHUNK_ENTITIES = 512;

/** Packed entities by their digest, in order. */
export type Entries = ReadonlyMap<string, Uint8Array>;

const encoded = new WeakMap<EntriesConfig, Map<string, Entries | FleetError>>();

/** A config encoded for a program, or why it does not fit it. Undefined if there is no such config. */
export function entriesFor(
  fleet: Fleet,
  program: string,
  namespace: string,
  name: string,
): Entries | FleetError | undefined {
  const config = fleet.get("NetworkFunctionConfig", name, namespace)?.spec;
  if (!config) return undefined;
  const byProgram = encoded.get(config) ?? new Map<string, Entries | FleetError>();
  const entries = byProgram.get(program) ?? encode(fleet.programs.resolve(program).p4info, config);
  encoded.set(config, byProgram.set(program, entries));
  return entries;
}

function encode(p4info: P4Info, config: EntriesConfig): Entries | FleetError {
  try {
    return new Map(
      chunks(encodeEntries(p4info, config))
        .map(packEntities)
        .map((bytes) => [digestOf(bytes), bytes]),
    );
  } catch (error) {
    if (error instanceof FleetError) return error;
    throw error;
  }
}

/** The entities themselves decide where a chunk ends, so an edit changes one chunk and agents fetch only that. */
function chunks(entities: readonly Entity[]): Entity[][] {
  const all: Entity[][] = [[]];
  for (const entity of entities) {
    all.at(-1)?.push(entity);
    if (crc32(identityOf(entity)) % MEAN_CHUNK_ENTITIES === 0) all.push([]);
  }
  return all.filter((chunk) => chunk.length > 0);
}
