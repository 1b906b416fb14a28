import { proposeRebalance, startRebalance } from "../../../controller/engine/plan/rebalance.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { planOf } from "../../../resources/move-plan.ts";
import { endpoint, link, manifest } from "../../support/manifests.ts";
import { deployment } from "../workloads/rig.ts";
import { SchedulerRig, wanting } from "./rig.ts";

type Targets = ConstructorParameters<typeof SchedulerRig>[0];

/** A graph from h1 through its functions to h2. `limits` are those of each link in turn. */
export function chainOf(name: string, functions: Record<string, object>, limits: object[] = [], more: object = {}) {
  const names = Object.keys(functions);
  const links = [...names, "h2"].map((to, at) => ({
    from: at === 0 ? `${name}-h1` : `${names[at - 1]}:out`,
    to: at === names.length ? `${name}-h2` : `${to}:in`,
    ...limits[at],
  }));
  const specs = Object.entries(functions).map(([each, spec]) => [each, { p4File: "builtin:wire", ...spec }]);
  return manifest("ServiceGraph", name, { functions: Object.fromEntries(specs), links, ...more });
}

/** A fleet whose agents all carry state. */
export class MovesRig extends SchedulerRig {
  #lastPort = 0;

  constructor(private readonly targets: Targets = {}) {
    super(targets);
    for (const name of Object.keys(targets)) this.upgrade(name);
  }

  /** Links each pair, written `A-B`, at 100 Mbps and 1 ms. */
  link = (...pairs: string[]) =>
    this.apply(
      ...pairs.map((pair) => {
        const [a, b] = pair.split("-").map((target) => `${target}:${++this.#lastPort}`);
        return link(pair, a, b, { bandwidth: 100, latency: "1ms" });
      }),
    );

  /** Makes the Endpoints of `chainOf`. */
  attach = (graph: string, from: string, to: string) =>
    this.apply(
      endpoint(`${graph}-h1`, `${from}:${++this.#lastPort}`),
      endpoint(`${graph}-h2`, `${to}:${++this.#lastPort}`),
    );

  /** Applies manifests while all other targets are cordoned, so what they make is on these without being pinned. */
  async applyOn(open: string[], ...manifests: object[]): Promise<void> {
    const closed = Object.keys(this.targets ?? {}).filter((name) => !open.includes(name));
    for (const name of closed) await this.edit("P4Target", name, { verb: "cordon", unschedulable: true });
    await this.apply(...manifests);
    for (const name of closed) await this.edit("P4Target", name, { verb: "cordon", unschedulable: false });
  }

  /** Starts a Deployment of one replica on a target. */
  run = (name: string, target: string, nf: object = {}) => this.applyOn([target], deployment(name, { nf }));

  /** Where the standbys of a Deployment are, sorted, with "-" for each that has no place. */
  standbyPlaces = (name: string): string[] =>
    this.fleet
      .list("NetworkFunction")
      .filter(({ metadata, status }) => status.standby && metadata.name.startsWith(`${name}-`))
      .map(({ status }) => status.placement?.target ?? "-")
      .sort();

  planOf = (kind: KindName, name: string) => planOf(this.get(kind, name));
  condition = (graph: string, type: string) => conditionOf(this.get("ServiceGraph", graph), type);

  /** Starts a rebalance, and lets the controller react to it only when the test says so. */
  async rebalance(name: string, kind: KindName = "ServiceGraph") {
    const proposals = await proposeRebalance(this.fleet, [{ kind, name, namespace: "default" }]);
    startRebalance(this.fleet, proposals);
    return proposals[0]?.outcome;
  }
}

export const cpu = (amount: number, more: object = {}) => ({ ...wanting({ cpu: amount }), ...more });
export const sized = (...cpus: number[]) =>
  new MovesRig(Object.fromEntries(cpus.map((each, at) => [`s${at + 1}`, { slots: 8, cpu: each }])));
export const STATEFUL = { p4File: "builtin:stateful-firewall" };
export const PREEMPTS = { priority: 5, preemptionPolicy: "PreemptLowerPriority" };

/** Two targets that are each half full, so an NF that needs a whole one fits only after a move. */
export async function fragmented(a: object = {}, b: object = a): Promise<MovesRig> {
  const rig = sized(4, 4);
  await rig.run("a", "s1", cpu(2, a));
  await rig.run("b", "s2", cpu(2, b));
  return rig;
}

export const moved = (rig: MovesRig): string[] =>
  rig
    .events("MakingRoom")
    .flatMap(({ involvedObject, message }) =>
      message.startsWith("it is being moved") ? involvedObject.name[0] : [],
    ) as string[];
