import { create } from "@bufbuild/protobuf";
import { legsByBucket } from "../../../agent/fabric/steering.ts";
import { same } from "../../../base/same.ts";
import { apply } from "../../../controller/engine/admission/apply.ts";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { remove } from "../../../controller/engine/admission/remove.ts";
import { createEngine } from "../../../controller/engine/engine.ts";
import { acceptReport, acceptSilence } from "../../../controller/reconcilers/health/target.ts";
import { Dispatch } from "../../../controller/server/agents/dispatch.ts";
import { Fleet } from "../../../controller/state/fleet.ts";
import { BUCKETS } from "../../../p4/fabric/constants.ts";
import { FEATURES, STATE_FEATURE } from "../../../p4/registers/limits.ts";
import { Health_State, ReportRequestSchema, TransferState_Stage } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { KINDS } from "../../../resources/kinds.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import { endpoint, link, rule } from "../../support/manifests.ts";

export const STATEFUL = "builtin:stateful-firewall";

/** Both directions between the Endpoints `src` and `dst`, through the function `fw`. */
export const THROUGH_FW = [
  rule("in", "src", "fw:in"),
  rule("out", "fw:out", "dst"),
  rule("back-in", "dst", "fw:out"),
  rule("back-out", "fw:in", "src"),
];

const { COPYING, STAGED, DONE } = TransferState_Stage;
const noState = () => new Array(BUCKETS).fill(0);

/**
 * The controller's real decisions, over model agents that take part in transfers. Each NF counts the packets of each
 * bucket, so a count that does not follow the last one shows that state was lost or forked. The Endpoints are on `a`
 * and `b`, which have no slots, and each of those has a link to every other switch.
 */
export class StatefulFleet {
  fleet = new Fleet(Date.parse("2030-01-01T00:00:00Z"), [], 1);
  switches = new Map();
  peers = new Map();
  /** The count that each bucket's last packet was given. */
  stamps = noState();
  /** How many packets got a count that did not follow the last, and how many reached no NF. */
  broken = 0;
  dropped = 0;
  /** What agents say of the age of their checkpoints. */
  checkpointAgeMs = 300;

  /** `slots` is by target. The agents in `released` know nothing of state. */
  constructor(slots, released = []) {
    this.#startController();
    for (const [name, count] of Object.entries({ a: 0, b: 0, ...slots })) {
      this.switches.set(name, { name, slots: count, isReleased: released.includes(name), residents: new Map() });
      this.connect(name);
    }
    const cables = Object.keys(slots).flatMap((name, at) => [
      [`a:${10 + at}`, `${name}:1`],
      [`b:${10 + at}`, `${name}:2`],
    ]);
    for (const [a, b] of cables) this.peers.set(a, b).set(b, a);
    this.submit(cables.map(([a, b], at) => link(`l${at}`, a, b)));
    this.submit(endpoint("src", "a:1"), endpoint("dst", "b:1"));
  }

  nfs = () => this.fleet.list("NetworkFunction");
  get = (kind, name) => this.fleet.get(kind, name, KINDS[kind].namespaced ? "default" : undefined);
  events = (reason) => this.fleet.list("Event").filter((event) => event.reason === reason);
  count = (reason) => this.events(reason).reduce((sum, { count }) => sum + count, 0);
  heir = () => this.nfs().find(({ status }) => status.transfer);

