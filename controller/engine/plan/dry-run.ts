import { same } from "../../../base/same.ts";
import { inSlices } from "../../../base/slices.ts";
import { unpackEntities } from "../../../p4/entries/encode.ts";
import { contentOf, identityOf } from "../../../p4/entries/identity.ts";
import { reshapedObjects } from "../../../p4/entries/reshaped.ts";
import { nameOf } from "../../../p4/p4info/lookup.ts";
import type { Register } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { colocationWarning } from "../../../resources/colocation.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import type { FlowRule } from "../../../resources/flow-rule.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { isEditUnschedulable, type NetworkFunction } from "../../../resources/network-function.ts";
import { byName, keyOf, qualified, referenceTo } from "../../../resources/resource.ts";
import { whyEditWaits } from "../../../resources/service-graph.ts";
import { isBeingVacated, LEAST_NOTICE_MS } from "../../reconcilers/leases/handover.ts";
import { entriesOf } from "../../reconcilers/steering/assignment.ts";
import { placedInfoOf, placedProgramOf } from "../../scheduler/nf-info.ts";
import { hasState, isCarried, STATE_RESET } from "../../scheduler/nf-state.ts";
import type { Entries } from "../../state/entries.ts";
import type { Change, Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { residents } from "../../state/indexes.ts";
import { lineageOf } from "../../state/owners.ts";
import { bookedTargets } from "../../state/reservations.ts";
import { type Applied, apply } from "../admission/apply.ts";
import { prepare } from "../admission/prepare.ts";
import { markTenantsChanges } from "../admission/tenant-mark.ts";
import { createEngine } from "../engine.ts";
import { obedientSwitches } from "./obedient-switches.ts";
import { namespaceOf, outcomeOf, type Placed, type Plan, placementsOf } from "./outcome.ts";
import { roomMadeBy } from "./planned-moves.ts";

/** What an apply would change. Its placements and graphs are only those that are new or different. */
export interface Preview extends Plan {
  /** NFs that would leave their targets. One that moves is among the placements too. */
  readonly removals: readonly Placed[];
  readonly entries: readonly {
    readonly namespace: string;
    readonly name: string;
    readonly target: string;
    readonly added: number;
    readonly modified: number;
    readonly removed: number;
  }[];
  /** Users' FlowRules that would take new paths, each given by its targets, or that would wait. */
  readonly rules: readonly {
    readonly namespace: string;
    readonly name: string;
    readonly paths: readonly (readonly string[])[];
    readonly waiting?: string | undefined;
  }[];
  /**
   * The switches that would get a new pipeline. Of the NFs that stay there, `resets` would lose their state,
   * and `holds` would keep their registers and have their packets held meanwhile.
   */
  readonly relinks: readonly {
    readonly target: string;
    readonly resets: readonly string[];
    readonly holds: readonly string[];
  }[];
  /** NFs that would take over flows with their state. The packets of those flows are held meanwhile. */
  readonly transfers: readonly {
    readonly namespace: string;
    readonly from: string;
    readonly to: string;
    readonly target: string;
  }[];
  /** State that would be lost in other ways than by a relink. */
  readonly stateLosses: readonly { readonly namespace: string; readonly name: string; readonly reason: string }[];
}

type StateChanges = Pick<Preview, "transfers" | "stateLosses">;

export interface DryRunOptions {
  readonly ifUnchanged?: boolean | undefined;
  /** Whether a tenant asks. */
  readonly isTenants?: boolean | undefined;
  /** Packed programs that come with the manifests. */
  readonly programs?: readonly Uint8Array[] | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Applies manifests to a copy of the fleet, made before this returns its promise, and lets it settle on switches that
 * do all that they are asked. It refuses what `apply` refuses. No time passes, so `minReadySeconds` never does,
 * except for the notice of an NF that finds no way out of a lease's room.
 */
export async function dryRun(
  live: Fleet,
  manifests: readonly unknown[],
  { programs = [], ifUnchanged, isTenants, signal }: DryRunOptions = {},
): Promise<Applied & { plan: Preview }> {
  const fleet = live.fork();
  for (const program of programs) fleet.programs.add(program);
  let changes: Change[] = [];
  const engine = createEngine(fleet, obedientSwitches(fleet), { onChange: (change) => changes.push(change) });
  const settle = async (): Promise<void> => {
    await engine.settle(signal);
    if (!bookedTargets(fleet).some((target) => isBeingVacated(fleet, target))) return;
    fleet.advanceTo(fleet.now + LEAST_NOTICE_MS);
    await engine.settle(signal);
  };
  // What is under way already is not the manifests' doing.
  await settle();
  const prepared = await inSlices(prepare(fleet, manifests, fleet.programs), (slice) => {
    signal?.throwIfAborted();
    slice();
  });
  const before = fleet.fork();
  changes = [];
  const applied = apply(fleet, manifests, undefined, { ifUnchanged, prepared });
  if (isTenants) markTenantsChanges(fleet, applied);
  await settle();
  const named = new Set(applied.results.map(({ reference }) => keyOf(reference)));
  const isNamed = (resource: AnyResource): boolean =>
    lineageOf(fleet, resource).some((each) => named.has(keyOf(referenceTo(each))));
  const graphs = fleet.list("ServiceGraph").filter((graph) => isNamed(graph) && twinIn(before, graph));
  applied.warnings.push(...graphs.flatMap((graph) => whyEditWaits(graph) ?? []));
  const deployments = fleet.list("NetworkFunctionDeployment").filter(isNamed);
  applied.warnings.push(...deployments.flatMap((each) => colocationWarning(each, replicasOf(fleet, each)) ?? []));
  const plan = { ...compare(before, fleet, isNamed), ...stateChangesIn(before, fleet, changes) };
  const roomMade = changes.flatMap(roomMadeBy);
  return { ...applied, plan: roomMade.length > 0 ? { ...plan, roomMade } : plan };
}

/** Transfers are over by the time that a dry run has settled, so they are read from its writes. */
function stateChangesIn(before: Fleet, after: Fleet, changes: readonly Change[]): StateChanges {
  const transfers: StateChanges["transfers"][number][] = [];
  const stateLosses: StateChanges["stateLosses"][number][] = [];
  const noteDropped = (from: NetworkFunction | undefined, to: NetworkFunction): void => {
    if (!from) return;
    const [old, next] = [placedProgramOf(before, from).p4info, placedProgramOf(after, to).p4info];
    const note = (names: readonly string[], consequence = ""): void => {
      const reason = `its new program drops or reshapes ${names.join(", ")}${consequence}`;
      if (names.length > 0) stateLosses.push({ namespace: namespaceOf(from), name: from.metadata.name, reason });
    };
    const kept = next.registers.map(shapeOf);
    const dropped = old.registers.filter((register) => !kept.some((shape) => same(shape, shapeOf(register))));
    if (isCarried(from) && (kept.length > 0 || from.status.written)) note(dropped.map(nameOf));
    if (from.status.written && from.spec.carryState !== false)
      note(reshapedObjects(old, next), ", so what its controller wrote there may no longer fit");
  };
  const original = (nf: NetworkFunction, name: string): NetworkFunction | undefined =>
    before.get("NetworkFunction", name, nf.metadata.namespace);

  for (const { before: old, after: next } of changes) {
    if (next?.kind === "Event" && next.reason === STATE_RESET) {
      stateLosses.push({ namespace: namespaceOf(next), name: next.involvedObject.name, reason: next.message });
    }
    if (next?.kind !== "NetworkFunction" || old?.kind !== "NetworkFunction") continue;
    const { transfer, predecessor, placement } = next.status;
    if (transfer && !old.status.transfer) {
      const from = predecessor ? next.metadata.name : transfer.donor;
      transfers.push({ namespace: namespaceOf(next), from, to: next.metadata.name, target: targetOf(next) ?? "" });
      noteDropped(original(next, from), next);
    } else if (placement && targetOf(old) === placement.target && old.status.placement?.program !== placement.program) {
      noteDropped(original(next, next.metadata.name), next);
    }
  }
  return { transfers, stateLosses };
}

const shapeOf = ({ preamble, size, typeSpec }: Register): unknown => [preamble?.name, size, typeSpec];

function twinIn<R extends AnyResource>(fleet: Fleet, { kind, metadata }: R): R | undefined {
  const twin = fleet.get(kind, metadata.name, metadata.namespace);
  return twin?.metadata.uid === metadata.uid ? (twin as R) : undefined;
}

const targetOf = (nf: NetworkFunction | undefined): string | undefined => nf?.status.placement?.target;

function compare(
  before: Fleet,
  after: Fleet,
  isNamed: (resource: AnyResource) => boolean,
): Omit<Preview, keyof StateChanges> {
  const nfs = after.list("NetworkFunction").sort(byName);
  const news = nfs.filter((nf) => targetOf(nf) !== targetOf(twinIn(before, nf)) || (!targetOf(nf) && isNamed(nf)));
  const blocked = nfs.filter((nf) => isEditUnschedulable(nf) && isNamed(nf) && !news.includes(nf));
  const graphs = after
    .list("ServiceGraph")
    .filter((graph) => !same(graph.status.paths, twinIn(before, graph)?.status.paths));
  const leaving = before.list("NetworkFunction").filter((nf) => targetOf(nf) !== targetOf(twinIn(after, nf)));
  const relinked = nfs.flatMap((nf) => (pipelineOf(after, nf) === pipelineOf(before, twinIn(before, nf)) ? [] : nf));
  const targets = new Set(relinked.flatMap((nf) => (pipelineOf(after, nf) && targetOf(nf)) ?? []));
  return {
    ...outcomeOf(after, [...news, ...blocked], graphs),
    removals: placementsOf(before, leaving.sort(byName)),
    entries: nfs.flatMap((nf) => entryChanges(before, after, nf)),
    rules: after
      .list("FlowRule")
      .sort(byName)
      .filter((rule) => !rule.metadata.ownerReferences && !same(courseOf(rule), courseOf(twinIn(before, rule))))
      .map((rule) => ({ namespace: namespaceOf(rule), name: rule.metadata.name, paths: [], ...courseOf(rule) })),
    relinks: [...targets].sort().map((target) => relinkOf(before, after, target)),
  };
}

function relinkOf(before: Fleet, after: Fleet, target: string): Preview["relinks"][number] {
  const [resets, holds]: [string[], string[]] = [[], []];
  for (const nf of before.lookup(residents, target).sort(byName)) {
    const twin = twinIn(after, nf);
    if (!twin || targetOf(twin) !== target) continue;
    const name = qualified(nf.metadata);
    if (hasState(placedInfoOf(before, nf))) (nf.status.portable && isCarried(twin) ? holds : resets).push(name);
    else if (nf.status.written && twin.spec.carryState === false) resets.push(name);
  }
  return { target, resets, holds };
}

/** What an NF puts into a pipeline, and where. One that waits for its config puts in nothing yet. */
function pipelineOf(fleet: Fleet, nf: NetworkFunction | undefined): string | undefined {
  if (!nf?.status.placement || typeof entriesOf(fleet, nf) === "string") return undefined;
  const { target, slot, program } = nf.status.placement;
  return `${target} ${slot} ${program}`;
}

function courseOf(rule: FlowRule | undefined): Pick<Preview["rules"][number], "paths" | "waiting"> | undefined {
  if (!rule) return undefined;
  const paths = (rule.status.route?.branches ?? []).flatMap(({ from, legs }) =>
    legs.map(({ crossings }) => [from.target, ...crossings.map(({ to }) => to)]),
  );
  return { paths, waiting: conditionOf(rule, "Ready")?.message };
}

function entryChanges(before: Fleet, after: Fleet, nf: NetworkFunction): Preview["entries"] {
  const [target, earlier] = [targetOf(nf), twinIn(before, nf)];
  if (!target) return [];
  const chunks = (fleet: Fleet, of: NetworkFunction | undefined): Entries => {
    const entries = of && targetOf(of) === target ? entriesOf(fleet, of) : undefined;
    return entries === undefined || typeof entries === "string" ? new Map() : entries;
  };
  const [old, next] = [chunks(before, earlier), chunks(after, nf)];
  const [had, has] = [entitiesOnlyIn(old, next), entitiesOnlyIn(next, old)];
  const added = [...has.keys()].filter((identity) => !had.has(identity)).length;
  const removed = [...had.keys()].filter((identity) => !has.has(identity)).length;
  const modified = [...has].filter(([identity, content]) => (had.get(identity) ?? content) !== content).length;
  if (added + modified + removed === 0) return [];
  return [{ namespace: namespaceOf(nf), name: nf.metadata.name, target, added, modified, removed }];
}

/** By identity, the content of the entities in those of `chunks` that `others` do not have too. */
function entitiesOnlyIn(chunks: Entries, others: Entries): Map<string, string> {
  const entities = [...chunks].flatMap(([digest, bytes]) => (others.has(digest) ? [] : unpackEntities(bytes)));
  // A config's registers are no entries: a change to them writes nothing to an NF that is running.
  const entries = entities.filter(({ entity }) => entity.case !== "registerEntry");
  return new Map(entries.map((entity) => [identityOf(entity), contentOf(entity)]));
}
