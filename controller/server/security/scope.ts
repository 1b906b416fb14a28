import { type FieldPath, FleetError, within } from "../../../base/fleet-error.ts";
import { digestOf } from "../../../p4/program.ts";
import { type AnyResource, findKind, KINDS, type KindName } from "../../../resources/kinds.ts";
import { type Move, planOf } from "../../../resources/move-plan.ts";
import type { P4TargetStatus } from "../../../resources/p4-target.ts";
import { DEFAULT_NAMESPACE, type Reference } from "../../../resources/resource.ts";
import type { Preview } from "../../engine/plan/dry-run.ts";
import { functionSpecsOf, WITH_PROGRAMS } from "../../reconcilers/quotas/usage.ts";
import { digestPartOf, unknownDigest } from "../../state/programs.ts";
import { digestsIn } from "../../store/records.ts";
import type { WatchCache } from "../../store/watch-cache.ts";
import type { Caller } from "./credentials.ts";

/** What tenants may do beyond reading and writing their own namespace's resources. */
const SHARED_READING: readonly KindName[] = ["P4Target", "Link"];
const ADMINS_WRITE: readonly KindName[] = ["Endpoint", "ResourceQuota", "Event"];

/** A reference as it comes over the wire, where empty text stands for none. */
type Written = Partial<Reference> | undefined;

/** What one caller may see and change. Admins and viewers see everything; the Authorizer keeps viewers from writing. */
export class Scope {
  /** A tenant's namespace, or undefined for an admin or a viewer. */
  readonly tenant: string | undefined;

  constructor(readonly caller: Caller) {
    this.tenant = caller.role === "admin" || caller.role === "viewer" ? undefined : (caller.namespace ?? "");
  }

  /** Checks the reference of a read. An empty name means every name, and no namespace all that the caller may see. */
  reading(written: Written): Reference<KindName> {
    const kind = findKind(written?.kind ?? "");
    if (this.tenant !== undefined && !KINDS[kind].namespaced && !SHARED_READING.includes(kind)) {
      throw this.denied(`only an admin may read a ${kind}`);
    }
    const namespace = KINDS[kind].namespaced ? this.#namespaceOf(written?.namespace) : undefined;
    return { kind, name: written?.name ?? "", namespace };
  }

  /** Checks the reference of a write, which names exactly one resource. */
  writing(written: Written): Reference<KindName> {
    const { kind, name, namespace = DEFAULT_NAMESPACE } = this.reading(written);
    if (this.tenant !== undefined && (!KINDS[kind].namespaced || ADMINS_WRITE.includes(kind))) {
      throw this.denied(`only an admin may change a ${kind}`);
    }
    return { kind, name, namespace: KINDS[kind].namespaced ? namespace : undefined };
  }

  /** A resource as this caller sees it, if at all. */
  view(resource: AnyResource): AnyResource | undefined {
    if (this.tenant === undefined) return resource;
    // Events of targets and links are kept in the default namespace, which may be a tenant's.
    if (resource.kind === "Event") return resource.involvedObject.namespace === this.tenant ? resource : undefined;
    // Tenants are not shown a switch's address, because whoever reaches a switch can program it.
    if (resource.kind === "P4Target") return { ...resource, status: withoutAddresses(resource.status) };
    const plan = planOf(resource);
    if (!plan) return resource;
    const steps = plan.steps.map((moves) => moves.map((move) => ({ ...this.#shown(move), uid: "" })));
    return { ...resource, status: { ...resource.status, moves: { ...plan, steps } } } as AnyResource;
  }

  /** Puts a tenant's manifests in its namespace, and refuses those that are not its to write. */
  manifests(
    manifests: readonly unknown[],
    uploaded: readonly Uint8Array[],
    watchCache: WatchCache,
  ): readonly unknown[] {
    if (this.tenant === undefined) return manifests;
    const own = new Set(uploaded.map(digestOf));
    let stored: Set<string> | undefined;
    return manifests.map((manifest, at) =>
      within([at], () => {
        const { kind, metadata, spec } = Object(manifest);
        if (typeof kind !== "string" || typeof metadata !== "object" || metadata === null) return manifest;
        const { namespace } = within(["kind"], () => this.writing({ kind, namespace: metadata.namespace }));
        for (const digest of digestsIn(JSON.stringify(spec ?? {})).filter((each) => !own.has(each))) {
          stored ??= this.#storedDigests(watchCache);
          if (!stored.has(digest)) throw unknownDigest(digest);
        }
        return { ...Object(manifest), metadata: { ...metadata, namespace } };
      }),
    );
  }

  /** A dry run's outcome, without what would happen to others. */
  preview(plan: Preview): Preview {
    if (this.tenant === undefined) return plan;
    const own = <T extends { namespace: string }>(items: readonly T[]): T[] =>
      items.filter(({ namespace }) => namespace === this.tenant);
    const isOwn = (name: string): boolean => name.startsWith(`${this.tenant}/`);
    const roomMade = own(plan.roomMade ?? []).map((each) => ({
      ...each,
      moves: each.moves.map((move) => this.#shown(move)),
    }));
    return {
      placements: own(plan.placements),
      pending: own(plan.pending),
      graphs: own(plan.graphs),
      roomMade: roomMade.length > 0 ? roomMade : undefined,
      removals: own(plan.removals),
      entries: own(plan.entries),
      rules: own(plan.rules),
      transfers: own(plan.transfers),
      stateLosses: own(plan.stateLosses),
      relinks: plan.relinks.map(({ target, resets, holds }) => ({
        target,
        resets: resets.filter(isOwn),
        holds: holds.filter(isOwn),
      })),
    };
  }

  denied(why: string, path: FieldPath = []): FleetError {
    return new FleetError(
      "permission_denied",
      `permission denied: ${why}, and token ${this.caller.name} is for namespace ${this.tenant}`,
      path,
    );
  }

  /** A tenant is told that others' NFs move for its sake, and not whose they are. */
  #shown<M extends Omit<Move, "uid">>(move: M): M {
    return move.namespace === this.tenant ? move : { ...move, namespace: "", name: "" };
  }

  #namespaceOf(written: string | undefined): string | undefined {
    if (this.tenant === undefined) return written || undefined;
    if (written && written !== this.tenant) throw this.denied(`this is in namespace ${written}`);
    return this.tenant;
  }

  /** The programs that the tenant already uses. Knowing a digest must not be enough to run another tenant's program. */
  #storedDigests(watchCache: WatchCache): Set<string> {
    const resources = WITH_PROGRAMS.flatMap((kind) =>
      watchCache.list(kind).filter(({ metadata }) => metadata.namespace === this.tenant),
    );
    return new Set(resources.flatMap(functionSpecsOf).map(({ p4File }) => digestPartOf(p4File)));
  }
}

function withoutAddresses(status: P4TargetStatus): P4TargetStatus {
  const conditions = status.conditions.map((condition) => ({ ...condition, message: undefined }));
  return { ...status, switch: undefined, conditions };
}
