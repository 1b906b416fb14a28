import { within } from "../../../base/fleet-error.ts";
import type { Edit, EditOf } from "../../../resources/edit.ts";
import type { AnyResource, KindName } from "../../../resources/kinds.ts";
import { notFound, type Reference, referenceTo } from "../../../resources/resource.ts";
import { withinQuotas } from "../../reconcilers/quotas/quota.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { EditContext } from "./admission.ts";
import type { Applied } from "./apply.ts";
import { scale } from "./edits/deployment.ts";
import { addEntry, deleteEntry } from "./edits/entry.ts";
import { label } from "./edits/label.ts";
import { cordon, drain, taint } from "./edits/target.ts";
import { undo } from "./edits/undo.ts";

type Editors = { [Verb in Edit["verb"]]: (resource: AnyResource, edit: EditOf<Verb>, context: EditContext) => void };

const EDITORS: Editors = { scale, undo, cordon, drain, label, taint, addEntry, deleteEntry };

/** Makes one edit to all of the resources, or to none. */
export function applyEdit<Verb extends Edit["verb"]>(
  fleet: Fleet,
  references: readonly Reference<KindName>[],
  edit: EditOf<Verb> & { verb: Verb },
): Applied {
  const warnings = new Set<string>();
  const others: Applied["results"] = [];
  const context: EditContext = {
    fleet,
    warn: (message) => warnings.add(message),
    alsoChanged: (resource) => others.push({ reference: referenceTo(resource), outcome: "configured" }),
  };
  const results = withinQuotas(fleet, references, () =>
    references.map((reference, at) =>
      within([at], (): Applied["results"][number] => {
        const resource = fleet.get(reference.kind, reference.name, reference.namespace);
        if (!resource) throw notFound(reference);
        const { revision } = fleet;
        const editor: Editors[Verb] = EDITORS[edit.verb as Verb];
        editor(resource, edit, context);
        return { reference, outcome: fleet.revision === revision ? "unchanged" : "configured" };
      }),
    ),
  );
  return { results: [...results, ...others], warnings: [...warnings] };
}
