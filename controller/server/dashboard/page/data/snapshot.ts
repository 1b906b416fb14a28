import type { ResourceOf } from "../../../../../resources/kinds.ts";
import { DEFAULT_NAMESPACE, qualified, type Resource } from "../../../../../resources/resource.ts";

export const CLUSTER_KINDS = ["P4Target", "Link"] as const;
export const SHOWN_KINDS = [
  ...CLUSTER_KINDS,
  "Endpoint",
  "NetworkFunction",
  "FlowRule",
  "ServiceGraph",
  "Lease",
  "Event",
] as const;
export type ShownKind = (typeof SHOWN_KINDS)[number];

/** The kinds that take up the room of targets and links. */
export const LOADING_KINDS = ["NetworkFunction", "FlowRule", "ServiceGraph"] as const;

type Lists<Kind extends ShownKind> = { readonly [K in Kind]?: readonly ResourceOf<K>[] };

/** The fleet as a token sees it. A kind that the token is refused is absent. */
export type Snapshot = Lists<ShownKind> & {
  /** Whether the token is a tenant's, so that targets and links may be fuller than they look. */
  readonly isPartial?: boolean | undefined;
  /** In a view of one namespace, those of every namespace that the token may see. */
  readonly everywhere?: Lists<(typeof LOADING_KINDS)[number]> | undefined;
};

export const choiceOf = ({ kind, metadata }: Resource): { kind: string; name: string } => ({
  kind,
  name: qualified(metadata),
});

export function named<R extends Resource>(resources: readonly R[] | undefined, name: string): R | undefined {
  return resources?.find(({ metadata }) => qualified(metadata) === name);
}

/** A replica's name, less the hash of its template. */
export const withoutHash = ({ metadata }: Resource): string =>
  metadata.ownerReferences?.length ? metadata.name.replace(/-[0-9a-f]+(-\d+)$/, "$1") : metadata.name;

export const shortName = (name: string): string => name.replace(new RegExp(`^${DEFAULT_NAMESPACE}/`), "");
