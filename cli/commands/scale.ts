import { type Command, Option } from "commander";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { parseWhole } from "../../resources/quantity.ts";
import { MAX_REPLICAS } from "../../resources/replica-set.ts";
import { type Reference, referenceTo } from "../../resources/resource.ts";
import { warnOfColocation } from "../colocation.ts";
import { chosen, type EditFlags, sendEdit, withEditFlags } from "../edit.ts";
import { asFlag, timeoutFlag } from "../flags.ts";

interface Flags extends EditFlags {
  replicas?: number;
  currentReplicas?: number;
  out?: true;
  in?: true;
  wait?: true;
  timeout: number;
}

const count = asFlag<number>((text) => parseWhole(text, MAX_REPLICAS));

export function define(command: Command): void {
  withEditFlags(command)
    .description("set the number of replicas of a Deployment, a graph's function, or a ScalingPolicy's targets")
    .argument("<kind...>", "KIND NAME..., or KIND/NAME...")
    .option("--replicas <count>", "the new number", count)
    .addOption(new Option("--out", "add a ScalingPolicy's increment").conflicts(["replicas", "in"]))
    .addOption(new Option("--in", "take away a ScalingPolicy's increment").conflicts("replicas"))
    .option("--current-replicas <count>", "refuse unless this is the number now", count)
    .option("--wait", "return when the switches hold the replicas")
    .addOption(timeoutFlag())
    .addHelpText(
      "after",
      "\nExamples:\n  p4fleet scale deployment/fw --replicas 3\n  p4fleet scale deployment/web-fw --replicas 3    # function fw of graph web\n  p4fleet scale scalingpolicy/SP --out",
    )
    .action(async (words: string[], flags: Flags) => {
      const to = flags.replicas ?? (flags.out && "out") ?? (flags.in && "in");
      if (to === undefined) return command.error("error: give --replicas, --out or --in");
      const client = connect(flags);
      const references = await chosen(client, words, flags);
      const wording = { done: "scaled", unchanged: "unchanged" };
      await sendEdit(client, references, { verb: "scale", to, from: flags.currentReplicas }, wording);
      await warnOfColocation(client, references);
      if (!flags.wait) return;
      const scaled = await Promise.all(references.map((reference) => workloadsOf(client, reference)));
      await waitUntilInEffect(client, scaled.flat(), flags.timeout);
    });
}

/** A ScalingPolicy stands for the Deployments whose count it owns. */
async function workloadsOf(client: FleetClient, reference: Reference): Promise<Reference[]> {
  if (reference.kind !== "ScalingPolicy") return [reference];
  const { name, namespace } = reference;
  const deployments = await list(client, { kind: "NetworkFunctionDeployment", namespace });
  return deployments.filter(({ status }) => status.scalingPolicy === name).map(referenceTo);
}
