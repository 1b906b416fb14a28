import type { ServiceImpl } from "@connectrpc/connect";
import { within } from "../../../base/fleet-error.ts";
import type { Steps } from "../../../base/slices.ts";
import type { ApplyRequest, FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { edit } from "../../../resources/edit.ts";
import type { AnyResource, KindName } from "../../../resources/kinds.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { DEFAULT_NAMESPACE, notFound } from "../../../resources/resource.ts";
import { type Applied, apply } from "../../engine/admission/apply.ts";
import { applyEdit } from "../../engine/admission/edit.ts";
import { prepare } from "../../engine/admission/prepare.ts";
import { remove } from "../../engine/admission/remove.ts";
import { markTenantsChanges } from "../../engine/admission/tenant-mark.ts";
import { dryRun } from "../../engine/plan/dry-run.ts";
import { proposeRebalance, startRebalance } from "../../engine/plan/rebalance.ts";
import { explain } from "../../scheduler/explain.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { WatchCache } from "../../store/watch-cache.ts";
import { withCheckpointAges } from "../agents/checkpoint-ages.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import type { CallContext, DirectMethod } from "../http/direct-route.ts";
import type { AuditEntry, AuditTrail } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";
import type { Call, RateLimiter } from "../security/rate-limiter.ts";
import { Scope } from "../security/scope.ts";
import type { Writer } from "../writer.ts";
import { inspect } from "./inspect.ts";
import { parseJson, parseResources } from "./parse-json.ts";
import { readRegisters, writeRegisters } from "./registers.ts";
import { Selection } from "./selection.ts";
import { survey, withWritten } from "./survey.ts";
import { watch } from "./watch.ts";

/** Each round of Sync follows one step that waited on the switches. The limit keeps other writers from prolonging it. */
const MAX_SYNC_ROUNDS = 12;

export interface FleetServiceParts {
  readonly writer: Writer;
  readonly watchCache: WatchCache;
  readonly dispatch: Dispatch;
  readonly credentials: Credentials;
  readonly audit: AuditTrail;
  readonly rateLimiter: RateLimiter;
}

const toJson = (resource: AnyResource): string => JSON.stringify(resource);

interface FleetMethods extends ServiceImpl<typeof FleetService> {
  apply: DirectMethod<typeof FleetService.method.apply>;
}

export function fleetService(parts: FleetServiceParts): FleetMethods {
  const { writer, watchCache, dispatch, credentials, audit, rateLimiter } = parts;
  const scopeOf = ({ requestHeader }: CallContext): Scope =>
    new Scope(credentials.authenticate(requestHeader.get("authorization")));

  /** Wraps a method so that it runs within its caller's share of the controller's time. */
  const rateLimited =
    <I, O>(handle: (request: I, scope: Scope, call: Call) => Promise<O>) =>
    (request: I, context: CallContext): Promise<O> => {
      const scope = scopeOf(context);
      const call = { caller: scope.caller, context };
      return rateLimiter.run(call, () => handle(request, scope, call));
    };

  /** Charges the caller for work that a method does after it has waited. */
  const chargedTo =
    (call: Call) =>
    <T>(work: () => T): Promise<T> =>
      rateLimiter.run(call, async () => work());

  /** Makes a change, marks the changed resources with the caller's name, and records them in the audit log. */
  function change({ caller, tenant }: Scope, work: (fleet: Fleet) => Applied, verb?: string): Promise<Applied> {
    const entries: AuditEntry[] = [];
    const write = (fleet: Fleet): Applied => {
      const applied = work(fleet);
      if (tenant !== undefined) markTenantsChanges(fleet, applied);
      for (const { reference, outcome } of applied.results) {
        if (outcome === "unchanged") continue;
        const resource = fleet.get(reference.kind as KindName, reference.name, reference.namespace);
        if (resource && resource.metadata.changedBy !== caller.name)
          fleet.put({ ...resource, metadata: { ...resource.metadata, changedBy: caller.name } });
        entries.push({ verb: verb ?? outcome, ...reference });
      }
      return applied;
    };
    return writer.write(write, () => ({ caller, entries }));
  }

  /** An Apply, in steps. Only the last, which is its transaction, changes anything. */
  function* applying(request: ApplyRequest, scope: Scope, call: Call): Steps<Promise<Applied & { plan?: string }>> {
    const { resources, programs, ifUnchanged } = request;
    const manifests = scope.manifests(yield* parseResources(resources), programs, watchCache);
    if (request.dryRun) {
      const options = { programs, ifUnchanged, isTenants: scope.tenant !== undefined };
      return rateLimiter
        .dryRun(call, (signal) => writer.read((fleet) => dryRun(fleet, manifests, { ...options, signal })))
        .then(({ plan, ...applied }) => ({ ...applied, plan: JSON.stringify(scope.preview(plan)) }));
    }
    // Programs that no resource names are swept from the fleet at every commit, so until the last step a fork holds them.
    const fork = programs.length > 0 ? writer.fleet.programs.fork() : undefined;
    for (const program of programs) fork?.add(program);
    const prepared = yield* prepare(writer.fleet, manifests, fork ?? writer.fleet.programs);
    return change(scope, (fleet) => {
      for (const program of programs) fleet.programs.add(program);
      if (fork) fleet.programs.learnFrom(fork);
      return apply(fleet, manifests, scope.caller.name, { ifUnchanged, prepared });
    });
  }

  return {
    apply: rateLimited((request, scope, call) => rateLimiter.inSlices(call, applying(request, scope, call))),

    delete: rateLimited(async ({ references, ignoreNotFound }, scope) => {
      const allowed = references.map((reference, at) => within([at], () => scope.writing(reference)));
      const deleted = await writer.write(
        (fleet) => remove(fleet, allowed, ignoreNotFound),
        (gone) => ({ caller: scope.caller, entries: gone.map((reference) => ({ ...reference, verb: "deleted" })) }),
      );
      return { deleted };
    }),

    edit: rateLimited(async (request, scope) => {
      const asked = parseShape(edit, parseJson(request.edit));
      const allowed = request.references.map((reference) => scope.writing(reference));
      return change(scope, (fleet) => applyEdit(fleet, allowed, asked), asked.verb);
    }),

    rebalance: rateLimited(async (request, scope, call) => {
      const allowed = request.references.map((reference) => scope.writing(reference));
      const proposals = await rateLimiter.dryRun(call, (signal) =>
        writer.read((fleet) => proposeRebalance(fleet, allowed, signal)),
      );
      const revision = BigInt(watchCache.revision);
      if (!request.dryRun) await change(scope, (fleet) => startRebalance(fleet, proposals), "rebalance");
      return { json: JSON.stringify(proposals.map(({ outcome }) => outcome)), revision };
    }),

    list: rateLimited(async ({ reference, selector }, scope) => {
      const selection = new Selection(scope, reference, selector);
      const resources = selection
        .in(watchCache)
        .map((each) => toJson(each.kind === "NetworkFunction" ? withCheckpointAges(each, dispatch) : each));
      return { resources, revision: BigInt(watchCache.revision), tenant: scope.tenant ?? "" };
    }),

    async *watch({ reference, selector, withoutEntries }, context) {
      const scope = scopeOf(context);
      const pages = watch(watchCache, new Selection(scope, reference, selector), context.signal, { withoutEntries });
      yield* rateLimiter.stream({ caller: scope.caller, context }, pages);
    },

    async sync(_request, { signal }) {
      for (let round = 0, revision = 0; round < MAX_SYNC_ROUNDS; round++) {
        await writer.settled();
        if (revision === watchCache.revision) break;
        revision = watchCache.revision;
        await dispatch.allHold(revision, signal);
      }
      const targets = writer.fleet.list("P4Target").filter(({ status }) => status.mode);
      const names = targets.map(({ metadata }) => metadata.name);
      return { behind: names.filter((name) => !dispatch.sessionOf(name)?.canApply).sort() };
    },

    inspect: rateLimited(async ({ reference, entries, limit }, scope, call) => {
      const selection = new Selection(scope, reference);
      const isTenant = scope.tenant !== undefined;
      if (isTenant && selection.reference.kind === "P4Target")
        throw scope.denied("only an admin may read a target's counters");
      if (isTenant && selection.reference.kind === "Link")
        throw scope.denied("only an admin may read a Link's load, which has every tenant's traffic");
      const charge = chargedTo(call);
      const inspections = await inspect(selection.requireIn(watchCache), dispatch, writer.fleet, {
        isTenant,
        limit: limit || undefined,
        charge,
      });
      // Entries that have counters are returned even if the caller did not ask for entries.
      const brief = inspections.map((each) => ({
        ...each,
        entries: each.entries?.filter(({ packets }) => packets !== undefined),
      }));
      return { json: await charge(() => JSON.stringify(entries ? inspections : brief)) };
    }),

    readRegisters: rateLimited((request, scope, call) =>
      readRegisters(request, { writer, dispatch, scope }, chargedTo(call)),
    ),

    writeRegisters: rateLimited((request, scope) => writeRegisters(request, { writer, dispatch, scope }, audit)),

    explain: rateLimited(async ({ reference }, scope) => {
      const wanted = scope.writing({ ...reference, kind: "NetworkFunction" });
      const nf = writer.fleet.get("NetworkFunction", wanted.name, wanted.namespace);
      if (!nf) throw notFound(wanted);
      return { json: JSON.stringify(writer.read((fleet) => explain(fleet, nf))) };
    }),

    survey: rateLimited(async ({ target, namespace: asked }, scope) => {
      const { namespace = DEFAULT_NAMESPACE } = scope.reading({ kind: "NetworkFunction", namespace: asked });
      const session = dispatch.sessionOf(target);
      const stored = writer.read((fleet) => survey(fleet, { target, namespace }, session));
      const { assignment, blobs, legend } = await withWritten(stored, session);
      return { assignment, blobs: Object.fromEntries(blobs), json: JSON.stringify(legend) };
    }),
  };
}
