import { z } from "zod";
import { FleetError } from "../base/fleet-error.ts";

export const API_VERSION = "p4fleet/v1";
export const DEFAULT_NAMESPACE = "default";

/** Names one resource. A cluster-wide one has no namespace. */
export interface Reference<Kind extends string = string> {
  readonly kind: Kind;
  readonly name: string;
  readonly namespace?: string | undefined;
}

export type Labels = Readonly<Record<string, string>>;

export interface Metadata {
  readonly name: string;
  readonly namespace?: string | undefined;
  readonly labels?: Labels | undefined;
  readonly annotations?: Labels | undefined;
  readonly uid: string;
  /** Counts the changes that users have made to `spec`. */
  readonly generation: number;
  /** The store's revision at the last change of any sort. */
  readonly resourceVersion: number;
  /** The store's revision at creation, which orders submissions. */
  readonly creationVersion: number;
  readonly creationTimestamp: string;
  /** The name of the token with which a user last changed it. */
  readonly changedBy?: string | undefined;
  /** Set for good once a tenant has changed or scaled a workload that preempts. It then needs a quota to evict elsewhere. */
  readonly changedByTenant?: true | undefined;
  /** Set on a replica that is being retired: it gets no new routes, and goes when the old ones have. */
  readonly deletionTimestamp?: string | undefined;
  /** The resource that made this one, and that takes it along when it is deleted. */
  readonly ownerReferences?: readonly { kind: string; name: string; uid: string }[] | undefined;
}

/** What is stored. It is never changed in place. */
export interface Resource<Kind extends string = string, Spec = unknown, Status = unknown> {
  readonly apiVersion: typeof API_VERSION;
  readonly kind: Kind;
  readonly metadata: Metadata;
  readonly spec: Spec;
  readonly status: Status;
}

/** A resource that has yet to be given its identity. */
export type Draft<R extends Resource> = R extends unknown
  ? Omit<R, "apiVersion" | "metadata"> & {
      readonly metadata: Pick<
        Metadata,
        "name" | "namespace" | "labels" | "annotations" | "ownerReferences" | "changedBy"
      >;
    }
  : never;

export const NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]*";

export const name = z
  .string()
  .max(253, "a name has at most 253 characters; shorten it")
  .regex(new RegExp(`^${NAME_PATTERN}$`), {
    error: ({ input }) => `${JSON.stringify(input)} is not a name; use letters, digits, _, . and -`,
  });

/** YAML reads `zone: 1` as a number, and whoever wrote it meant text. */
const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
export const labels = z.record(z.string().min(1), text);

/** An optional field for which, as in Kubernetes, "" means unset. */
export const optionalOrEmpty = <T extends z.ZodType>(schema: T): z.ZodOptional<z.ZodType<z.output<T> | undefined>> =>
  z.union([schema, z.literal("").transform(() => undefined)]).optional();

export function referenceTo<K extends string>(resource: {
  kind: K;
  metadata: Pick<Metadata, "name" | "namespace">;
}): Reference<K> {
  return { kind: resource.kind, name: resource.metadata.name, namespace: resource.metadata.namespace };
}

/** A name that is unique within its kind. */
export function qualified({ name, namespace }: Omit<Reference, "kind">): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** A name that is unique in the store. */
export function keyOf(reference: Reference): string {
  return `${reference.kind}/${qualified(reference)}`;
}

export function notFound({ kind, name, namespace }: Reference): FleetError {
  return new FleetError(
    "not_found",
    `there is no ${kind} called ${name}${namespace ? ` in namespace ${namespace}` : ""}`,
  );
}

export function ownedBy({ kind, metadata: { name, uid } }: Resource): Metadata["ownerReferences"] {
  return [{ kind, name, uid }];
}

/** Orders text by code unit, which no locale changes. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export const byName = (a: Resource, b: Resource): number => compareText(qualified(a.metadata), qualified(b.metadata));

/** All that one step of the controller writes bears the same time, and shares its text. */
let lastTime = { ms: Number.NaN, text: "" };

/** RFC 3339 in UTC, with milliseconds only when there are some. */
export function formatTime(ms: number): string {
  if (ms !== lastTime.ms) lastTime = { ms, text: new Date(ms).toISOString().replace(".000Z", "Z") };
  return lastTime.text;
}

/** How output names a resource, in a form that commands take back. */
export const label = ({ kind, name }: Reference): string => `${kind.toLowerCase()}/${name}`;
