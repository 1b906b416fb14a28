import type { Command } from "commander";
import { z } from "zod";
import { within } from "../../base/fleet-error.ts";
import { connect, type FleetClient } from "../../client/rpc.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { loadManifests } from "../../input/manifests.ts";
import { findKind } from "../../resources/kinds.ts";
import { parseShape } from "../../resources/parse-shape.ts";
import { label, name, type Reference, referenceTo } from "../../resources/resource.ts";
import { filesFlag, type SelectionFlags, timeoutFlag, withSelectionFlags } from "../flags.ts";
import { find, queriesFor } from "../queries.ts";

interface Flags extends SelectionFlags {
  filename?: string[];
  all?: true;
  ignoreNotFound?: true;
  wait: boolean;
  timeout: number;
}

const named = z.object({ kind: z.string(), metadata: z.object({ name, namespace: name.optional() }) });

export function define(command: Command): void {
  withSelectionFlags(command)
    .description("delete resources and what they own, all of them or none")
    .argument("[kind...]", "KIND NAME..., or KIND/NAME...")
    .addOption(filesFlag().conflicts("selector"))
    .option("--all", "every resource of the kind")
    .option("--ignore-not-found", "take it for done if one does not exist")
    .option("--wait", "return when the switches have let go of them", true)
    .option("--no-wait", "return as soon as the deletion is stored")
    .addOption(timeoutFlag())
    .addHelpText("after", "\nExamples:\n  p4fleet delete nf fw\n  p4fleet delete -f chain.yaml")
    .action(async (words: string[], flags: Flags) => {
      if (words.length > 0 === (flags.filename !== undefined))
        command.error("error: name the resources, or give their manifests with -f");
      const isOpenEnded = words.length > 0 && queriesFor(words, flags).some(({ name }) => !name);
      if (isOpenEnded && !flags.all && !flags.selector) command.error("error: give names, --selector or --all");
      const client = connect(flags);
      const deleted = await (flags.filename
        ? deleteFiles(client, flags.filename, flags)
        : deleteNamed(client, words, flags));
      for (const reference of deleted) console.log(`${label(reference)} deleted`);
      if (flags.wait) await waitUntilInEffect(client, [], flags.timeout);
    });
}

async function deleteNamed(client: FleetClient, words: string[], flags: Flags): Promise<Reference[]> {
  const queries = queriesFor(words, flags);
  const isExact = !flags.allNamespaces && !flags.selector && queries.every(({ name }) => name);
  const references = isExact ? queries : (await find(client, queries)).map(referenceTo);
  return (await client.delete({ references, ignoreNotFound: flags.ignoreNotFound || !isExact })).deleted;
}

async function deleteFiles(
  client: FleetClient,
  files: string[],
  { namespace, ignoreNotFound }: Flags,
): Promise<Reference[]> {
  const { manifests, locate } = await loadManifests(files, { namespace, namesOnly: true });
  try {
    const references = manifests.map((manifest, at) =>
      within([at], () => {
        const { kind, metadata } = parseShape(named, manifest);
        return { kind: within(["kind"], () => findKind(kind)), ...metadata };
      }),
    );
    return (await client.delete({ references, ignoreNotFound })).deleted;
  } catch (error) {
    throw locate(error);
  }
}
