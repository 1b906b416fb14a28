import { FleetError, within } from "../../../base/fleet-error.ts";
import type { Steps } from "../../../base/slices.ts";
import { type EntriesConfig, type EntryConfig, entryConfig } from "../../../p4/entries/config.ts";
import { checkEntryCount } from "../../../p4/entries/encode.ts";
import { commonEnds, sharingEntries } from "../../../p4/entries/share.ts";
import { findObject } from "../../../p4/p4info/lookup.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { parseManifest } from "../../../resources/manifest.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { type Draft, qualified } from "../../../resources/resource.ts";
import { functionSpecsOf } from "../../reconcilers/quotas/usage.ts";
import { eachRun } from "../../state/entry-runs.ts";
import type { Fleet } from "../../state/fleet.ts";
import { specsUsing } from "../../state/functions.ts";
import type { Programs } from "../../state/programs.ts";
import { parseEdited } from "./parse-edited.ts";

/*
 * An apply is one transaction, during which the controller answers no one. Most of its cost needs no transaction:
 * parsing the manifests, and encoding large tables. That is done here beforehand, in steps. It changes nothing, and
 * the fleet may change meanwhile: `apply` then finds less in the caches, and is no less right.
 */

/** A table with more entries than this is taken in steps of about this many. */
const STEP_ENTRIES = 512;

/** Returns the drafts for `apply`, or refuses a manifest as it would. `programs` has those of the request too. */
export function* prepare(fleet: Fleet, manifests: readonly unknown[], programs: Programs): Steps<Draft<AnyResource>[]> {
  const drafts: Draft<AnyResource>[] = [];
  for (const [at, manifest] of manifests.entries()) {
    if (at > 0) yield;
    const large = largeTablesOf(manifest);
    if (large.length > 0) drafts.push(yield* parseLarge(fleet, manifest, at, large));
    else drafts.push(within([at], () => parseEdited(fleet, manifest)));
  }
  for (const [config, p4File] of usesOf(fleet, drafts)) yield* encodeAhead(config, p4File, programs);
  return drafts;
}

function largeTablesOf(manifest: unknown): [name: string, entries: unknown[]][] {
  const { kind, spec } = Object(manifest);
  if (kind !== "NetworkFunctionConfig" || Array.isArray(spec?.tables)) return [];
  return Object.entries(Object(spec?.tables)).flatMap(([name, table]): [string, unknown[]][] => {
    const { entries } = Object(table);
    return Array.isArray(entries) && entries.length > STEP_ENTRIES ? [[name, entries]] : [];
  });
}

/** Like `parseEdited`, it does not check again the entries at either end of a table that the stored config has. */
function* parseLarge(
  fleet: Fleet,
  manifest: unknown,
  at: number,
  large: readonly [string, unknown[]][],
): Steps<Draft<AnyResource>> {
  const { spec } = Object(manifest);
  const emptied = Object.fromEntries(large.map(([name]) => [name, { ...spec.tables[name], entries: [] }]));
  const rest = { ...Object(manifest), spec: { ...spec, tables: { ...spec.tables, ...emptied } } };
  const draft = within([at], () => parseManifest(rest));
  if (draft.kind !== "NetworkFunctionConfig") return draft;
  const stored = fleet.get(draft.kind, draft.metadata.name, draft.metadata.namespace)?.spec;
  const storedTables = new Map(Object.entries(stored?.tables ?? {}));
  const tables = new Map(Object.entries(draft.spec.tables ?? {}));
  for (const [name, written] of large) {
    const old = storedTables.get(name)?.entries ?? [];
    const { start, end } = commonEnds(written, old);
    const middle: EntryConfig[] = [];
    for (let index = start; index < written.length - end; index++) {
      middle.push(
        within([at, "spec", "tables", name, "entries", index], () => parseShape(entryConfig, written[index])),
      );
      if (middle.length % STEP_ENTRIES === 0) yield;
    }
    const table = tables.get(name);
    if (table) table.entries = old.slice(0, start).concat(middle, old.slice(old.length - end));
    yield;
  }
  // Encoded runs are found again by their entries' identity, so these must be the objects that will be stored.
  return stored ? { ...draft, spec: sharingEntries(draft.spec, stored) } : draft;
}

/** Each config that the drafts change or name, with the programs for which it will be encoded. */
function usesOf(fleet: Fleet, drafts: readonly Draft<AnyResource>[]): [config: EntriesConfig, p4File: string][] {
  const configs = new Map(
    drafts.flatMap((draft) =>
      draft.kind === "NetworkFunctionConfig" ? [[qualified(draft.metadata), draft.spec]] : [],
    ),
  );
  const uses = new Map<EntriesConfig, Set<string>>();
  const note = (config: EntriesConfig | undefined, p4File: string): unknown =>
    config && uses.set(config, (uses.get(config) ?? new Set<string>()).add(p4File));
  for (const [name, config] of configs) for (const { spec } of specsUsing(fleet, name)) note(config, spec.p4File);
  for (const draft of drafts) {
    const { namespace } = draft.metadata;
    for (const { configRef, p4File } of functionSpecsOf(draft as AnyResource)) {
      if (!configRef) continue;
      const { name } = configRef;
      note(
        configs.get(qualified({ name, namespace })) ?? fleet.get("NetworkFunctionConfig", name, namespace)?.spec,
        p4File,
      );
    }
  }
  return [...uses].flatMap(([config, files]) => [...files].map((file): [EntriesConfig, string] => [config, file]));
}

/** Fills the cache of encoded runs. What does not fit is left for admission, which says why. */
function* encodeAhead(config: EntriesConfig, p4File: string, programs: Programs): Steps<void> {
  try {
    for (const [name, { entries = [] }] of Object.entries(config.tables ?? {})) {
      if (entries.length <= STEP_ENTRIES) continue;
      const { p4info } = programs.resolve(p4File);
      const table = findObject(p4info.tables, name, "table");
      checkEntryCount(table, entries.length);
      for (const _run of eachRun(p4info, table, entries)) yield;
    }
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
  }
}
