import { z } from "zod";
import { invalid, within } from "../base/fleet-error.ts";
import { type AnyResource, findKind, KINDS } from "./kinds.ts";
import { parseShape } from "./parse-shape.ts";
import { API_VERSION, DEFAULT_NAMESPACE, type Draft, labels, name, optionalOrEmpty } from "./resource.ts";

export const IML_VERSIONS = ["core.loom.io/v1alpha1", "scheduling.loom.io/v1alpha1"];

/** What the controller fills in is ignored, so that the output of `get` can be applied. */
const ignored = z.unknown().optional();

export const envelope = z.strictObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.strictObject({
    name,
    namespace: optionalOrEmpty(name),
    labels: labels.optional(),
    annotations: labels.optional(),
    uid: ignored,
    generation: ignored,
    resourceVersion: ignored,
    creationVersion: ignored,
    creationTimestamp: ignored,
    changedBy: ignored,
    changedByTenant: ignored,
    deletionTimestamp: ignored,
    ownerReferences: ignored,
    managedFields: ignored,
    selfLink: ignored,
  }),
  spec: ignored,
  status: ignored,
});

/** Checks all that a manifest can be checked for on its own, and fills in its defaults. */
export function parseManifest(document: unknown): Draft<AnyResource> {
  const { apiVersion, kind: written, metadata, spec = {} } = parseShape(envelope, document);
  const kind = within(["kind"], () => findKind(written));
  const definition = KINDS[kind];
  if (!definition.spec) throw invalid(`only the controller makes a ${kind}; remove this one`, ["kind"]);
  if (apiVersion !== API_VERSION && !(definition.inIml && IML_VERSIONS.includes(apiVersion))) {
    throw invalid(`${apiVersion} is not an apiVersion of ${kind}; write ${API_VERSION}`, ["apiVersion"]);
  }
  const schema: z.ZodType = definition.spec;
  return {
    kind,
    metadata: {
      name: metadata.name,
      namespace: definition.namespaced ? (metadata.namespace ?? DEFAULT_NAMESPACE) : undefined,
      labels: metadata.labels,
      annotations: metadata.annotations,
    },
    spec: within(["spec"], () => parseShape(schema, spec)),
    status: definition.status,
  } as Draft<AnyResource>;
}
