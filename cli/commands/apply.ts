import { type Command, Option } from "commander";
import { connect, resultsOf } from "../../client/rpc.ts";
import { unplacedFunctions, waitUntilInEffect } from "../../client/waiting.ts";
import { loadManifests } from "../../input/manifests.ts";
import { label } from "../../resources/resource.ts";
import { warnOfColocation } from "../colocation.ts";
import { type ClientFlags, filesFlag, outputFlag, timeoutFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { formatPlan } from "../print/plan.ts";

interface Flags extends ClientFlags {
  filename: string[];
  dryRun?: true;
  ifUnchanged?: true;
  output?: "json" | "yaml";
  wait?: true;
  timeout: number;
}

export function define(command: Command): void {
  withClientFlags(command)
    .description("create or update the resources in manifests, all of them or none")
    .addOption(filesFlag().makeOptionMandatory())
    .addOption(new Option("--dry-run", "store nothing, and say what would happen").conflicts("wait"))
    .option("--if-unchanged", "refuse a manifest from get whose spec has been edited since")
    .option("--wait", "return when the switches hold them")
    .addOption(timeoutFlag())
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", "\nExample:\n  p4fleet apply -f examples/lab/chain.yaml --wait")
    .action(apply);
}

async function apply(flags: Flags): Promise<void> {
  const { manifests, programs, warnings, locate } = await loadManifests(flags.filename, flags);
  const client = connect(flags);
  const resources = manifests.map((manifest) => JSON.stringify(manifest));
  const answer = await client
    .apply({ resources, programs, dryRun: flags.dryRun, ifUnchanged: flags.ifUnchanged })
    .catch((error: unknown) => {
      throw locate(error);
    });
  const results = resultsOf(answer);
  const unplaced = flags.dryRun ? [] : await unplacedFunctions(client, results);
  for (const warning of [...warnings, ...answer.warnings, ...unplaced]) console.error(`warning: ${warning}`);

  const plan = flags.dryRun && JSON.parse(answer.plan);
  if (flags.output) {
    console.log(formatData({ results, ...plan }, flags.output));
  } else {
    console.log(results.map((each) => `${label(each)} ${each.outcome}${plan ? " (dry run)" : ""}`).join("\n"));
    if (plan) console.log(`\n${formatPlan(plan)}`);
  }
  if (flags.wait) await waitUntilInEffect(client, results, flags.timeout);
  if (!flags.dryRun) await warnOfColocation(client, results);
}
