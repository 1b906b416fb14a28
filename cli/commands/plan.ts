import type { Command } from "commander";
import { plan } from "../../controller/engine/plan/plan.ts";
import { loadPlugins } from "../../controller/scheduler/plugins.ts";
import { loadManifests } from "../../input/manifests.ts";
import { parseTime } from "../../resources/time.ts";
import { EXIT } from "../exit.ts";
import { asFlag, filesFlag, outputFlag, repeated } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { formatPlan } from "../print/plan.ts";

interface Flags {
  filename: string[];
  namespace?: string;
  at?: number;
  plugin?: string[];
  output?: "json" | "yaml";
}

export function define(command: Command): void {
  command
    .description("say where manifests would be placed, on the P4Targets among them and with no controller")
    .addOption(filesFlag().makeOptionMandatory())
    .option("-n, --namespace <name>", "the namespace of manifests that name none (default: default)")
    .option(
      "--at <time>",
      "when they are submitted, such as 2030-01-10T18:00:00Z (default: now)",
      asFlag((text) => parseTime(text, Date.now())),
    )
    .option("--plugin <file>", "a module with more filters and weighers; repeatable", repeated)
    .addOption(outputFlag("json", "yaml"))
    .addHelpText(
      "after",
      "\nIt exits with 3 if something stays pending.\n\nExample:\n  p4fleet plan -f examples/scheduling/graph.yaml",
    )
    .action(run);
}

async function run(flags: Flags): Promise<void> {
  await loadPlugins(flags.plugin ?? []);
  const { manifests, programs, warnings, locate } = await loadManifests(flags.filename, flags);
  const answer = await plan(manifests, { atMs: flags.at ?? Date.now(), programs }).catch((error: unknown) => {
    throw locate(error);
  });
  for (const warning of [...warnings, ...answer.warnings]) console.error(`warning: ${warning}`);
  console.log(flags.output ? formatData(answer.plan, flags.output) : formatPlan(answer.plan));
  if (answer.plan.pending.length > 0) process.exitCode = EXIT.pending;
}
