import { create } from "@bufbuild/protobuf";
import { apply } from "../../../controller/engine/admission/apply.ts";
import { createEngine } from "../../../controller/engine/engine.ts";
import { acceptReport, acceptSilence } from "../../../controller/reconcilers/health/target.ts";
import { Dispatch } from "../../../controller/server/agents/dispatch.ts";
import { Fleet } from "../../../controller/state/fleet.ts";
import { Health_State, ReportRequestSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { link } from "../../support/manifests.ts";

/** The controller's real decisions, over model switches that take their Assignments only when told to. */
export class SimulatedFleet {
  fleet = new Fleet(Date.parse("2030-01-01T00:00:00Z"), [], 1);
  dispatch = new Dispatch(this.fleet, { id: "store", epoch: 1 });
  engine = createEngine(this.fleet, this.dispatch);
  held = new Map();
  peers = new Map();

  /** `features` gives what each target's agent says that it can do. */
  constructor(names, cables, features = () => []) {
    this.features = features;
    for (const name of names) this.connect(name);
    for (const [a, b] of cables) this.peers.set(a, b).set(b, a);
    this.apply(cables.map(([a, b, more], at) => link(`l${at}`, a, b, more)));
  }

  connect(name) {
    this.dispatch.open(name);
    this.report(name, Health_State.READY);
  }

  /** The agent dies, and its switch goes on forwarding. */
  silence(name) {
    this.dispatch.close(this.dispatch.sessionOf(name));
    acceptSilence(this.fleet, name);
  }

  /** The switch dies with all that it holds. */
  kill(name) {
    this.silence(name);
    this.report(name, Health_State.UNREACHABLE);
    this.held.delete(name);
  }

  report(name, state) {
    const description = { arch: "v1model", capacity: { slots: 8 }, features: this.features(name) };
    acceptReport(this.fleet, name, create(ReportRequestSchema, { description, health: { state, message: "test" } }));
  }

  apply(...manifests) {
    return apply(this.fleet, manifests.flat());
  }

  /** What the writer does: decide, commit, send. */
  async commit() {
    do {
      await this.engine.settle();
      this.dispatch.prepare().send();
      await this.engine.settle();
    } while (this.dispatch.isStale);
  }

  /** The steps that could come next: a switch takes its Assignment, its agent says so, or time passes. */
  steps() {
    const steps = this.dispatch.sessions().flatMap((session) => {
      const held = this.held.get(session.target);
      const residents = held?.assignment.residents.map(({ uid }) => ({ uid, loaded: true }));
      const report = create(ReportRequestSchema, { generation: BigInt(held?.generation ?? 0), residents });
      return [
        ...(held === session.wanted ? [] : [() => this.held.set(session.target, session.wanted)]),
        ...(held && session.generation < held.generation ? [() => this.dispatch.acknowledge(session, report)] : []),
      ];
    });
    const { nextAlarm, now } = this.fleet;
    return nextAlarm <= now + 1000 ? [...steps, () => this.fleet.advanceTo(nextAlarm)] : steps;
  }

  /** Runs to the end, in the order that `pick` chooses, and calls `check` after every step. */
  async settle(pick = () => 0, check = () => {}) {
    await this.commit();
    for (let steps = this.steps(), count = 0; steps.length > 0; steps = this.steps()) {
      if (++count > 2000) throw new Error("the fleet does not settle");
      steps[pick() % steps.length]();
      await this.commit();
      check();
    }
  }

  /** Every fate that a packet with these header fields can meet, as the NFs that it passes and where it ends. */
  fates(target, slot, port, fields = {}, passed = []) {
    const { rules = [] } = this.held.get(target)?.assignment ?? {};
    const matches = ({ field, value }) => fields[field] === Buffer.from(value).readUIntBE(0, value.length);
    const [rule] = rules
      .filter((each) => each.slot === slot && each.port === port && each.match.every(matches))
      .sort((a, b) => b.priority - a.priority);
    if (!rule || rule.legs.length === 0 || passed.length > 20) return [[...passed, "dropped"].join(" ")];
    return rule.legs.flatMap(({ hop }) => this.#follow(target, hop, fields, passed));
  }

  #follow(target, { to: { case: kind, value } }, fields, passed) {
    if (kind === "deliver") return [[...passed, `${target}:${value}`].join(" ")];
    if (kind === "handOver") {
      const resident = this.held.get(target).assignment.residents.find(({ slot }) => slot === value.slot);
      const name = resident?.name.replace("default/", "").replace(/-[0-9a-f]+-\d+$/, "");
      return name
        ? this.fates(target, value.slot, 3 - value.port, fields, [...passed, name])
        : ["lost in an empty slot"];
    }
    const [next, port] = this.peers.get(`${target}:${value.link}`).split(":");
    const arrival = this.held
      .get(next)
      ?.assignment.arrivals.find(
        ({ shim }) => shim.link === Number(port) && shim.path === value.path && shim.slot === value.slot,
      );
    return arrival ? this.#follow(next, arrival.hop, fields, passed) : [`lost at ${next}`];
  }
}
