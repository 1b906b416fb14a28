import type { Command } from "commander";
import { FleetError, invalid } from "../base/fleet-error.ts";
import type { FleetClient } from "../client/rpc.ts";
import type { Edit } from "../resources/edit.ts";
import { KINDS } from "../resources/kinds.ts";
import { label, type Reference, referenceTo } from "../resources/resource.ts";
import { type SelectionFlags, withClientFlags } from "./flags.ts";
import { find, queriesFor } from "./queries.ts";

/* What the commands that edit stored resources have in common. */

export interface EditFlags extends SelectionFlags {
  all?: true;
}

export function withEditFlags(command: Command): Command {
  return withClientFlags(command)
    .option("-l, --selector <labels>", "those with these labels, such as app=fw,tier!=edge")
    .option("--all", "every resource of the kind");
}

/** The resources that a command line names. A kind alone needs `--all` or a selector. */
export async function chosen(client: FleetClient, words: readonly string[], flags: EditFlags): Promise<Reference[]> {
  const queries = queriesFor(words, flags);
  if (!flags.all && !flags.selector && queries.some(({ name }) => !name)) {
    throw invalid("name the resources, or choose them with --selector or --all");
  }
  const found = await find(client, queries);
  if (found.length === 0) throw new FleetError("not_found", "no resources match; check the selector and the namespace");
  return found.map(referenceTo);
}

/** Reads `NAME...`, `targets NAME...` or `target/NAME...`. Kubernetes' habit of writing `nodes` does as well. */
export function chosenTargets(client: FleetClient, words: readonly string[], flags: EditFlags): Promise<Reference[]> {
  const kind = new RegExp(`^(p4target|node|${KINDS.P4Target.aliases.join("|")})s?(/|$)`, "i");
  const isKindFirst = (words.length > 1 || flags.all || flags.selector) && words[0]?.replace(kind, "") === "";
  const names = words.slice(isKindFirst ? 1 : 0).map((word) => (word.includes("/") ? word.replace(kind, "") : word));
  return chosen(client, ["P4Target", ...names], flags);
}

/** Makes the edit, and says of each resource that it was `done`, or `unchanged`. */
export async function sendEdit(
  client: FleetClient,
  references: readonly Reference[],
  edit: Edit,
  wording: { done: string; unchanged: string },
): Promise<void> {
  const { results, warnings } = await client.edit({ references: [...references], edit: JSON.stringify(edit) });
  for (const warning of warnings) console.error(`warning: ${warning}`);
  for (const { reference, outcome } of results) {
    if (reference) console.log(`${label(reference)} ${outcome === "unchanged" ? wording.unchanged : wording.done}`);
  }
}
