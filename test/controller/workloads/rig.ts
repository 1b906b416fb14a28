import { apply } from "../../../controller/engine/admission/apply.ts";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { remove } from "../../../controller/engine/admission/remove.ts";
import { createEngine, type Engine } from "../../../controller/engine/engine.ts";
import { obedientSwitches } from "../../../controller/engine/plan/obedient-switches.ts";
import type { Switches } from "../../../controller/reconcilers/reconciler.ts";
import { Fleet } from "../../../controller/state/fleet.ts";
import { replicasOf } from "../../../controller/state/functions.ts";
import { residents } from "../../../controller/state/indexes.ts";
import { knowsState, LOST } from "../../../controller/state/topology.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import { fails, MET, type Verdict, withCondition, withStatus } from "../../../resources/conditions.ts";
import type { Edit } from "../../../resources/edit.ts";
import { KINDS, type KindName, type ResourceOf } from "../../../resources/kinds.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import { manifest } from "../../support/manifests.ts";

/** A time of day on the day of the tests. */
export const at = (time: string): string => `2030-01-10T${time.length === 5 ? `${time}:00` : time}Z`;

export interface DeploymentOptions {
  /** The switches refuse the version "broken". */
  readonly version?: string;
  readonly nf?: object;
  readonly [field: string]: unknown;
}

export function deployment(name: string, { version = "1", nf = {}, ...spec }: DeploymentOptions = {}) {
  const template = { metadata: { labels: { version } }, spec: { p4File: "builtin:wire", ...nf } };
  return manifest("NetworkFunctionDeployment", name, { ...spec, template });
}

export const rolling = (maxSurge: number | string, maxUnavailable: number | string) => ({
  rollingUpdate: { maxSurge, maxUnavailable },
});

type TargetOptions = { readonly labels?: Record<string, string> } & Record<string, unknown>;

const SWITCHES = "the switches";
const MAX_ROUNDS = 500;

/** A controller's decisions, with a clock and switches that move only when the test says so. */
export class Rig {
  fleet = new Fleet(Date.parse(at("12:00")));
  /** Called wherever the live controller would commit. */
  onCommit: () => void = () => {};
  /** What the agents have measured. */
  rates: Switches["rates"];
  #applied = 0;
  #engine = this.#start();

  /** Each target is given by its slots, or by its `allocatable` and `labels`. */
  constructor(targets: Record<string, number | TargetOptions> = {}) {
    for (const [name, options] of Object.entries(targets)) this.addTarget(name, options);
  }

  addTarget(name: string, options: number | TargetOptions): void {
    const { labels, ...allocatable } = typeof options === "number" ? { slots: options, labels: {} } : options;
    apply(this.fleet, [manifest("P4Target", name, {}, { labels })]);
    const status = { arch: "v1model", mode: "Shared" as const, allocatable: allocatable as Record<string, number> };
    this.fleet.put(withCondition(withStatus(this.get("P4Target", name), status), "Ready", MET, this.fleet.now));
  }

  /** Gives a target an agent that carries state. */
  upgrade(name: string): void {
    this.fleet.put(withStatus(this.get("P4Target", name), { features: FEATURES }));
  }

  get<K extends KindName>(kind: K, name: string, namespace = "default"): ResourceOf<K> {
    const found = this.fleet.get(kind, name, KINDS[kind].namespaced ? namespace : undefined);
    if (!found) throw new Error(`there is no ${kind} ${name}`);
    return found;
  }

  deployment = (name: string) => this.get("NetworkFunctionDeployment", name);
  replicas = (name: string): NetworkFunction[] => replicasOf(this.fleet, this.deployment(name));
  /** Where a Deployment's replicas are, sorted, with "-" for each that has no place. */
  places = (name: string): string[] =>
    this.replicas(name)
      .map(({ status }) => status.placement?.target ?? "-")
      .sort();
  versions = (name: string): string[] =>
    this.replicas(name)
      .map(({ metadata }) => metadata.labels?.version ?? "")
      .sort();
  events = (reason: string) => this.fleet.list("Event").filter((event) => event.reason === reason);

