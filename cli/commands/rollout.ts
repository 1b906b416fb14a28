import type { Command } from "commander";
import { FleetError, invalid, Unfinished } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { follow } from "../../client/follow.ts";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { MIN_WAIT_MS, unplacedFunctions, waitUntilInEffect } from "../../client/waiting.ts";
import { conditionOf, isCurrentlyTrue } from "../../resources/conditions.ts";
import { CHANGE_CAUSE, type Deployment, revisionOf } from "../../resources/deployment.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { parseWhole } from "../../resources/quantity.ts";
import { label, type Resource, referenceTo } from "../../resources/resource.ts";
import { linksOf, type ServiceGraph } from "../../resources/service-graph.ts";
import { sendEdit } from "../edit.ts";
import { asFlag, type ClientFlags, timeoutFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { age, formatTable } from "../print/table.ts";
import { find, queriesFor } from "../queries.ts";

/** What has rollouts. */
type Subject = Deployment | ServiceGraph;

const revision = asFlag<number>((text) => parseWhole(text, Number.MAX_SAFE_INTEGER));

export function define(command: Command): void {
  command
    .description("follow, list or undo the rollouts of a Deployment or a ServiceGraph")
    .addHelpText(
      "after",
      "\nExamples:\n  p4fleet rollout status deployment/fw\n  p4fleet rollout undo fw --to-revision 2\n  p4fleet rollout history graph/web",
    );
  withClientFlags(command).enablePositionalOptions();

  function verb<Flags>(
    name: string,
    description: string,
    act: (client: FleetClient, subject: Subject, flags: Flags) => Promise<void>,
  ): Command {
    const subcommand = withClientFlags(command.command(name))
      .description(description)
      .argument("<name...>", "NAME, deployment/NAME or graph/NAME");
    return subcommand.action(async (words: string[]) => {
      const flags = subcommand.optsWithGlobals<Flags & ClientFlags>();
      const client = connect(flags);
      await act(client, await named(client, words, flags), flags);
    });
  }

  verb("status", "wait for the rollout to finish, or say why it has stalled", status).addOption(timeoutFlag(600));
  verb("history", "list the revisions", history).option(
    "--revision <number>",
    "print this one's template or spec",
    revision,
  );
  verb("undo", "go back to an earlier revision", undo).option("--to-revision <number>", "default: the last", revision);
}

const isSubject = (resource: AnyResource | undefined): resource is Subject =>
  resource?.kind === "NetworkFunctionDeployment" || resource?.kind === "ServiceGraph";

/** A bare name is a Deployment's, or failing that, a graph's. */
async function named(client: FleetClient, words: readonly string[], flags: ClientFlags): Promise<Subject> {
  const isBare = words.length === 1 && !words[0]?.includes("/");
  const look = (...kind: string[]): Promise<AnyResource[]> => find(client, queriesFor([...kind, ...words], flags));
  const [found, ...more] = await (isBare
    ? look("deployment").catch((error: unknown) => look("graph").catch(() => Promise.reject(error)))
    : look());
  if (isSubject(found) && more.length === 0) return found;
  throw invalid("name one Deployment or ServiceGraph, as NAME, deployment/NAME or graph/NAME");
}

async function status(client: FleetClient, subject: Subject, flags: { timeout: number }): Promise<void> {
  const reference = referenceTo(subject);
  const timeoutMs = Math.max(flags.timeout, MIN_WAIT_MS);
  let said = "the controller did not answer";
  for await (const { resources } of follow(client, reference, AbortSignal.timeout(timeoutMs))) {
    const [latest] = resources.values();
    if (!isSubject(latest)) throw new FleetError("not_found", `${label(reference)} has been deleted`);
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

interface History {
  readonly headings: readonly string[];
  /** Oldest first. `content` is what `--revision` prints. */
  readonly revisions: readonly { number: number; content: object; cells: readonly string[] }[];
}

async function history(client: FleetClient, subject: Subject, flags: { revision?: number }): Promise<void> {
  const { headings, revisions } = await (subject.kind === "ServiceGraph"
    ? graphHistory(client, subject)
    : deploymentHistory(client, subject));
  if (flags.revision) {
    const wanted = revisions.find(({ number }) => number === flags.revision);
    const kept = `those that it keeps are: ${revisions.map(({ number }) => number).join(", ")}`;
    if (!wanted)
      throw new FleetError("not_found", `${subject.metadata.name} has no revision ${flags.revision}; ${kept}`);
    console.log(formatData(wanted.content, "yaml"));
    return;
  }
  const rows = revisions.map(({ number, cells }) => [String(number), ...cells]);
  console.log(formatTable([["REVISION", ...headings], ...rows]));
}

const causeOf = ({ metadata }: Resource): string => metadata.annotations?.[CHANGE_CAUSE] ?? "-";

function revisionsIn<R extends Resource>(all: readonly R[], { metadata }: Subject): R[] {
  return all
    .filter((each) => each.metadata.ownerReferences?.[0]?.uid === metadata.uid)
    .sort((a, b) => revisionOf(a) - revisionOf(b));
}

async function deploymentHistory(client: FleetClient, deployment: Deployment): Promise<History> {
  const sets = await list(client, { kind: "NetworkFunctionReplicaSet", namespace: deployment.metadata.namespace });
  return {
    headings: ["REPLICAS", "PROGRAM", "AGE", "CHANGE-CAUSE"],
    revisions: revisionsIn(sets, deployment).map((set) => ({
      number: revisionOf(set),
      content: set.spec.template,
      cells: [
        String(set.status.replicas),
        set.spec.template.spec.p4File.replace(/(@sha256:.{8}).*/, "$1"),
        age(set.metadata.creationTimestamp),
        causeOf(set),
      ],
    })),
  };
}

async function graphHistory(client: FleetClient, graph: ServiceGraph): Promise<History> {
  const { namespace, uid } = graph.metadata;
  const earlier = await list(client, { kind: "ServiceGraphRevision", namespace });
  const isMixed = (await list(client, { kind: "NetworkFunctionDeployment", namespace })).some(
    ({ metadata, status }) => metadata.ownerReferences?.[0]?.uid === uid && status.replicas > status.updatedReplicas,
  );
  return {
    headings: ["IN-EFFECT", "FUNCTIONS", "LINKS", "CHANGE-CAUSE"],
    revisions: [...revisionsIn(earlier, graph), graph].map((each) => {
      const number = each === graph ? graph.metadata.generation : revisionOf(each);
      const inEffect = number !== graph.status.observedGeneration ? "no" : each === graph && isMixed ? "partly" : "yes";
      const functions = Object.keys(each.spec.functions).join() || "-";
      return {
        number,
        content: each.spec,
        cells: [inEffect, functions, String(linksOf(each.spec).length), causeOf(each)],
      };
    }),
  };
}

async function undo(client: FleetClient, subject: Subject, { toRevision }: { toRevision?: number }): Promise<void> {
  const reference = referenceTo(subject);
  const wording = { done: "rolled back", unchanged: "is at that revision already" };
  // As in kubectl, revision 0 stands for the last.
  await sendEdit(client, [reference], { verb: "undo", revision: toRevision || undefined }, wording);
  for (const warning of await unplacedFunctions(client, [{ ...reference, outcome: "configured" }]))
    console.error(`warning: ${warning}`);
}
