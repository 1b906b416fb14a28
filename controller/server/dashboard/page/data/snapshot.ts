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

/** The fleet as a token sees it. A kind that the token is refused is absent. */
export type Snapshot = { readonly [K in ShownKind]?: readonly ResourceOf<K>[] };

export const choiceOf = ({ kind, metadata }: Resource): { kind: string; name: string } => ({
  kind,
  name: qualified(metadata),
});

export function named<R extends Resource>(resources: readonly R[] | undefined, name: string): R | undefined {
  return resources?.find(({ metadata }) => qualified(metadata) === name);
}

export const shortName = (name: string): string => name.replace(new RegExp(`^${DEFAULT_NAMESPACE}/`), "");