  /** Writes without letting the controller react. */
  submit = (...manifests: object[]) => apply(this.fleet, manifests);

  async apply(...manifests: object[]): Promise<string[]> {
    const { warnings } = this.submit(...manifests);
    await this.settle();
    return warnings;
  }

  async edit(kind: KindName, name: string, edit: Edit): Promise<string[]> {
    const { warnings } = applyEdit(this.fleet, [this.#reference(kind, name)], edit);
    await this.settle();
    return warnings;
  }

  async delete(kind: KindName, name: string): Promise<void> {
    remove(this.fleet, [this.#reference(kind, name)], false);
    await this.settle();
  }

  kill = (target: string) => this.report(target, fails(LOST, "it was killed"));
  revive = (target: string) => this.report(target, MET);

  async report(target: string, ready: Verdict): Promise<void> {
    this.fleet.put(withCondition(this.get("P4Target", target), "Ready", ready, this.fleet.now));
    await this.settle();
  }

  /** Does all that can be done without a word from the switches. */
  async decide(): Promise<void> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      this.#engine.reconcile();
      this.onCommit();
      if (!this.#engine.needsScheduling()) return;
      await this.#engine.schedule();
    }
    throw new Error("the scheduler does not settle");
  }

  /** The switches catch up once, and the controller reacts. */
  async step(): Promise<void> {
    this.#applied = this.fleet.revision;
    this.fleet.tracker.touch(SWITCHES);
    await this.decide();
  }

  async settle(): Promise<void> {
    await this.decide();
    for (let round = 0; this.#applied !== this.fleet.revision; round++) {
      if (round === MAX_ROUNDS) throw new Error("the fleet does not settle");
      await this.step();
    }
  }

  /** Lets time pass, waking the controller whenever it has asked to be. */
  async advance(ms: number): Promise<void> {
    const end = this.fleet.now + ms;
    do {
      this.fleet.advanceTo(Math.min(end, this.fleet.nextAlarm));
      await this.settle();
    } while (this.fleet.now < end);
  }

  until = (time: string) => this.advance(Date.parse(at(time)) - this.fleet.now);

  /** Starts a new controller from what was stored, after it has been down for a while. */
  async restart(downMs = 0): Promise<void> {
    const { now, revision, programs } = this.fleet;
    this.fleet = new Fleet(now + downMs, JSON.parse(JSON.stringify(this.fleet.everything())), revision, programs);
    this.#engine = this.#start();
    await this.settle();
  }

  #reference(kind: KindName, name: string) {
    return { kind, name, namespace: KINDS[kind].namespaced ? "default" : undefined };
  }

  #start(): Engine {
    const { fleet } = this;
    const obedient = obedientSwitches(fleet);
    const switches: Switches = {
      drainMs: 0,
      listeningSinceMs: fleet.now,
      hasApplied: (_target, revision) => {
        fleet.tracker.read(SWITCHES);
        return revision <= this.#applied;
      },
      rates: (target, uid) => {
        fleet.tracker.read(SWITCHES);
        return this.rates?.(target, uid);
      },
      resident: (target, uid) => {
        const found = fleet.tracker.track(undefined, () => fleet.lookup(residents, target));
        const nf = found.find((each) => instanceIdOf(each) === uid);
        const isBroken = nf?.metadata.labels?.version === "broken";
        // An agent answers a transfer's stage once the switches have caught up with it.
        const isAnswered = nf && (!nf.status.transfer || switches.hasApplied(target, nf.metadata.resourceVersion));
        const transfer = isAnswered ? obedient.resident(target, uid)?.transfer : undefined;
        const portable = knowsState(fleet, target);
        return { loaded: !isBroken, error: isBroken ? "the switch refused the pipeline" : "", portable, transfer };
      },
    };
    return createEngine(fleet, switches);
  }
}
