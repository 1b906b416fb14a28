import { FleetError } from "../../../base/fleet-error.ts";
import { commonEnds } from "../../../p4/entries/share.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { parseManifest } from "../../../resources/manifest.ts";
import { DEFAULT_NAMESPACE, type Draft } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";

/** Parses a manifest. Of a stored config's tables it checks only the part that was edited, which is often very little. */
export function parseEdited(fleet: Fleet, manifest: unknown): Draft<AnyResource> {
  const { kind, metadata, spec } = Object(manifest);
  const { name, namespace = DEFAULT_NAMESPACE } = Object(metadata);
  const isNamed = kind === "NetworkFunctionConfig" && typeof name === "string" && typeof namespace === "string";
  const stored = isNamed ? fleet.get("NetworkFunctionConfig", name, namespace) : undefined;
  const known = Object.entries(stored?.spec.tables ?? {}).flatMap(([table, { entries: old }]) => {
    const written: unknown = spec?.tables?.[table]?.entries;
    if (!old || !Array.isArray(written) || Array.isArray(spec.tables)) return [];
    const { start, end } = commonEnds(written, old);
    const middle = written.slice(start, written.length - end);
    return { table, before: old.slice(0, start), middle, after: old.slice(old.length - end) };
  });
  if (known.length === 0) return parseManifest(manifest);

  const tables = { ...spec.tables };
  for (const { table, middle } of known) tables[table] = { ...tables[table], entries: middle };
  try {
    const draft = parseManifest({ ...Object(manifest), spec: { ...spec, tables } });
    for (const { table, before, after } of known) {
      const parsed = draft.kind === "NetworkFunctionConfig" ? draft.spec.tables?.[table] : undefined;
      if (parsed) parsed.entries = before.concat(parsed.entries ?? [], after);
    }
    return draft;
  } catch (error) {
    // The whole manifest is refused too, and with the entry's true index.
    if (error instanceof FleetError) return parseManifest(manifest);
    throw error;
  }
}
