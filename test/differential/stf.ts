import type { EntriesConfig, EntryConfig } from "../../p4/entries/config.ts";
import { matchKindOf } from "../../p4/entries/field-match.ts";
import { findMember, findObject, nameOf } from "../../p4/p4info/lookup.ts";
import type { P4Info, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Packet, Trial } from "./trial.ts";

/**
 * The packets and entries of one of p4c's STF tests. Its expectations are not read: the program
 * alone on BMv2 is the reference. Throws on a command that would change the outcome and is unknown.
 */
export function readStf(text: string, p4info: P4Info): Trial {
  const packets: Packet[] = [];
  const config: Required<Omit<EntriesConfig, "meters" | "registers">> = {
    tables: {},
    multicastGroups: [],
    cloneSessions: [],
  };
  const nodes: { port: number; instance: number }[][] = [];
  for (const line of text.split("\n")) {
    const [command, ...words] = line.replace(/#.*/, "").trim().split(/\s+/);
    const [first, ...rest] = words.map(Number);
    if (command === "packet") {
      packets.push({ port: first, frame: Buffer.from(words.slice(1).join(""), "hex") });
    } else if (command === "add") {
      const table = findObject(p4info.tables, words[0], "table");
      config.tables[nameOf(table)] ??= { entries: [] };
      config.tables[nameOf(table)].entries.push(readEntry(table, words.slice(1).join(" ")));
    } else if (command === "mirroring_add") {
      config.cloneSessions.push({ id: first, replicas: rest });
    } else if (command === "mc_mgrp_create") {
      config.multicastGroups.push({ id: first, replicas: [] });
    } else if (command === "mc_node_create") {
      nodes.push(rest.map((port) => ({ port, instance: first })));
    } else if (command === "mc_node_associate") {
      config.multicastGroups.find(({ id }) => id === first).replicas.push(...nodes[rest[0]]);
    } else if (!["", "expect", "wait"].includes(command)) {
      throw new Error(`the STF command ${command} is not understood`);
    }
  }
  return { config, packets };
}

/** `[PRIORITY] FIELD:VALUE... ACTION(PARAMETER:VALUE, ...)` */
function readEntry(table: Table, text: string): EntryConfig {
  const [, priority, keys, name, args] = /^(?:(\d+) )?(.*?) ?([\w.]+)\((.*)\)$/.exec(text);
  const pairs = (list: string) => [...list.matchAll(/([^\s,:]+):\s*([^\s,]+)/g)].map(([, key, value]) => [key, value]);
  const match = pairs(keys).map(([key, value]) => {
    const field = findMember(table.matchFields, key.replace(/\$(\d+)/, "[$1]"), "match field");
    const mask = `0x${value.slice(2).replace(/[^*]/g, "f").replaceAll("*", "0")}`;
    return [field.name, value.includes("*") ? [value.replaceAll("*", "0"), mask] : value];
  });
  const isRanked = table.matchFields.some((field) => !["exact", "lpm"].includes(matchKindOf(field)));
  return {
    match: Object.fromEntries(match),
    priority: isRanked ? Number(priority ?? 0) + 1 : undefined,
    action: { name, parameters: Object.fromEntries(pairs(args)) },
  };
}
