import { findObject, idOf } from "../../p4/p4info/lookup.ts";

/* P4Runtime entities as a client writes them, with nothing checked. */

export const idIn = ({ p4info }, kind, name) => idOf(findObject(p4info[kind], name, kind));
export const entity = (kind, value) => ({ entity: { case: kind, value } });
export const field = (fieldId, kind, value) => ({ fieldId, fieldMatchType: { case: kind, value } });
export const does = (kind, value) => ({ action: { type: { case: kind, value } } });

export const call = (program, name, ...args) => ({
  actionId: idIn(program, "actions", name),
  params: args.map((value, at) => ({ paramId: at + 1, value })),
});

/** Each replica gets an instance of its own. */
const replicasOn = (ports) => ports.map((value, at) => ({ portKind: { case: "egressPort", value }, instance: at + 1 }));
const replication = (kind, value) => entity("packetReplicationEngineEntry", { type: { case: kind, value } });

export const multicast = (multicastGroupId, ports = []) =>
  replication("multicastGroupEntry", { multicastGroupId, replicas: replicasOn(ports) });

export const cloneSession = (sessionId, ports = []) =>
  replication("cloneSessionEntry", { sessionId, replicas: replicasOn(ports) });

/** The entry of test/programs/matching.p4's largest table for one address. */
export function prefixEntry(matching, number) {
  const value = Buffer.alloc(16, 1);
  value.writeUInt32BE(number, 12);
  return entity("tableEntry", {
    tableId: idIn(matching, "tables", "prefixes"),
    match: [field(1, "lpm", { value, prefixLen: 128 }), field(2, "exact", { value: Buffer.of(0) })],
    ...does("action", call(matching, "answer", Buffer.of(1))),
  });
}