  submit = (...manifests) => apply(this.fleet, manifests.flat());
  edit = (kind, name, edit) => applyEdit(this.fleet, [this.#reference(kind, name)], edit);
  delete = (kind, name) => remove(this.fleet, [this.#reference(kind, name)], false);

  async apply(...manifests) {
    this.submit(...manifests);
    await this.settle();
  }

  connect(name) {
    this.dispatch.open(name);
    this.#describe(name, Health_State.READY);
  }

  /** An NF's agent says whether it keeps what a client has written to it. */
  async setWritten(nf, written) {
    this.switches.get(nf.status.placement.target).residents.get(instanceIdOf(nf)).written = written;
    await this.settle();
  }

  /** Every standby takes a checkpoint of each donor that it can reach. */
  checkpoint() {
    for (const { residents } of this.switches.values())
      for (const resident of residents.values())
        for (const donor of resident.transfer?.checkpoints?.donors ?? []) this.#copy(resident, donor);
  }

  /** The agent dies, and its switch goes on forwarding. */
  silence(name) {
    const session = this.dispatch.sessionOf(name);
    if (session) this.dispatch.close(session);
    acceptSilence(this.fleet, name);
  }

  /** The agent finds that it has no way to its switch's registers. */
  dropChannel(name) {
    this.switches.get(name).lacksChannel = true;
    this.#describe(name, Health_State.READY);
  }

  /** The agent cannot reach its switch, which keeps all that it holds. `connect` ends that. */
  cutOff(name) {
    this.#describe(name, Health_State.UNREACHABLE);
  }

  /** The switch dies with all that it holds. */
  kill(name) {
    this.silence(name);
    this.#describe(name, Health_State.UNREACHABLE);
    const own = this.switches.get(name);
    const cleared = [...(own.cleared ?? []), ...own.residents.keys()];
    Object.assign(own, { held: undefined, residents: new Map(), cleared });
  }

  restartController(downMs = 0) {
    const { now, revision, programs } = this.fleet;
    const connected = this.dispatch.sessions().map(({ target }) => target);
    this.fleet = new Fleet(now + downMs, JSON.parse(JSON.stringify(this.fleet.everything())), revision, programs);
    this.#startController();
    for (const name of connected) this.dispatch.open(name);
  }

  /** What the writer does: decide, commit, send. */
  async commit() {
    do {
      await this.engine.settle();
      this.dispatch.prepare().send();
      await this.engine.settle();
    } while (this.dispatch.isStale);
  }

  /** Runs until nothing is left to do in the next 2 s, or until `until` holds. Packets flow after every step. */
  async settle({ pick = () => 0, until = () => false, frozen = [] } = {}) {
    await this.commit();
    for (let count = 0; !until(); count++) {
      if (count > 5000) throw new Error("the fleet does not settle");
      const sessions = this.dispatch.sessions().filter(({ target }) => !frozen.includes(target));
      const steps = sessions.flatMap((session) => this.#stepsOf(session));
      if (steps.length > 0) steps[pick() % steps.length]();
      else if (this.fleet.nextAlarm <= this.fleet.now + 2000) this.fleet.advanceTo(this.fleet.nextAlarm);
      else return;
      await this.commit();
      this.sendPackets();
    }
  }

  /** Stops when some transfer has reached a stage in the controller, before any switch knows. */
  reach = (stage) => this.settle({ until: () => this.heir()?.status.transfer.stage === stage });

  async advance(ms) {
    this.fleet.advanceTo(this.fleet.now + ms);
    await this.settle();
  }

  /** Starts to count from the state as it is now. */
  startCounting() {
    this.sendPackets();
    this.broken = 0;
    this.dropped = 0;
  }

  /** One packet of each bucket, in each direction. */
  sendPackets() {
    for (const source of ["a", "b"]) {
      const legs = this.switches.get(source).held?.assignment.rules.find(({ port }) => port === 1)?.legs ?? [];
      const residents = new Map(legs.map((leg) => [leg, this.#follow(source, leg.hop)]));
      const chosen = legs.length > 0 ? legsByBucket(legs) : [];
      for (let bucket = 0; bucket < BUCKETS; bucket++) {
        const resident = residents.get(chosen[bucket]);
        if (!resident) this.dropped++;
        else if (resident.transfer && resident.transfer.stage !== DONE) resident.queue.push(bucket);
        else this.#process(resident, bucket);
      }
    }
  }

  #process({ counts }, bucket) {
    if (++counts[bucket] !== this.stamps[bucket] + 1) this.broken++;
    this.stamps[bucket] = counts[bucket];
  }

  #follow(target, { to: { case: kind, value } }) {
    if (kind === "handOver")
      return [...this.switches.get(target).residents.values()].find(({ slot }) => slot === value.slot);
    const [next, port] = this.peers.get(`${target}:${value.link}`).split(":");
    const arrivals = this.switches.get(next).held?.assignment.arrivals ?? [];
    const arrival = arrivals.find(({ shim }) => shim.link === Number(port) && shim.path === value.path);
    return arrival && this.#follow(next, arrival.hop);
  }

  /** What an agent could do next: take its Assignment, read a donor, or report. */
  #stepsOf(session) {
    const own = this.switches.get(session.target);
    const steps = own.held === session.wanted ? [] : [() => this.#take(own, session.wanted)];
    for (const resident of own.residents.values()) {
      const { stage, flipped, checkpoints } = resident.transfer ?? {};
      if (checkpoints) {
        steps.push(...this.#stepsOfStandby(resident));
        continue;
      }
      const donor = (stage === COPYING || (stage === STAGED && flipped)) && this.#donorOf(resident);
      if (donor) steps.push(() => this.#pull(resident, donor));
    }
    const residents = [...own.residents.values()].map(({ uid, error, portable, written, transfer }) => ({
      uid,
      loaded: !error,
      error,
      portable,
      written,
      transfer: transfer && { id: transfer.id, stage: transfer.stage, checkpoints: this.#checkpointsOf(transfer) },
    }));
    const report = create(ReportRequestSchema, { generation: BigInt(own.held?.generation ?? 0), residents });
    if (!same(report, session.report)) steps.push(() => this.dispatch.acknowledge(session, report));
    return steps;
  }

  #stepsOfStandby(resident) {
    const { stage, flipped, checkpoints, copies } = resident.transfer;
    const open = () => {
      resident.counts = copies.get(checkpoints.donors[0]) ?? noState();
      resident.transfer.stage = DONE;
      for (const bucket of resident.queue.splice(0)) this.#process(resident, bucket);
    };
    if (checkpoints.promoted) return flipped && stage !== DONE ? [open] : [];
    const missing = checkpoints.donors.filter((uid) => !copies.has(uid) && this.#readable(uid));
    return missing.map((uid) => () => this.#copy(resident, uid));
  }

  #copy({ transfer }, uid) {
    const donor = !transfer.checkpoints.promoted && this.#readable(uid);
    if (donor) transfer.copies.set(uid, [...donor.counts]);
  }

  #checkpointsOf({ checkpoints, copies }) {
    return checkpoints?.donors.map((donor) => ({ donor, ageMs: copies.has(donor) ? this.checkpointAgeMs : undefined }));
  }

  #readable(uid) {
    const target = this.nfs().find((each) => instanceIdOf(each) === uid)?.status.placement?.target;
    return this.dispatch.sessionOf(target) && this.switches.get(target).residents.get(uid);
  }

  #take(own, wanted) {
    const before = own.residents;
    own.held = wanted;
    own.residents = new Map();
    for (const { uid, slot, program, transfer } of wanted.assignment.residents) {
      const resident = before.get(uid) ?? { uid, slot, counts: noState(), queue: [] };
      const nf = this.nfs().find((each) => instanceIdOf(each) === uid);
      resident.error = nf?.metadata.labels?.version === "broken" ? "the switch refused the pipeline" : "";
      resident.portable =
        !own.isReleased &&
        !own.lacksChannel &&
        !resident.error &&
        this.fleet.programs.resolve(program).registerBits > 0;
      if (resident.transfer?.id !== transfer?.id) {
        if (resident.transfer?.stage !== DONE) resident.counts = noState();
        this.dropped += resident.queue.splice(0).length;
        resident.transfer = transfer && { id: transfer.id, stage: COPYING, copies: new Map() };
      }
      if (transfer) Object.assign(resident.transfer, { flipped: transfer.flipped, checkpoints: transfer.checkpoints });
      own.residents.set(uid, resident);
    }
    // An agent that refills a restarted switch tells of the registers that were on it.
    const refilled = own.cleared?.splice(0).filter((uid) => own.residents.has(uid)) ?? [];
    const notices = refilled.map((uid) => ({ uid, warning: true, reason: "StateReset", message: "pushed again" }));
    if (notices.length > 0) this.#describe(own.name, Health_State.READY, notices);
  }

  #donorOf({ transfer }) {
    const heir = this.nfs().find(({ status }) => status.transfer?.id === transfer.id);
    const donor = heir && this.get("NetworkFunction", heir.status.transfer.donor);
    return donor && this.#readable(instanceIdOf(donor));
  }

  #pull(resident, donor) {
    resident.counts = [...donor.counts];
    resident.transfer.stage = resident.transfer.stage === COPYING ? STAGED : DONE;
    if (resident.transfer.stage !== DONE) return;
    resident.written = donor.written;
    for (const bucket of resident.queue.splice(0)) this.#process(resident, bucket);
  }

  #describe(name, state, notices = []) {
    const { slots, isReleased, lacksChannel } = this.switches.get(name);
    const features = lacksChannel ? [STATE_FEATURE] : [...FEATURES];
    const description = { arch: "v1model", capacity: { slots }, features: isReleased ? [] : features };
    acceptReport(
      this.fleet,
      name,
      create(ReportRequestSchema, { description, health: { state, message: "test" }, notices }),
    );
  }

  #startController() {
    this.dispatch = new Dispatch(this.fleet, { id: "store", epoch: 1 });
    this.engine = createEngine(this.fleet, this.dispatch);
  }

  #reference(kind, name) {
    return { kind, name, namespace: KINDS[kind].namespaced ? "default" : undefined };
  }
}
