import { invalid } from "../../../base/fleet-error.ts";
import { byHandle, type Command, type Replica, type SwitchState, wholeIn } from "./switch-state.ts";

const idIn = (word: string | undefined, what: string): number => wholeIn(word, `the ${what}'s id`, 1, 32767);
const portIn = (word: string | undefined): number => wholeIn(word, "a port", 0, 511);

function replicasIn(words: readonly string[], instance: number): Replica[] {
  const ports = words.at(-1) === "|" ? words.slice(0, -1) : words;
  if (ports.includes("|")) throw invalid("P4Runtime has no link aggregation groups; list the ports themselves");
  return [...new Set(ports.map(portIn))].map((port) => ({ port, instance }));
}

function nodesOf({ groups }: SwitchState, word: string | undefined): Set<{ replicas: Replica[] }> {
  const group = groups.get(idIn(word, "group"));
  if (!group) throw invalid(`no earlier line makes group ${word}; add mc_mgrp_create ${word}`);
  return group.nodes;
}

export const REPLICATION_COMMANDS: Record<string, Command> = {
  mc_mgrp_create({ groups }, { number, words: [word] }) {
    const id = idIn(word, "group");
    if (!groups.has(id)) groups.set(id, { line: number, nodes: new Set() });
  },
  mc_mgrp_destroy: ({ groups }, { words: [id] }) => groups.delete(idIn(id, "group")),
  mc_node_create({ nodes }, { words: [rid, ...ports] }) {
    nodes.push({ replicas: replicasIn(ports, wholeIn(rid, "the replication id", 0, 65535)) });
  },
  mc_node_associate: (state, { words: [id, node] }) => nodesOf(state, id).add(byHandle(state.nodes, node, "node")),
  mc_node_dissociate: (state, { words: [id, node] }) => nodesOf(state, id).delete(byHandle(state.nodes, node, "node")),

  mirroring_add: ({ sessions }, { number, words: [id, port] }) =>
    sessions.set(idIn(id, "session"), { line: number, port: portIn(port) }),
  mirroring_add_mc: ({ sessions }, { number, words: [id, group] }) =>
    sessions.set(idIn(id, "session"), { line: number, group: idIn(group, "group") }),
  mirroring_delete: ({ sessions }, { words: [id] }) => sessions.delete(idIn(id, "session")),
};
