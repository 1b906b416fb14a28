import type { ServiceImpl } from "@connectrpc/connect";
import { invalid, messageOf, within } from "../../p4/fleet-error.ts";
import type { FleetService } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { apply } from "../admission/apply.ts";
import { applyEdit } from "../admission/edit.ts";
import { notFound, remove } from "../admission/remove.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { dryRun } from "../plan/dry-run.ts";
import { edit } from "../resources/edit.ts";
import type { AnyResource } from "../resources/kinds.ts";
import { parseShape } from "../resources/parse-shape.ts";
import { keyOf, referenceTo } from "../resources/resource.ts";
import { explain } from "../scheduler/explain.ts";
import type { Ledger } from "../store/ledger.ts";
import type { Writer } from "../writer.ts";
import { inspect } from "./inspect.ts";
import { Mailbox } from "./mailbox.ts";
import { referenceIn, Selection } from "./selection.ts";

/** Each round of Sync follows one more step that waited on the switches. Others' writes must not keep it for ever. */
const MOST_SYNC_ROUNDS = 12;

const toJson = (resource: AnyResource): string => JSON.stringify(resource);

/** The caller has been authorized before any of these runs. */
export function fleetService(writer: Writer, ledger: Ledger, dispatch: Dispatch): ServiceImpl<typeof FleetService> {
  return {
    async apply({ resources, programs, dryRun: isDry }, { signal }) {
      const manifests = resources.map((text, at) => within([at], () => parseJson(text)));
      if (isDry) {
        const { plan, ...applied } = await writer.read((fleet) => dryRun(fleet, manifests, { programs, signal }));
        return { ...applied, plan: JSON.stringify(plan) };
      }
      return writer.write((fleet) => {
        for (const program of programs) fleet.programs.add(program);
        return apply(fleet, manifests);
      });
    },

    async delete({ references, ignoreNotFound }) {
      return { deleted: await writer.write((fleet) => remove(fleet, references.map(referenceIn), ignoreNotFound)) };
    },

    async edit(request) {
      const change = parseShape(edit, parseJson(request.edit));
      return writer.write((fleet) => applyEdit(fleet, request.references.map(referenceIn), change));
    },

    list({ reference, selector }) {
      return {
        resources: new Selection(reference, selector).in(ledger).map(toJson),
        revision: BigInt(ledger.revision),
      };
    },

    async *watch({ reference, selector }, { signal }) {
      const selection = new Selection(reference, selector);
      const mailbox = new Mailbox<{ resource: AnyResource; isGone: boolean }>();
      const stop = ledger.watch((changes) => {
        for (const { before, after } of changes) {
          const resource = [after, before].find((each) => each && selection.has(each));
          if (resource) mailbox.put(keyOf(referenceTo(resource)), { resource, isGone: resource !== after });
        }
      });
      try {
        yield { resources: selection.in(ledger).map(toJson), revision: BigInt(ledger.revision) };
        for await (const news of mailbox.read(signal)) {
          yield {
            resources: news.flatMap(({ resource, isGone }) => (isGone ? [] : [toJson(resource)])),
            deleted: news.flatMap(({ resource, isGone }) => (isGone ? [referenceTo(resource)] : [])),
            revision: BigInt(ledger.revision),
          };
        }
      } finally {
        stop();
      }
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

    async inspect({ reference, entries }) {
      const inspections = await inspect(new Selection(reference).requireIn(ledger), dispatch, writer.fleet.programs);
      // Those with counters are wanted in any case.
      const brief = inspections.map((each) => ({
        ...each,
        entries: each.entries?.filter(({ packets }) => packets !== undefined),
      }));
      return { json: JSON.stringify(entries ? inspections : brief) };
    },

    explain({ reference }) {
      const { name, namespace } = referenceIn(reference);
      const nf = writer.fleet.get("NetworkFunction", name, namespace);
      if (!nf) throw notFound({ kind: "NetworkFunction", name, namespace });
      return { json: JSON.stringify(writer.read((fleet) => explain(fleet, nf))) };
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
