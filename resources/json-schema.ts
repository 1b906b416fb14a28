import { z } from "zod";
import { KINDS, type KindName } from "./kinds.ts";
import { envelope, IML_VERSIONS } from "./manifest.ts";
import { API_VERSION } from "./resource.ts";

type Schema = z.core.JSONSchema.BaseSchema;

/** Fields that the CLI reads, and that never reach the controller's schemas. */
const READ_BY_THE_CLI: Record<string, Record<string, Schema>> = {
  p4File: { controlPlane: { description: "IML's control plane container, which is skipped" } },
  multicastGroups: { runtimeFile: { type: "string", description: "A runtime JSON file of the P4 tutorials" } },
};

function convert(schema: z.ZodType): Schema {
  const { $schema: _, ...converted } = z.toJSONSchema(schema, {
    io: "input",
    target: "draft-7",
    override({ jsonSchema: { properties } }) {
      for (const key of Object.keys(properties ?? {})) Object.assign(properties ?? {}, READ_BY_THE_CLI[key]);
    },
  });
  return converted;
}

/** A JSON Schema for editors, that takes a manifest of any of these kinds. It checks shapes, and not references. */
export function jsonSchemaOf(kinds: readonly KindName[]): Schema {
  const common = convert(envelope);
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "p4fleet manifest",
    ...common,
    properties: {
      ...common.properties,
      apiVersion: { enum: [API_VERSION, ...IML_VERSIONS] },
      kind: { enum: [...kinds] },
    },
    allOf: kinds.map((kind) => ({
      if: { properties: { kind: { const: kind } }, required: ["kind"] },
      // biome-ignore lint/suspicious/noThenProperty: JSON Schema's keyword
      then: { properties: { spec: convert(KINDS[kind].spec ?? z.never()) } },
    })),
  };
}
