import type { Importer } from "./importer.ts";
import { tosca } from "./tosca.ts";

/** By the name that `--format` takes. Without that flag, the first to recognize a file reads it. */
export const IMPORTERS: Readonly<Record<string, Importer>> = { tosca };
