import { ok } from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { follow } from "../../../client/follow.ts";
import { list } from "../../../client/rpc.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import type { Edit } from "../../../resources/edit.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { type Cluster, findLeader } from "../cluster.ts";
import { requireConverged } from "../convergence.ts";
import { FAULTS } from "../faults.ts";
import type { Traffic } from "../traffic.ts";
import { STAMP_HOSTS, SWITCHES } from "../wiring.ts";
import type { Manifest } from "../workload.ts";
import type { Writes } from "../writes.ts";
import {
  alone,
  CHANGES,
  isLaidOut,
  type Layout,
  manifestsOf,
  neighbour,
  otherThan,
  PROGRAM,
  STAMPER_NAMES,
  type Stamper,
  stamperOf,
  WIRING,
} from "./changes.ts";
import { PARTS, type Round } from "./schedule.ts";
import { type Stage, Stages } from "./stages.ts";
import { inOrderOfCounting, isReordered, longestSilenceMs, miscounts, StampTraffic } from "./stamps.ts";

export const MAX_SILENCE_MS = 2000;
/** The last has no limit: the NF was lost with its switch and loaded again, which takes as long as it does for an NF with no state. */
export const BOUNDS = ["after the fault", "after the return", "to heal"] as const;
const HOSTS_SWITCH = STAMP_HOSTS.sender.split(":")[0];
const QUICK_POLL_MS = 20;

export interface RoundOutcome {
  readonly change: string;
  readonly fault: string;
  /** The stage that the fault hit. */
  readonly stage: Stage;
  readonly summary: string;
  /** Whether an Event says that the subject's state was reset. */
  readonly wasReset: boolean;
  /** Whether some frame of the subject came out after a later one of its flow. */
  readonly wasReordered: boolean;
  /** The longest silence of any flow of the subject, and from when that was measured. */
  readonly silentMs: number;
  readonly bound: (typeof BOUNDS)[number];
}

export const isLate = ({ silentMs, bound }: RoundOutcome): boolean => bound !== "to heal" && silentMs > MAX_SILENCE_MS;

/** Plays rounds on one cluster. Inexact state with no Event is a violation, and so is traffic that never resumes. */
export class Rounds {
  #layout: Layout = { aloneOn: "s2", replicas: 1, version: 0 };
  #onNfs = (_: readonly NetworkFunction[]): void => {};

  private constructor(
    private readonly cluster: Cluster,
    private readonly traffic: Traffic,
    private readonly writes: Writes,
    private readonly stamps: StampTraffic,
  ) {}

