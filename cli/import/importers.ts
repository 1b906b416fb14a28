import type { Importer } from "./importer.ts";
import { nodeLink } from "./labs/node-link.ts";
import { p4app } from "./labs/p4app.ts";
import { tutorials } from "./labs/tutorials.ts";
import { commandFile, runtimeJson } from "./lone-config.ts";
import { tosca } from "./tosca.ts";

/** The importers, by their `--format` names. Without that flag, the first to recognize a file reads it. */
export const IMPORTERS: Readonly<Record<string, Importer>> = {
  tosca,
  p4app,
  "node-link": nodeLink,
  tutorials,
  runtime: runtimeJson,
  commands: commandFile,
};
