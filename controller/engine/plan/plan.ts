import { z } from "zod";
import { FleetError, within } from "../../../base/fleet-error.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import { withStatus } from "../../../resources/conditions.ts";
import type { AnyResource, KindName } from "../../../resources/kinds.ts";
import type { Link } from "../../../resources/link.ts";
import { parseManifest } from "../../../resources/manifest.ts";
import { type P4Target, withLabels, writtenStatus } from "../../../resources/p4-target.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { type Draft, formatTime } from "../../../resources/resource.ts";
import { isNow, parseTime } from "../../../resources/time.ts";
import { type Change, Fleet } from "../../state/fleet.ts";
import { V1MODEL } from "../../state/programs.ts";
import { LOST } from "../../state/topology.ts";
import { apply } from "../admission/apply.ts";
import { createEngine } from "../engine.ts";
import { obedientSwitches } from "./obedient-switches.ts";
import { outcomeOf, type Plan } from "./outcome.ts";
import { type RoomMade, roomMadeBy } from "./planned-moves.ts";

export interface PlanOptions {
  readonly atMs: number;
  /** Packed programs, which a `p4File` names by digest. */
  readonly programs?: readonly Uint8Array[] | undefined;
}

interface Item {
  /** The manifest's index among all of them. */
  readonly at: number;
  readonly manifest: unknown;
  readonly draft: Draft<AnyResource>;
}

/** What is there before the rest is submitted. */
const EARLY: readonly KindName[] = ["P4Target", "Link", "SchedulingPolicy", "Lease"];

/**
 * What a controller would decide if it had only these manifests. Leases are booked before the first of them starts,
 * and the rest is submitted at `atMs`, as one batch. A refusal's path starts with the index of its manifest.
 */
export async function plan(
  manifests: readonly unknown[],
  { atMs, programs = [] }: PlanOptions,
): Promise<{ plan: Plan; warnings: string[] }> {
  const items = manifests.map((manifest, at) => ({ at, manifest, draft: within([at], () => parseManifest(manifest)) }));
  const ofKind = (...kinds: KindName[]): Item[] => items.filter(({ draft }) => kinds.includes(draft.kind));
  const leases = ofKind("Lease").map((item) => startingAt(item, atMs));
  const beginningMs = leases.reduce((earliest, { startMs }) => Math.min(earliest, startMs), atMs);

  const fleet = new Fleet(beginningMs);
  for (const program of programs) fleet.programs.add(program);
  const roomMade: RoomMade[] = [];
  const onChange = (change: Change): unknown => roomMade.push(...roomMadeBy(change));
  const engine = createEngine(fleet, obedientSwitches(fleet), { isOneBatch: true, onChange });
  const warnings = submit(fleet, ofKind("P4Target", "Link", "SchedulingPolicy"));
  for (const item of ofKind("P4Target", "Link")) within([item.at, "status"], () => takeStatus(fleet, item));
  warnings.push(...submit(fleet, leases));
  fleet.advanceTo(atMs);
  engine.reconcile();

  warnings.push(
    ...submit(
      fleet,
      items.filter(({ draft }) => !EARLY.includes(draft.kind)),
    ),
  );
  // A policy acts on every event since it was made, so backdating it replays them.
  for (const policy of fleet.list("ReservationPolicy")) {
    fleet.put({ ...policy, metadata: { ...policy.metadata, creationTimestamp: formatTime(beginningMs) } });
  }
  await engine.settle();
  const outcome = outcomeOf(fleet, fleet.list("NetworkFunction"), fleet.list("ServiceGraph"));
  return { plan: roomMade.length > 0 ? { ...outcome, roomMade } : outcome, warnings };
}

/** A lease whose `now` is the time of the plan, and not that of its booking. */
function startingAt(item: Item, atMs: number): Item & { startMs: number } {
  if (item.draft.kind !== "Lease") return { ...item, startMs: atMs };
  const { spec } = item.draft;
  const fixed = Object.entries(spec).map(([key, value]) => [
    key,
    typeof value === "string" && isNow(value) ? formatTime(atMs) : value,
  ]);
  const manifest = { ...Object(item.manifest), spec: Object.fromEntries(fixed) };
  return { ...item, manifest, startMs: parseTime(spec.start, atMs) };
}

function submit(fleet: Fleet, items: readonly Item[]): string[] {
  try {
    return apply(
      fleet,
      items.map(({ manifest }) => manifest),
    ).warnings;
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    const [index, ...path] = error.path;
    throw new FleetError(error.code, error.message, [items[Number(index)]?.at ?? 0, ...path]);
  }
}

function takeStatus(fleet: Fleet, { manifest, draft }: Item): void {
  const { status }: { status?: unknown } = Object(manifest);
  const stored = fleet.get(draft.kind, draft.metadata.name);
  if (stored?.kind === "P4Target") fleet.put(reportedTarget(stored, status));
  if (stored?.kind === "Link") fleet.put(reportedLink(stored, status));
}

/** A target as if an agent had reported what its manifest says. It is Ready, Shared and v1model unless that differs. */
function reportedTarget(target: P4Target, written: unknown): P4Target {
  const {
    conditions = [],
    arch: writtenArch,
    mode: writtenMode,
    capacity,
    allocatable,
    usage,
    switch: device,
    features = FEATURES,
  } = parseShape(writtenStatus, written ?? {});
  const labels = target.metadata.labels ?? {};
  const arch = writtenArch ?? labels.arch ?? labels["p4target.loom.io/arch"] ?? V1MODEL;
  const mode = writtenMode ?? (labels.mode?.toLowerCase() === "dedicated" ? "Dedicated" : "Shared");
  const ready = conditions.find(({ type }) => type === "Ready") ?? { type: "Ready", status: "True" };
  // A switch that is said not to work carries no paths either.
  const reason = ready.status === "False" ? LOST : ready.reason;
  const reported = withStatus(target, {
    arch,
    mode,
    capacity,
    allocatable,
    usage,
    switch: device,
    features,
    conditions: [{ ...ready, reason }],
  });
  return withLabels(reported, { agentLabels: { arch, mode } });
}

const linkStatus = z.object({ phase: z.enum(["Up", "Down", "Unknown"]).default("Unknown") });

/** A Link in the phase that its manifest says, so that a plan can be made for a cut link. */
function reportedLink(link: Link, written: unknown): Link {
  return withStatus(link, parseShape(linkStatus, written ?? {}));
}
