import type { Command } from "commander";
import { Unfinished } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { follow } from "../../client/follow.ts";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { MIN_WAIT_MS, waitUntilInEffect } from "../../client/waiting.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { MAKING_ROOM } from "../../resources/move-plan.ts";
import { type NetworkFunction, STALLED, TRANSFERRING } from "../../resources/network-function.ts";
import { label, qualified } from "../../resources/resource.ts";
import { chosenTargets, type EditFlags, sendEdit, withEditFlags } from "../edit.ts";
import { timeoutFlag } from "../flags.ts";

interface Flags extends EditFlags {
  force?: true;
  timeout: number;
}

/** A replacement may be without a place for a moment, while another replica's slot comes free. */
const STUCK_MS = 2000;

export function define(command: Command): void {
  withEditFlags(command)
    .description("cordon targets, and move their replicas away without stopping traffic")
    .argument("[target...]", "the targets' names")
    .option("--force", "also evict NFs that no Deployment would replace")
    .addOption(timeoutFlag(120))
    .addHelpText("after", "\nExample:\n  p4fleet drain s1 && echo s1 can be switched off")
    .action(async (words: string[], flags: Flags) => {
      const client = connect(flags);
      const targets = await chosenTargets(client, words, flags);
      const wording = { done: "cordoned", unchanged: "already cordoned" };
      await sendEdit(client, targets, { verb: "drain", force: flags.force ?? false }, wording);
      await waitUntilEmpty(client, new Set(targets.map(({ name }) => name)), flags.timeout);
      await waitUntilInEffect(client, [], flags.timeout);
      for (const target of targets) console.log(`${label(target)} drained`);
    });
}

/** Gives up early when nothing that is left can move. The controller goes on trying either way. */
async function waitUntilEmpty(client: FleetClient, targets: ReadonlySet<string>, timeoutMs: number): Promise<void> {
  const givingUp = new AbortController();
  // Node 20 may collect an AbortSignal.timeout that only AbortSignal.any refers to, and then it never fires.
  const deadline = setTimeout(() => givingUp.abort(), Math.max(timeoutMs, MIN_WAIT_MS));
  let left: Map<string, string | undefined> | undefined;
  let here: NetworkFunction[] = [];
  let timer: NodeJS.Timeout | undefined;
  try {
    for await (const { resources } of follow(client, { kind: "NetworkFunction" }, givingUp.signal)) {
      const all = [...resources.values()].filter((resource) => resource.kind === "NetworkFunction");
      here = all.filter(({ status }) => status.placement && targets.has(status.placement.target));
      const earlier = left?.keys() ?? [];
      left = new Map(here.map((nf) => [qualified(nf.metadata), obstacleTo(nf, all)]));
      for (const name of earlier) if (!left.has(name)) console.log(`${name} moved`);
      if (left.size === 0) return;
      if ([...left.values()].every(Boolean)) {
        timer ??= setTimeout(() => givingUp.abort(), STUCK_MS);
      } else {
        clearTimeout(timer);
        timer = undefined;
      }
    }
  } finally {
    clearTimeout(deadline);
    clearTimeout(timer);
  }
  const lines: string[] = [];
  for (const nf of here) {
    const name = qualified(nf.metadata);
    lines.push(printable(`  ${name}: ${left?.get(name) ?? (await progressOf(client, nf))}`));
  }
  const remedy = "They go on serving, and move when they can. p4fleet uncordon calls the drain off.";
  throw new Unfinished(["these have not moved:", ...lines, remedy].join("\n"));
}

/** A replica's Deployment knows what its move waits for, such as a silent agent. */
async function progressOf(client: FleetClient, { metadata }: NetworkFunction): Promise<string> {
  const { namespace, ownerReferences: [owner] = [] } = metadata;
  const kind = "NetworkFunctionReplicaSet";
  const [set] = owner?.kind === kind ? await list(client, { kind, name: owner.name, namespace }).catch(() => []) : [];
  const name = set?.metadata.ownerReferences?.[0]?.name;
  const [deployment] = name
    ? await list(client, { kind: "NetworkFunctionDeployment", name, namespace }).catch(() => [])
    : [];
  const message = deployment && conditionOf(deployment, "Ready")?.message;
  return `it is still being moved${message ? `: ${message}` : ""}`;
}

function obstacleTo(nf: NetworkFunction, all: readonly NetworkFunction[]): string | undefined {
  const owner = nf.metadata.ownerReferences?.[0]?.uid;
  const { name, namespace } = nf.metadata;
  const heir = all.find(({ metadata, status }) => status.transfer?.donor === name && metadata.namespace === namespace);
  const transfer = heir && conditionOf(heir, TRANSFERRING);
  if (heir && transfer?.reason === STALLED) return `${heir.metadata.name} is to replace it, but ${transfer.message}`;
  if (nf.metadata.deletionTimestamp || (nf.status.standby && !nf.status.pinned)) return undefined;
  if (owner === undefined) return "no Deployment would replace it; drain again with --force";
  if (nf.status.pinned) return `its template has targetName ${nf.spec.targetName}; change that`;
  const siblings = all.filter(
    ({ metadata, status }) => metadata.ownerReferences?.[0]?.uid === owner && !status.standby,
  );
  const unplaced = siblings
    .map((sibling) => conditionOf(sibling, "Scheduled"))
    .find((each) => each?.status === "False" && each.reason !== MAKING_ROOM);
  return unplaced && `its replacement has no place: ${unplaced.message}`;
}
