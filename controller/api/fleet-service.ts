import { invalid, messageOf, within } from "../../p4/fleet-error.ts";
import type { FleetService } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { type Applied, apply } from "../admission/apply.ts";
import { applyEdit } from "../admission/edit.ts";
import { remove } from "../admission/remove.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { dryRun } from "../plan/dry-run.ts";
import { edit } from "../resources/edit.ts";
import type { AnyResource, KindName } from "../resources/kinds.ts";
import { parseShape } from "../resources/parse-shape.ts";
import { DEFAULT_NAMESPACE, notFound } from "../resources/resource.ts";
import { explain } from "../scheduler/explain.ts";
import type { Audit } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";
import { Scope } from "../security/scope.ts";
import type { Fleet } from "../state/fleet.ts";
import type { Ledger } from "../store/ledger.ts";
import { survey } from "../trace/survey.ts";
import type { Writer } from "../writer.ts";
import { inspect } from "./inspect.ts";
import { Selection } from "./selection.ts";
import type { CallContext, WithShortcuts } from "./shortcut.ts";
import { watch } from "./watch.ts";

/** Each round of Sync follows one more step that waited on the switches. Others' writes must not keep it for ever. */
const MOST_SYNC_ROUNDS = 12;

export interface FleetServiceParts {
  readonly writer: Writer;
  readonly ledger: Ledger;
  readonly dispatch: Dispatch;
  readonly credentials: Credentials;
  readonly audit: Audit;
}

const toJson = (resource: AnyResource): string => JSON.stringify(resource);

export function fleetService({
  writer,
  ledger,
  dispatch,
  credentials,
  audit,
}: FleetServiceParts): WithShortcuts<typeof FleetService, "apply"> {
  const scopeOf = ({ requestHeader }: CallContext): Scope =>
    new Scope(credentials.authenticate(requestHeader.get("authorization")));

  /** Makes a change in a caller's name. */
  async function change({ caller }: Scope, work: (fleet: Fleet) => Applied, verb?: string): Promise<Applied> {
    const changedBy = (applied: Applied): Applied["results"] =>
      applied.results.filter(({ outcome }) => outcome !== "unchanged");
    const applied = await writer.write((fleet) => {
      const done = work(fleet);
      for (const { reference } of changedBy(done)) {
        const resource = fleet.get(reference.kind as KindName, reference.name, reference.namespace);
        if (resource) fleet.put({ ...resource, metadata: { ...resource.metadata, changedBy: caller.name } });
      }
      return done;
    });
    audit(
      caller,
      changedBy(applied).map(({ reference, outcome }) => ({ ...reference, verb: verb ?? outcome })),
    );
    return applied;
  }

  return {
    async apply({ resources, programs, dryRun: isDry }, context) {
      const scope = scopeOf(context);
      const written = resources.map((text, at) => within([at], () => parseJson(text)));
      const manifests = scope.manifests(written, programs, ledger);
      if (isDry) {
        const { signal } = context;
        const { plan, ...applied } = await writer.read((fleet) => dryRun(fleet, manifests, { programs, signal }));
        return { ...applied, plan: JSON.stringify(scope.preview(plan)) };
      }
      return change(scope, (fleet) => {
        for (const program of programs) fleet.programs.add(program);
        return apply(fleet, manifests);
      });
    },

    async delete({ references, ignoreNotFound }, context) {
      const scope = scopeOf(context);
      const allowed = references.map((reference, at) => within([at], () => scope.writing(reference)));
      const deleted = await writer.write((fleet) => remove(fleet, allowed, ignoreNotFound));
      audit(
        scope.caller,
        deleted.map((reference) => ({ ...reference, verb: "deleted" })),
      );
      return { deleted };
    },

    async edit(request, context) {
      const scope = scopeOf(context);
      const asked = parseShape(edit, parseJson(request.edit));
      const allowed = request.references.map((reference) => scope.writing(reference));
      return change(scope, (fleet) => applyEdit(fleet, allowed, asked), asked.verb);
    },

    list({ reference, selector }, context) {
      const selection = new Selection(scopeOf(context), reference, selector);
      return { resources: selection.in(ledger).map(toJson), revision: BigInt(ledger.revision) };
    },

    async *watch({ reference, selector }, context) {
      yield* watch(ledger, new Selection(scopeOf(context), reference, selector), context.signal);
    },

    async sync(_request, { signal }) {
      for (let round = 0, revision = 0; round < MOST_SYNC_ROUNDS; round++) {
        await writer.settled();
        if (revision === ledger.revision) break;
        revision = ledger.revision;
        await dispatch.allHold(revision, signal);
      }
      const targets = writer.fleet.list("P4Target").filter(({ status }) => status.mode);
      const names = targets.map(({ metadata }) => metadata.name);
      return { behind: names.filter((name) => !dispatch.sessionOf(name)?.isAble).sort() };
    },

    async inspect({ reference, entries }, context) {
      const scope = scopeOf(context);
      const selection = new Selection(scope, reference);
      if (scope.tenant !== undefined && selection.reference.kind === "P4Target")
        throw scope.denied("only an admin may read a target's counters");
      const inspections = await inspect(selection.requireIn(ledger), dispatch, writer.fleet.programs);
      // Those with counters are wanted in any case.
      const brief = inspections.map((each) => ({
        ...each,
        entries: each.entries?.filter(({ packets }) => packets !== undefined),
      }));
      return { json: JSON.stringify(entries ? inspections : brief) };
    },

    explain({ reference }, context) {
      const wanted = scopeOf(context).writing({ ...reference, kind: "NetworkFunction" });
      const nf = writer.fleet.get("NetworkFunction", wanted.name, wanted.namespace);
      if (!nf) throw notFound(wanted);
      return { json: JSON.stringify(writer.read((fleet) => explain(fleet, nf))) };
    },

    survey({ target, namespace: asked }, context) {
      const { namespace = DEFAULT_NAMESPACE } = scopeOf(context).reading({ kind: "NetworkFunction", namespace: asked });
      const session = dispatch.sessionOf(target);
      const { assignment, blobs, legend } = writer.read((fleet) => survey(fleet, { target, namespace }, session));
      return { assignment, blobs: Object.fromEntries(blobs), json: JSON.stringify(legend) };
    },
  };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`a resource must be JSON (${messageOf(error)})`);
  }
}
