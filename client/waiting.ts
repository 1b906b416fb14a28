import { Unfinished } from "../base/fleet-error.ts";
import { Progress, printable } from "../base/terminal.ts";
import { type Condition, conditionOf, isCurrentlyTrue, isTrue, SCHEDULED } from "../resources/conditions.ts";
import type { AnyResource, KindName } from "../resources/kinds.ts";
import { PROTECTED } from "../resources/link.ts";
import { keyOf, label, type Reference, referenceTo } from "../resources/resource.ts";
import { type ServiceGraph, whyEditWaits } from "../resources/service-graph.ts";
import { follow } from "./follow.ts";
import { type FleetClient, list } from "./rpc.ts";

/** Even `--timeout 0` must leave time to look once. */
export const MIN_WAIT_MS = 1000;
const MAX_TARGETS_NAMED = 5;
/** How long an apply waits to hear whether the functions of an edited graph have a place. */
const PLACING_MS = 5000;

/** Says what is still in the way, or nothing once the wait is over. It gets undefined for what does not exist. */
export type Test = (resource: AnyResource | undefined) => string | undefined;

/** Waits until each of the resources passes a test. If the signal comes first, it says which did not, and why. */
export async function waitFor(
  client: FleetClient,
  references: readonly Reference[],
  test: Test,
  signal: AbortSignal,
  { withoutEntries = false } = {},
): Promise<void> {
  const groups = new Map<string, Reference[]>();
  for (const each of references) {
    const key = keyOf({ ...each, name: "" });
    groups.set(key, groups.get(key) ?? []);
    groups.get(key)?.push(each);
  }
  const progress = new Progress();
  // When one wait throws, the others must not keep the process alive.
  const over = new AbortController();
  const waits = [...groups.values()].map(async (group) => {
    const [{ kind, namespace, name } = { kind: "", name: "" }] = group;
    let late = group.map((each) => `${label(each)}: the controller did not answer`);
    const query = { kind: kind as KindName, namespace, name: group.length === 1 ? name : undefined, withoutEntries };
    for await (const { resources } of follow(client, query, AbortSignal.any([signal, over.signal]))) {
      late = group.flatMap((each) => {
        const obstacle = test(resources.get(keyOf(each)));
        return obstacle === undefined ? [] : [`${label(each)}: ${printable(obstacle)}`];
      });
      if (late.length === 0) break;
      progress.show(`waiting for ${late.length > 1 ? `${late.length}, such as ` : ""}${late[0]}`);
    }
    return late;
  });
  const results = await Promise.all(waits).finally(() => {
    over.abort();
    progress.clear();
  });
  const late = results.flat();
  if (late.length > 0) throw new Unfinished(["timed out waiting for:", ...late].join("\n  "));
}

export function conditionsOf({ status }: AnyResource): readonly Condition[] {
  return status && "conditions" in status ? (status.conditions ?? []) : [];
}

/** The first problem that a resource's conditions report. */
export function complaintOf(resource: AnyResource): string | undefined {
  // Many networks have no second way, and all works in them.
  const against = conditionsOf(resource).filter(
    ({ type, status, message }) => status !== "True" && message && type !== PROTECTED,
  );
  // A graph's Ready condition quotes its Scheduled one, and says which function that is about.
  const first = resource.kind === "ServiceGraph" ? "Ready" : SCHEDULED;
  return (against.find(({ type }) => type === first) ?? against.find(({ type }) => type === "Ready") ?? against[0])
    ?.message;
}

export function hasCondition(type: string): Test {
  return (resource) => {
    if (!resource) return "it does not exist";
    const conditioned = { metadata: resource.metadata, status: { conditions: conditionsOf(resource) } };
    if (isCurrentlyTrue(conditioned, type)) return undefined;
    return complaintOf(resource) ?? conditionOf(conditioned, type)?.message ?? `it is not ${type}`;
  };
}

