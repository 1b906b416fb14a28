import type { Command } from "commander";
import { connect } from "../client.ts";
import { type ClientFlags, filesFlag, timeoutFlag, withClientFlags } from "../flags.ts";
import { loadManifests } from "../input/manifests.ts";
import { label } from "../queries.ts";
import { waitUntilInEffect } from "../waiting.ts";

interface Flags extends ClientFlags {
  filename: string[];
  wait?: true;
  timeout: number;
}

export function define(command: Command): void {
  withClientFlags(command)
    .description("create or update the resources in manifests, all of them or none")
    .addOption(filesFlag().makeOptionMandatory())
    .option("--wait", "return when the switches hold them")
    .addOption(timeoutFlag())
    .addHelpText("after", "\nExample:\n  p4fleet apply -f examples/lab/chain.yaml --wait")
    .action(apply);
}

async function apply(flags: Flags): Promise<void> {
  const { manifests, programs, warnings, locate } = await loadManifests(flags.filename, flags);
  const client = connect(flags);
  const resources = manifests.map((manifest) => JSON.stringify(manifest));
  const answer = await client.apply({ resources, programs }).catch((error: unknown) => {
    throw locate(error);
  });
  for (const warning of [...warnings, ...answer.warnings]) console.error(`warning: ${warning}`);
  const results = answer.results.flatMap(({ reference, outcome }) => (reference ? [{ reference, outcome }] : []));
  console.log(results.map(({ reference, outcome }) => `${label(reference)} ${outcome}`).join("\n"));
  if (flags.wait)
    await waitUntilInEffect(
      client,
      results.map(({ reference }) => reference),
      flags.timeout,
    );
}
