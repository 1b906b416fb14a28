import type { Command } from "commander";
import { FleetError, invalid, Unfinished } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { follow } from "../../client/follow.ts";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { MIN_WAIT_MS, waitUntilInEffect } from "../../client/waiting.ts";
import { conditionOf, isCurrentlyTrue } from "../../resources/conditions.ts";
import { CHANGE_CAUSE, type Deployment, revisionOf } from "../../resources/deployment.ts";
import { parseWhole } from "../../resources/quantity.ts";
import { label, referenceTo } from "../../resources/resource.ts";
import { sendEdit } from "../edit.ts";
import { asFlag, type ClientFlags, timeoutFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { age, formatTable } from "../print/table.ts";
import { find, queriesFor } from "../queries.ts";

const KIND = "NetworkFunctionDeployment";
const revision = asFlag<number>((text) => parseWhole(text, Number.MAX_SAFE_INTEGER));

export function define(command: Command): void {
  command
    .description("follow, list or undo the rollouts of a Deployment")
    .addHelpText(
      "after",
      "\nExamples:\n  p4fleet rollout status deployment/fw\n  p4fleet rollout undo fw --to-revision 2",
    );
  withClientFlags(command).enablePositionalOptions();

  function verb<Flags>(
    name: string,
    description: string,
    act: (client: FleetClient, deployment: Deployment, flags: Flags) => Promise<void>,
  ): Command {
    const subcommand = withClientFlags(command.command(name))
      .description(description)
      .argument("<deployment...>", "NAME, deployment NAME, or deployment/NAME");
    return subcommand.action(async (words: string[]) => {
      const flags = subcommand.optsWithGlobals<Flags & ClientFlags>();
      const client = connect(flags);
      await act(client, await named(client, words, flags), flags);
    });
  }

  verb("status", "wait for the rollout to finish, or say why it has stalled", status).addOption(timeoutFlag(600));
  verb("history", "list the revisions", history).option("--revision <number>", "print this one's template", revision);
  verb("undo", "go back to an earlier revision", undo).option("--to-revision <number>", "default: the last", revision);
}

async function named(client: FleetClient, words: readonly string[], flags: ClientFlags): Promise<Deployment> {
  const isBare = words.length === 1 && !words[0]?.includes("/");
  const [found, ...more] = await find(client, queriesFor(isBare ? [KIND, ...words] : words, flags));
  if (found?.kind === KIND && more.length === 0) return found;
  throw invalid("name one Deployment, as NAME or deployment/NAME");
}

async function status(client: FleetClient, deployment: Deployment, flags: { timeout: number }): Promise<void> {
  const reference = referenceTo(deployment);
  const timeoutMs = Math.max(flags.timeout, MIN_WAIT_MS);
  let said = "the controller did not answer";
  for await (const { resources } of follow(client, reference, AbortSignal.timeout(timeoutMs))) {
    const [latest] = resources.values();
    if (latest?.kind !== KIND) throw new FleetError("not_found", `${label(reference)} has been deleted`);
    if (isCurrentlyTrue(latest, "Ready")) {
      await waitUntilInEffect(client, [], timeoutMs);
      console.log(`${label(reference)} successfully rolled out`);
      return;
    }
    const message = printable(conditionOf(latest, "Ready")?.message ?? "");
    if (conditionOf(latest, "Progressing")?.status === "False") {
      throw new Unfinished(`the rollout of ${label(reference)} has stalled: ${message}`);
    }
    if (message !== said) console.log(message);
    said = message;
  }
  throw new Unfinished(`timed out waiting for ${label(reference)}: ${said}`);
}

async function history(client: FleetClient, { metadata }: Deployment, flags: { revision?: number }): Promise<void> {
  const sets = (await list(client, { kind: "NetworkFunctionReplicaSet", namespace: metadata.namespace }))
    .filter((set) => set.metadata.ownerReferences?.[0]?.uid === metadata.uid)
    .sort((a, b) => revisionOf(a) - revisionOf(b));
  if (flags.revision) {
    const wanted = sets.find((set) => revisionOf(set) === flags.revision);
    const kept = `those that it keeps are: ${sets.map(revisionOf).join(", ")}`;
    if (!wanted) throw new FleetError("not_found", `${metadata.name} has no revision ${flags.revision}; ${kept}`);
    console.log(formatData(wanted.spec.template, "yaml"));
    return;
  }
  const rows = sets.map((set) => [
    String(revisionOf(set)),
    String(set.status.replicas),
    set.spec.template.spec.p4File.replace(/(@sha256:.{8}).*/, "$1"),
    age(set.metadata.creationTimestamp),
    set.metadata.annotations?.[CHANGE_CAUSE] ?? "-",
  ]);
  console.log(formatTable([["REVISION", "REPLICAS", "PROGRAM", "AGE", "CHANGE-CAUSE"], ...rows]));
}

function undo(client: FleetClient, deployment: Deployment, { toRevision }: { toRevision?: number }): Promise<void> {
  const wording = { done: "rolled back", unchanged: "is at that revision already" };
  // As in kubectl, revision 0 stands for the last.
  return sendEdit(client, [referenceTo(deployment)], { verb: "undo", revision: toRevision || undefined }, wording);
}
