import { isMapping, type Located, type Manifest } from "./documents.ts";

const IML_GROUP = /^\w+\.loom\.io\//;
/** IML's kinds that p4fleet lacks, and what does their job here. */
const COUNTERPARTS = new Map([
  ["Application", "give its port an Endpoint"],
  ["ServiceChain", "write a ServiceGraph"],
  ["BMv2Target", "start a switch and its agent"],
  ["P4Target", "an agent registers its own"],
  ["LoomNode", "an agent registers its own target"],
]);

const textIn = (value: unknown): string => (typeof value === "string" ? value : "");

/**
 * Takes from one file what p4fleet has a use for. IML's files mix NFs with its other kinds and with plain Kubernetes
 * ones, which are listed in `warnings`. A file with nothing of IML's is left alone, so its mistakes are still refused.
 */
export function fromIml(manifests: readonly Located<Manifest>[], warnings: string[]): readonly Located<Manifest>[] {
  if (!manifests.some(({ value }) => IML_GROUP.test(textIn(value.apiVersion)))) return manifests;
  return manifests.flatMap((manifest) => {
    const [apiVersion, kind] = [textIn(manifest.value.apiVersion), textIn(manifest.value.kind)];
    const isIml = IML_GROUP.test(apiVersion);
    const isKubernetes = /^(v1$|(apps|batch|policy|autoscaling)\/|[\w.-]+\.(k8s|cncf)\.io\/)/.test(apiVersion);
    const reason = isIml ? COUNTERPARTS.get(kind) : isKubernetes && "give it to kubectl";
    if (!reason) return [isIml ? withPriorities(withoutTemplateName(manifest), warnings) : manifest];
    const name = textIn(Object(manifest.value.metadata).name);
    warnings.push(`${manifest.locate([])}: skipped ${kind} ${name} (${apiVersion}); ${reason}`);
    return [];
  });
}

/** A replica is named after its owner, in IML as here. */
function withoutTemplateName(manifest: Located<Manifest>): Located<Manifest> {
  const { spec } = manifest.value;
  if (!isMapping(spec) || !isMapping(spec.template) || !isMapping(spec.template.metadata)) return manifest;
  const { name: _name, namespace: _namespace, ...metadata } = spec.template.metadata;
  return { ...manifest, value: { ...manifest.value, spec: { ...spec, template: { ...spec.template, metadata } } } };
}

/** IML's entries have no priority, which P4Runtime needs for these matches. The earlier entry wins. */
function withPriorities(manifest: Located<Manifest>, warnings: string[]): Located<Manifest> {
  const { spec } = manifest.value;
  if (!isMapping(spec) || !isMapping(spec.tables)) return manifest;
  const isRanked = (field: unknown): boolean => /^(ternary|range|optional)$/i.test(textIn(Object(field).type));
  const tables = Object.entries(spec.tables).map(([name, table]) => {
    if (!isMapping(table) || !Array.isArray(table.entries) || !table.entries.every(isMapping)) return [name, table];
    const { entries } = table;
    const needsThem = entries.some(({ matchFields }) => Array.isArray(matchFields) && matchFields.some(isRanked));
    if (!needsThem || entries.some((entry) => "priority" in entry)) return [name, table];
    if (entries.length > 1) {
      warnings.push(`${manifest.locate(["spec", "tables", name])}: ${name} has no priorities, so earlier entries win`);
    }
    return [name, { ...table, entries: entries.map((entry, at) => ({ ...entry, priority: entries.length - at })) }];
  });
  return { ...manifest, value: { ...manifest.value, spec: { ...spec, tables: Object.fromEntries(tables) } } };
}
