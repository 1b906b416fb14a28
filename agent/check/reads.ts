import { hasWritableDefault, isWritable } from "../../p4/entries/table-entry.ts";
import { idOf, nameOf, type P4Object } from "../../p4/p4info/lookup.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import type { EntityQuery } from "../p4runtime/session.ts";
import { type Finding, finding } from "./findings.ts";

type Query = NonNullable<EntityQuery["entity"]>;

/** The queries for one kind of entity, each under the name of the object that it asks about. */
type Queries = readonly (readonly [name: string, query: Query])[];

function queriesByKind(p4info: P4Info): Record<string, Queries> {
  const each = (objects: readonly P4Object[], query: (id: number) => Query): Queries =>
    objects.map((object) => [nameOf(object), query(idOf(object))]);
  // A table that its program fills is left out, since BMv2 cannot read every such table and the agent need not.
  const tables = p4info.tables.filter(isWritable);
  const having = (direct: readonly { directTableId: number }[]): P4Object[] =>
    tables.filter((table) => direct.some(({ directTableId }) => directTableId === idOf(table)));
  const selectors = p4info.actionProfiles.filter(({ withSelector }) => withSelector);
  return {
    tables: each(tables, (tableId) => ({ case: "tableEntry", value: { tableId } })),
    "default entries": each(p4info.tables.filter(hasWritableDefault), (tableId) => ({
      case: "tableEntry",
      value: { tableId, isDefaultAction: true },
    })),
    "direct counters": each(having(p4info.directCounters), (tableId) => ({
      case: "tableEntry",
      value: { tableId, counterData: {} },
    })),
    "direct meters": each(having(p4info.directMeters), (tableId) => ({
      case: "tableEntry",
      value: { tableId, meterConfig: {} },
    })),
    "profile members": each(p4info.actionProfiles, (actionProfileId) => ({
      case: "actionProfileMember",
      value: { actionProfileId },
    })),
    "selector groups": each(selectors, (actionProfileId) => ({
      case: "actionProfileGroup",
      value: { actionProfileId },
    })),
    counters: each(p4info.counters, (counterId) => ({ case: "counterEntry", value: { counterId } })),
    meters: each(p4info.meters, (meterId) => ({ case: "meterEntry", value: { meterId } })),
    // One cell will do, where a register may have millions.
    registers: each(p4info.registers, (registerId) => ({
      case: "registerEntry",
      value: { registerId, index: { index: 0n } },
    })),
    "multicast groups": [
      ["", { case: "packetReplicationEngineEntry", value: { type: { case: "multicastGroupEntry", value: {} } } }],
    ],
    "clone sessions": [
      ["", { case: "packetReplicationEngineEntry", value: { type: { case: "cloneSessionEntry", value: {} } } }],
    ],
  };
}

/**
 * Reads every object of a pipeline by itself, since one error ends a whole Read, and gives a finding for each kind that
 * the pipeline has. `count` reads, and rejects with `Refused` or with a failure that ends the check. A finding has
 * names and counts, but nothing of the entries, so it can be shown to others.
 */
export async function* checkReads(
  p4info: P4Info,
  count: (query: EntityQuery) => Promise<number>,
  isNeverRead: (kind: Query["case"]) => boolean,
): AsyncIterable<Finding> {
  for (const [kind, queries] of Object.entries(queriesByKind(p4info))) {
    const [first] = queries;
    if (!first) continue;
    const refusals: string[] = [];
    let entities = 0;
    for (const [name, entity] of queries) {
      entities += await count({ entity }).catch((error: unknown) => {
        if (!(error instanceof Refused)) throw error;
        refusals.push(name ? `${name}: ${error.reason}` : error.reason);
        return 0;
      });
    }
    const step = `read ${kind}`;
    const answered = `${queries.length - refusals.length} of ${queries.length} reads answered`;
    if (refusals.length === 0)
      yield finding(step, "ok", `${answered}, with ${entities} ${entities === 1 ? "entity" : "entities"}`);
    else if (isNeverRead(first[1].case)) yield finding(step, "ok", `refused, as the driver expects; ${refusals[0]}`);
    else yield finding(step, "warning", `${answered}; ${refusals[0]}`);
  }
}