  static async open(cluster: Cluster, traffic: Traffic, writes: Writes): Promise<Rounds> {
    const { client, journal } = cluster;
    const rounds = new Rounds(cluster, traffic, writes, await StampTraffic.open(journal));
    const resources = [...WIRING, ...manifestsOf(rounds.#layout)].map((each) => JSON.stringify(each));
    await journal.eventually("the stampers are stored", () => client.apply({ resources, programs: [PROGRAM.packed] }));
    rounds.#watch().catch((error) => journal.violate(`a watch failed: ${error}`));
    return rounds;
  }

  async play(round: Round): Promise<RoundOutcome> {
    const { journal, switches } = this.cluster;
    const { subject, isRelink, edit } = CHANGES[round.change];
    const note = (text: string): void => journal.note("suite", text);
    const { target, slot } = await this.#prepare(round);
    const before = await this.#eventCounts();
    this.stamps.forget();
    await journal.eventually("the stamps come out", this.stamps.flowing());

    note(`ROUND ${JSON.stringify(round)}, with ${subject} on ${target}`);
    const stages = new Stages(note);
    if (isRelink) stages.overhear(switches[SWITCHES.indexOf(target)].toSwitch, slot);
    else this.#onNfs = (nfs) => stages.see(nfs.filter(({ metadata }) => stamperOf(metadata.name) === subject));
    const changing = this.#ask(edit(this.#layout, target, round.choice))
      .then(() => this.#settle())
      .finally(() => stages.enter("over"));
    const [hit] = await Promise.all([this.#inflict(round, stages, target), changing]);
    await this.#settle();
    await journal.eventually("the stamps come out again", this.stamps.flowing());

    const flows = new Map(STAMPER_NAMES.map((name) => [name, this.stamps.flowsOf(name)]));
    const news = [...(await this.#eventCounts())].filter(([text, count]) => count > (before.get(text) ?? 0));
    for (const [text] of news) note(`EVENT ${text}`);
    const has = (reason: string, name: Stamper): boolean => news.some(([text]) => text.startsWith(`${reason} ${name}`));
    const summary = `${round.change} on ${target}, ${round.kind} (${hit.victim}) at "${hit.stage}" for ${round.forMs} ms`;
    const isRerouted = news.some(([text]) => text.startsWith("Down "));
    for (const [name, own] of flows) {
      const wrong = has("StateReset", name) ? [] : (isRerouted ? own.map(inOrderOfCounting) : own).flatMap(miscounts);
      if (wrong.length > 0)
        journal.violate(`${summary}: ${name} miscounts ${wrong.length} times with no Event: ${wrong[0]}`);
    }
    journal.requireClean();

    // The old NF can serve only if the switches that its packets cross are up.
    const isInTheWay = PARTS[round.kind] === "switch" && [target, HOSTS_SWITCH].includes(hit.victim);
    const isCommitted = hit.stage === "over" || stages.committedAtMs <= hit.atMs;
    const mustWait = isInTheWay || isCommitted;
    const wasReset = has("StateReset", subject);
    const isHealed = mustWait && (has("TargetLost", subject) || (round.kind === "kill a switch" && wasReset));
    const outcome: RoundOutcome = {
      change: round.change,
      fault: round.kind,
      stage: hit.stage,
      summary,
      wasReset,
      wasReordered: isReordered(flows.get(subject) ?? []),
      silentMs: longestSilenceMs(flows.get(subject) ?? [], mustWait ? hit.backAtMs : hit.atMs),
      bound: isHealed ? "to heal" : mustWait ? "after the return" : "after the fault",
    };
    note(`OUTCOME ${JSON.stringify(outcome)}`);
    return outcome;
  }

  /** Undoes what the last round added, and gives the subject's place. */
  async #prepare({ change, choice }: Round): Promise<{ target: string; slot: number }> {
    const { client, journal } = this.cluster;
    const placeOfSubject = () =>
      journal.eventually("the subject has a place", async () => {
        const nfs = await list(client, { kind: "NetworkFunction" });
        const nf = nfs.find(({ metadata }) => stamperOf(metadata.name) === CHANGES[change].subject);
        return nf?.status.placement ?? ok(false, "it has none");
      });
    await this.#ask({ replicas: 1, neighbourOn: undefined, drained: undefined });
    await this.#settle();
    const { target } = await placeOfSubject();
    // A drain refuses a switch that has a stand-alone NF.
    if (change === "drain" && target === this.#layout.aloneOn) {
      await this.#ask({ aloneOn: otherThan(target, choice) });
      await this.#settle();
    }
    return placeOfSubject();
  }

  async #ask(change: Partial<Layout>): Promise<void> {
    const { client, journal } = this.cluster;
    const [last, next] = [this.#layout, { ...this.#layout, ...change }];
    this.#layout = next;
    const editTarget = (name: string, edit: Edit) =>
      journal.eventually(`${name} takes a ${edit.verb}`, () =>
        client.edit({ references: [{ kind: "P4Target", name }], edit: JSON.stringify(edit) }),
      );
    if (last.neighbourOn) await this.#write("delete", [neighbour()]);
    if (last.drained) await editTarget(last.drained, { verb: "cordon", unschedulable: false });
    await this.#write("apply", manifestsOf(next));
    if (next.drained) await editTarget(next.drained, { verb: "drain", force: false });
  }

  #write(verb: "apply" | "delete", manifests: readonly Manifest[]): Promise<void> {
    return this.cluster.journal.eventually(`the ${verb} is acknowledged`, async () =>
      ok(await this.writes[verb](manifests), "no answer"),
    );
  }

  /** Waits until the layout is in effect. A stand-alone NF that was lost is made again, as its owner would have to. */
  #settle(): Promise<void> {
    const { client, journal } = this.cluster;
    return journal.eventually("the change is in effect", async () => {
      const nfs = await list(client, { kind: "NetworkFunction" });
      for (const manifest of [alone(this.#layout.aloneOn), neighbour(this.#layout.neighbourOn)]) {
        const found = nfs.find(({ metadata }) => metadata.name === manifest.metadata.name);
        if (found?.status.phase === "Failed" && conditionOf(found, "Ready")?.reason === "TargetLost") {
          await this.#write("delete", [manifest]);
          await this.#write("apply", [manifest]);
        }
      }
      ok(isLaidOut(this.#layout, nfs), "the stampers are not in their places");
      await requireConverged(this.cluster, this.traffic);
    });
  }

  async #inflict({ kind, side, cue, delayMs, forMs }: Round, stages: Stages, donorsTarget: string) {
    const { journal } = this.cluster;
    await stages.reached(cue);
    if (delayMs > 0) await sleep(delayMs);
    const victim = (side === "heir" && stages.heir?.status.placement?.target) || donorsTarget;
    const mend = await FAULTS[kind].inflict(this.cluster, SWITCHES.indexOf(victim));
    const [atMs, stage] = [Date.now(), stages.current];
    journal.note("suite", `FAULT ${kind} (${victim}), for ${forMs} ms`);
    await sleep(forMs);
    await mend();
    journal.note("suite", `MENDED ${kind}`);
    await journal.eventually("the part is back", () => this.#requireBack(kind, victim, atMs), QUICK_POLL_MS);
    journal.note("suite", "BACK");
    return { victim: PARTS[kind] === "controller" ? "the controller" : victim, stage, atMs, backAtMs: Date.now() };
  }

  /** A process that starts again is back once it serves, and a controller once one leads. All else is back when mended. */
  async #requireBack(kind: Round["kind"], victim: string, sinceMs: number): Promise<void> {
    const { agent, address } = this.cluster.switches[SWITCHES.indexOf(victim)];
    if (PARTS[kind] === "controller") ok(await findLeader(this.cluster), "no controller leads");
    if (kind === "kill an agent") ok(agent.followingSinceMs > sinceMs, "the agent is starting");
    if (kind === "kill a switch") {
      const [host, port] = address.split(":");
      const socket = connect(Number(port), host);
      await once(socket, "connect").finally(() => socket.destroy());
    }
  }

  /** By reason, subject and message. It waits for the agents first, which report their resets with their status. */
  #eventCounts(): Promise<Map<string, number>> {
    const { client, journal } = this.cluster;
    return journal.eventually("the Events are read", async () => {
      await client.sync({});
      const events = await list(client, { kind: "Event" });
      return new Map(
        events.map(({ reason, involvedObject: { name, uid }, message, count }) => [
          `${reason} ${name} (${uid}): ${message}`,
          count,
        ]),
      );
    });
  }

  async #watch(): Promise<void> {
    for await (const { resources } of follow(
      this.cluster.client,
      { kind: "NetworkFunction" },
      new AbortController().signal,
    ))
      this.#onNfs([...resources.values()] as NetworkFunction[]);
  }
}
