import { toHex } from "../../p4/bytes.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { isWritable } from "../../p4/entries/table-entry.ts";
import { byId } from "../../p4/p4info/lookup.ts";
import { CounterSpec_Unit, type P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/* What goes into a run of a program, and what comes out. Ports are the program's own. */

export interface Packet {
  port: number;
  frame: Buffer;
}

export interface Trial {
  config: EntriesConfig;
  packets: Packet[];
}

/** A frame that left, as text that can be compared. */
export const outputOf = (port: number, frame: Uint8Array): string => `${port}: ${toHex(frame)}`;

/** A register's cell, likewise. */
export const cellOf = (name: string, index: number, value: bigint): string => `${name}[${index}] = ${value}`;

/** The counters that are not zero, likewise. BMv2 cannot read those of a table that the program fills. */
export function countsOf(entities: Entity[], p4info: P4Info): string[] {
  const counts = entities.flatMap((each) => {
    const { case: kind, value } = each.entity;
    const isEntry = kind === "tableEntry" && !value.isDefaultAction && isWritable(byId(p4info.tables, value.tableId));
    const data = kind === "counterEntry" ? value.data : isEntry ? value.counterData : undefined;
    if (!data?.packetCount) return [];
    const { spec } =
      kind === "counterEntry"
        ? byId(p4info.counters, value.counterId)
        : p4info.directCounters.find(({ directTableId }) => directTableId === value.tableId);
    // BMv2 counts bytes in a counter of packets too, but does not let them be written back after a push.
    const bytes = spec.unit === CounterSpec_Unit.PACKETS ? "" : `, ${data.byteCount} bytes`;
    return [`${identityOf(each)}: ${data.packetCount} packets${bytes}`];
  });
  return counts.sort();
}
