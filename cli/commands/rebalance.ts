import type { Command } from "commander";
import { invalid, Unfinished } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { connect, type FleetClient, list } from "../../client/rpc.ts";
import { MIN_WAIT_MS, type Test, waitFor, waitUntilInEffect } from "../../client/waiting.ts";
import type { Rebalanced } from "../../controller/engine/plan/rebalance.ts";
import { countOf, MOVES_ABANDONED, planOf } from "../../resources/move-plan.ts";
import { keyOf, label, type Reference, referenceTo } from "../../resources/resource.ts";
import { outputFlag, type SelectionFlags, timeoutFlag, withSelectionFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { formatRebalanced } from "../print/moves.ts";
import { find, queriesFor } from "../queries.ts";

interface Flags extends SelectionFlags {
  dryRun?: true;
  output?: "json" | "yaml";
  timeout: number;
}

export function define(command: Command): void {
  withSelectionFlags(command)
    .description("move functions to a cheaper placement, and even out spreads, without stopping traffic")
    .argument(
      "[graph...]",
      "graphs' names, or deployment/NAME (default: every graph, and every Deployment with spreadBy)",
    )
    .option("--dry-run", "show the moves and the saving, and move nothing")
    .addOption(outputFlag("json", "yaml"))
    .addOption(timeoutFlag(120))
    .addHelpText("after", "\nExamples:\n  p4fleet rebalance --dry-run\n  p4fleet rebalance web")
    .action(async (words: string[], flags: Flags) => {
      const client = connect(flags);
      const references = await workloadsFor(client, words, flags);
      const { json, revision } = await client.rebalance({ references, dryRun: flags.dryRun ?? false });
      const items: Rebalanced[] = JSON.parse(json);
      if (flags.output) console.log(formatData({ items }, flags.output));
      else console.log(items.map(formatRebalanced).join("\n") || "There is no graph or spread to rebalance.");

      const moving = items.flatMap(({ kind, name, namespace, moves }) =>
        moves.length > 0 ? { kind, name, namespace } : [],
      );
      if (flags.dryRun) {
        if (moving.length > 0 && !flags.output) console.log("Nothing was moved (dry run).");
        return;
      }
      if (moving.length > 0) await waitForMoves(client, moving, Number(revision), flags.timeout);
      if (!flags.output) for (const each of moving) console.log(`${label(each)} rebalanced`);
      const skipped = words.length > 0 ? items.filter((each) => each.skipped !== undefined) : [];
      if (skipped.length > 0)
        throw new Unfinished(`${skipped.map(label).join(", ")} cannot be rebalanced now; try again when Ready`);
    });
}

async function workloadsFor(client: FleetClient, words: readonly string[], flags: Flags): Promise<Reference[]> {
  if (words.length > 0) {
    if (flags.allNamespaces) throw invalid("a name needs one namespace; use -n in place of -A, or name nothing");
    const named = words.map((word) => (word.includes("/") ? word : `ServiceGraph/${word}`));
    return (await find(client, queriesFor(named, flags))).map(referenceTo);
  }
  const all = await find(client, queriesFor(["ServiceGraph,NetworkFunctionDeployment"], flags));
  return all
    .filter(
      (each) => each.kind !== "NetworkFunctionDeployment" || (each.spec.spreadBy && !each.metadata.ownerReferences),
    )
    .map(referenceTo);
}

const hasNoPlan: Test = (resource) => {
  const plan = planOf(resource);
  return plan && `${countOf(plan.steps.flat())} to go, which the controller goes on with`;
};

/** Fails if the controller gives up a plan that it started at `revision`. */
async function waitForMoves(
  client: FleetClient,
  moving: readonly Reference[],
  revision: number,
  timeoutMs: number,
): Promise<void> {
  const signal = AbortSignal.timeout(Math.max(timeoutMs, MIN_WAIT_MS));
  await waitFor(client, moving, hasNoPlan, signal);
  const keys = new Set(moving.map(keyOf));
  const namespaces = [...new Set(moving.map(({ namespace }) => namespace))];
  const events = await Promise.all(namespaces.map((namespace) => list(client, { kind: "Event", namespace })));
  const failures = events
    .flat()
    .filter(({ reason, metadata }) => reason === MOVES_ABANDONED && metadata.resourceVersion > revision)
    .filter(({ involvedObject }) => keys.has(keyOf(involvedObject)))
    .map(({ involvedObject, message }) => `${label(involvedObject)}: ${printable(message)}`);
  if (failures.length > 0)
    throw new Unfinished([...failures, "Every replica goes on serving. Rebalance again to go on."].join("\n"));
  await waitUntilInEffect(client, moving, signal);
}