/** Whether the switches carry out a resource. Kinds that put nothing on a switch pass at once. */
const isInEffect: Test = (resource) => {
  if (resource?.kind === "NetworkFunction" && resource.status.phase === "Failed") {
    throw new Unfinished(
      `${label(referenceTo(resource))} has Failed: ${complaintOf(resource)}; edit it, or delete and apply it`,
    );
  }
  if (resource?.kind === "FlowRule" && resource.status.phase === "Expired") return undefined;
  return resource && isPassive(resource) ? undefined : hasCondition("Ready")(resource);
};

/** An NF has no conditions until the scheduler has reached it. */
function isPassive(resource: AnyResource): boolean {
  if (resource.kind === "NetworkFunction") return false;
  return resource.kind === "P4Target" || !conditionsOf(resource).some(({ type }) => type === "Ready");
}

/** Waits until the switches apply these resources and every earlier change. A numeric `limit` is in ms. */
export async function waitUntilInEffect(
  client: FleetClient,
  references: readonly Reference[],
  limit: number | AbortSignal,
  warn = (message: string): void => console.error(`warning: ${message}`),
): Promise<void> {
  const signal = typeof limit === "number" ? AbortSignal.timeout(limit) : limit;
  await waitFor(client, references, isInEffect, signal, { withoutEntries: true }).catch(async (error: unknown) => {
    throw error instanceof Unfinished ? new Unfinished(error.message + (await troubledTargets(client))) : error;
  });
  try {
    const { behind } = await client.sync({}, { signal });
    if (behind.length > 0) warn(`${behind.join(", ")} cannot take changes now, and will catch up later`);
  } catch (error) {
    if (!signal.aborted) throw error;
    throw new Unfinished(`timed out waiting for the switches to take the change${await troubledTargets(client)}`);
  }
}

/**
 * Waits for the scheduler's answer on the graphs that an apply found there already, and returns a warning for each with a
 * function that is not in effect. It never fails, since the apply has been stored.
 */
export async function unplacedFunctions(
  client: FleetClient,
  results: readonly (Reference & { readonly outcome: string })[],
): Promise<string[]> {
  const graphs = results.filter(({ kind, outcome }) => kind === "ServiceGraph" && outcome !== "created");
  if (graphs.length === 0) return [];
  const signal = AbortSignal.timeout(PLACING_MS);
  const warnings = new Map<string, string | undefined>();
  let hasLaterStep = false;
  const isDecided: Test = (graph) => {
    if (graph?.kind !== "ServiceGraph") return undefined;
    const warning = whyEditWaits(graph);
    warnings.set(keyOf(referenceTo(graph)), warning && printable(warning));
    // The functions that an edit changes get their replicas only when the switches run those that it adds.
    hasLaterStep ||= graph.status.observedGeneration !== graph.metadata.generation;
    return warning || isPlaced(graph) ? undefined : "its functions are being placed";
  };
  const decided = (): Promise<void> => waitFor(client, graphs, isDecided, signal);
  await decided()
    .then(() => (hasLaterStep ? client.sync({}, { signal }).then(decided) : undefined))
    .catch(() => {});
  return [...warnings.values()].filter((warning) => warning !== undefined);
}

/** Under Recreate, a new replica is made only when the old ones have gone. */
function isPlaced(graph: ServiceGraph): boolean {
  const recreates = Object.values(graph.spec.functions).some(({ strategy }) => strategy?.type === "Recreate");
  return isCurrentlyTrue(graph, recreates ? "Ready" : SCHEDULED);
}

/** The likely cause of a wait that has failed, as further lines of its message. */
async function troubledTargets(client: FleetClient): Promise<string> {
  const targets = await list(client, { kind: "P4Target" }).catch(() => []);
  const lines = targets
    .filter((target) => !isTrue(target, "Ready"))
    .map((target) => `\n${target.metadata.name} is not Ready: ${complaintOf(target) ?? "ask an admin why"}`);
  return lines.slice(0, MAX_TARGETS_NAMED).join("");
}
