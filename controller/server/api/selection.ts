import { type AnyResource, KINDS, type KindName } from "../../../resources/kinds.ts";
import { byName, notFound, type Reference } from "../../../resources/resource.ts";
import { meets, parseSelector, type Requirement } from "../../../resources/selector.ts";
import type { WatchCache } from "../../store/watch-cache.ts";
import type { Scope } from "../security/scope.ts";

/** The resources that a call names, as its caller sees them. An empty name or namespace stands for all. */
export class Selection {
  readonly reference: Reference<KindName>;
  readonly #requirements: Requirement[];

  constructor(
    private readonly scope: Scope,
    written: Partial<Reference> | undefined,
    selector = "",
  ) {
    this.reference = scope.reading(written);
    this.#requirements = parseSelector(selector);
  }

  /** A resource as the caller sees it, or undefined if it is not selected. */
  pick(resource: AnyResource | undefined): AnyResource | undefined {
    const { kind, name, namespace } = this.reference;
    const isSelected =
      resource?.kind === kind &&
      (!name || resource.metadata.name === name) &&
      (!namespace || resource.metadata.namespace === namespace) &&
      this.#requirements.every((requirement) => meets(resource.metadata.labels, requirement));
    return isSelected ? this.scope.view(resource) : undefined;
  }

  /** The selected resources, in order of name. */
  in(watchCache: WatchCache): AnyResource[] {
    const { kind, name, namespace } = this.reference;
    const isOne = name && (namespace || !KINDS[kind].namespaced);
    const candidates = isOne ? [watchCache.get(kind, name, namespace)] : watchCache.list(kind);
    return candidates.flatMap((resource) => this.pick(resource) ?? []).sort(byName);
  }

  /** Like `in`, but a name that matches nothing is refused. */
  requireIn(watchCache: WatchCache): AnyResource[] {
    const found = this.in(watchCache);
    if (found.length === 0 && this.reference.name) throw notFound(this.reference);
    return found;
  }
}
