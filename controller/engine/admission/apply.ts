import { invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { type Draft, keyOf, type Reference, referenceTo } from "../../../resources/resource.ts";
import { withinQuotas } from "../../reconcilers/quotas/quota.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Context } from "./admission.ts";
import { refuseIfOwned } from "./admission.ts";
import { admissionOf } from "./admissions.ts";
import { parseEdited } from "./parse-edited.ts";
import { checkCopy } from "./stale-copy.ts";

export interface Applied {
  readonly results: { reference: Reference; outcome: "created" | "configured" | "unchanged" }[];
  readonly warnings: string[];
}

export interface ApplyOptions {
  readonly ifUnchanged?: boolean | undefined;
  /** What `prepare` has made of the same manifests. */
  readonly prepared?: readonly Draft<AnyResource>[];
}

/** Writes all of the manifests to the fleet, or none. A refusal's path starts with the index of its manifest. */
export function apply(
  fleet: Fleet,
  manifests: readonly unknown[],
  changedBy?: string,
  { ifUnchanged = false, prepared = [] }: ApplyOptions = {},
): Applied {
  const seen = new Set<string>();
  const drafts = manifests.map((manifest, at) => {
    const draft = prepared[at] ?? within([at], () => parseEdited(fleet, manifest));
    if (seen.size === seen.add(keyOf(referenceTo(draft))).size) {
      throw invalid(`${draft.kind} ${draft.metadata.name} is given twice; keep one`, [at, "metadata", "name"]);
    }
    return draft;
  });

  return withinQuotas(fleet, drafts.map(referenceTo), () => {
    const writes = drafts.map((draft, at) => within([at], () => write(fleet, draft, changedBy)));
    const warnings = new Set<string>();
    const context: Context = { fleet, warn: (message) => warnings.add(message) };
    for (const [at, { resource, previous }] of writes.entries()) {
      const warning = within([at], () => checkCopy(manifests[at], resource, previous, ifUnchanged));
      if (warning) warnings.add(warning);
    }
    // Configs go first: when one does not fit its NF, the line to show is the config's.
    const isConfig = ([, { resource }]: [number, Write]): number => Number(resource.kind === "NetworkFunctionConfig");
    for (const [at, { resource, previous }] of [...writes.entries()].sort((a, b) => isConfig(b) - isConfig(a))) {
      within([at], () => admissionOf(resource.kind).check?.(resource, context, previous));
    }
    const results = writes.map(({ resource, previous }): Applied["results"][number] => ({
      reference: referenceTo(resource),
      outcome: !previous ? "created" : previous === resource ? "unchanged" : "configured",
    }));
    return { results, warnings: [...warnings] };
  });
}

interface Write {
  readonly resource: AnyResource;
  readonly previous: AnyResource | undefined;
}

function write(fleet: Fleet, draft: Draft<AnyResource>, changedBy: string | undefined): Write {
  const { name, namespace, labels, annotations } = draft.metadata;
  const previous = fleet.get(draft.kind, name, namespace);
  const written = previous
    ? ({ ...previous, metadata: { ...previous.metadata, labels, annotations }, spec: draft.spec } as AnyResource)
    : fleet.identify<AnyResource>({ ...draft, metadata: { name, namespace, labels, annotations, changedBy } });
  const merged = admissionOf(written.kind).merge?.(written, previous) ?? written;
  if (previous && !same(writtenPartOf(merged), writtenPartOf(previous)))
    refuseIfOwned(previous, "edit that, or choose another name", ["metadata", "name"]);
  if (!previous || same(merged.spec, previous.spec)) return { resource: fleet.put(merged), previous };

  const metadata = { ...merged.metadata, generation: previous.metadata.generation + 1 };
  return { resource: fleet.put({ ...merged, metadata }), previous };
}

const writtenPartOf = ({ spec, metadata: { labels = {}, annotations = {} } }: AnyResource): unknown => [
  spec,
  labels,
  annotations,
];
