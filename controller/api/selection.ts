import type { Reference as WireReference } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { notFound } from "../admission/remove.ts";
import { type AnyResource, findKind, KINDS, type KindName } from "../resources/kinds.ts";
import { byName, DEFAULT_NAMESPACE, type Reference } from "../resources/resource.ts";
import { meets, parseSelector } from "../resources/selector.ts";
import type { Ledger } from "../store/ledger.ts";

/** The one resource that a call names. */
export function referenceIn(wire: WireReference | undefined): Reference<KindName> {
  const kind = findKind(wire?.kind ?? "");
  return {
    kind,
    name: wire?.name ?? "",
    namespace: KINDS[kind].namespaced ? wire?.namespace || DEFAULT_NAMESPACE : undefined,
  };
}

/** The resources that a call names, where an empty name or namespace stands for all. */
export class Selection {
  readonly #reference: Reference<KindName>;
  readonly #anyNamespace: boolean;
  readonly #requirements: ReturnType<typeof parseSelector>;

  constructor(wire: WireReference | undefined, selector = "") {
    this.#reference = referenceIn(wire);
    this.#anyNamespace = !wire?.namespace;
    this.#requirements = parseSelector(selector);
  }

  has({ kind, metadata }: AnyResource): boolean {
    const wanted = this.#reference;
    return (
      kind === wanted.kind &&
      (!wanted.name || metadata.name === wanted.name) &&
      (this.#anyNamespace || metadata.namespace === wanted.namespace) &&
      this.#requirements.every((requirement) => meets(metadata.labels, requirement))
    );
  }

  /** In order of name. */
  in(ledger: Ledger): AnyResource[] {
    const { kind, name, namespace } = this.#reference;
    const candidates =
      name && !this.#anyNamespace ? [ledger.get(kind, name, namespace) ?? []].flat() : ledger.list(kind);
    return candidates.filter((resource) => this.has(resource)).sort(byName);
  }

  /** Like `in`, but a name that matches nothing is refused. */
  requireIn(ledger: Ledger): AnyResource[] {
    const found = this.in(ledger);
    if (found.length === 0 && this.#reference.name) throw notFound(this.#reference);
    return found;
  }
}
