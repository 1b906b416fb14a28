import { clone, create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { toBytes } from "../../p4/bytes.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { allObjects, findObject, idOf } from "../../p4/p4info/lookup.ts";
import type { Program } from "../../p4/program.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, EntitySchema, Update_Type, UpdateSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/* Short ways to say what an NF's own controller writes and reads. */

export const entity = (kind: string, value: object = {}): Entity =>
  create(EntitySchema, { entity: { case: kind, value } } as never);

const updatesOf = (type: Update_Type) => (entities: Entity | Entity[]) =>
  [entities].flat().map((each) => create(UpdateSchema, { type, entity: each }));
export const [insert, modify, remove] = [Update_Type.INSERT, Update_Type.MODIFY, Update_Type.DELETE].map(updatesOf);

export const codesOf = (verdicts: ({ code: number } | undefined)[]): string[] =>
  verdicts.map((verdict) => status[verdict?.code ?? status.OK]);

export const group = (multicastGroupId: number, ports: number[] = [], instance = 0) =>
  entity("packetReplicationEngineEntry", {
    type: { case: "multicastGroupEntry", value: { multicastGroupId, replicas: replicas(ports, instance) } },
  });
export const session = (sessionId: number, ports: number[] = [], more = {}) =>
  entity("packetReplicationEngineEntry", {
    type: { case: "cloneSessionEntry", value: { sessionId, replicas: replicas(ports, 0), ...more } },
  });
const replicas = (ports: number[], instance: number) =>
  ports.map((value) => ({ portKind: { case: "egressPort", value }, instance }));

export function wordsOf({ p4info }: Pick<Program, "p4info">) {
  const id = (name: string): number => idOf(findObject(allObjects(p4info), name, "object"));
  const encode = (config: EntriesConfig): Entity[] => encodeEntries(p4info, config);
  return {
    id,
    encode,
    call: (name: string, ...args: number[]) => ({
      actionId: id(name),
      params: args.map((value, at) => ({ paramId: at + 1, value: toBytes(BigInt(value)) })),
    }),
    /** An entry as a config would have it, and then with `fields` as P4Runtime has them. */
    entry(table: string, written: object, fields: object = {}): Entity {
      const found = encode({ tables: { [table]: { entries: [written] } } }).at(-1);
      return entity("tableEntry", { ...found.entity.value, $typeName: undefined, ...fields });
    },
  };
}

/** A program in which some tables, given by their aliases, have another size, name or id. */
export function reshaped(
  program: Program,
  changes: Record<string, { size?: number; name?: string; id?: number }>,
): Program {
  const p4info = clone(P4InfoSchema, program.p4info);
  let json = Buffer.from(program.deviceConfig).toString();
  for (const [alias, { size, name, id }] of Object.entries(changes)) {
    const table = findObject(p4info.tables, alias, "table");
    if (size) table.size = BigInt(size);
    for (const direct of id ? p4info.directCounters : [])
      if (direct.directTableId === idOf(table)) direct.directTableId = id;
    if (name) json = json.replaceAll(`"${table.preamble.name}"`, `"${name}"`);
    Object.assign(table.preamble, name && { name, alias: name }, id && { id });
  }
  return { p4info, deviceConfig: Buffer.from(json) };
}
