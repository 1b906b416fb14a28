import type { Command } from "commander";
import { jsonSchemaOf } from "../../resources/json-schema.ts";
import { findKind, KIND_NAMES, KINDS } from "../../resources/kinds.ts";
import { formatData } from "../print/data.ts";

export function define(command: Command): void {
  command
    .description("print a JSON Schema of manifests, for an editor")
    .argument("[kind...]", "only these kinds")
    .addHelpText("after", "\nExample:\n  p4fleet schema > p4fleet.schema.json")
    .action((written: string[]) => {
      const kinds = written.length > 0 ? written.map(findKind) : KIND_NAMES.filter((kind) => KINDS[kind].spec);
      console.log(formatData(jsonSchemaOf(kinds), "json"));
    });
}
