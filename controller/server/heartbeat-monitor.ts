import { FleetError } from "../../base/fleet-error.ts";
import { Health_State, type ReportRequest } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { LinkDiscovery } from "../reconcilers/health/link-discovery.ts";
import { acceptReport, acceptSilence, forgetAgentFolder } from "../reconcilers/health/target.ts";
import { Challenges } from "./agents/challenges.ts";
import type { Dispatch } from "./agents/dispatch.ts";
import type { Session } from "./agents/session.ts";
import { type Candidate, hasSwitch, type Ruling, ruleOn } from "./agents/succession.ts";
import { Duplicates } from "./duplicate-agents.ts";
import type { Writer } from "./writer.ts";

const TICK_MS = 500;
/* Timeouts are counted in ticks and not by the clock, so that a stalled controller does not take agents for silent. */
const SILENT_TICKS = 14;
const STARTUP_GRACE_TICKS = 30;
const KEEPALIVE_TICKS = 10;
/** How long an agent has to show that it still runs, when another that may be its successor asks for its target. */
const CHALLENGE_MS = 1000;

/** Admits one agent for each target, takes their reports into the fleet, and notices those that stop. */
export class HeartbeatMonitor {
  readonly #discovery = new LinkDiscovery();
  /** The tick by which each target must report. */
  readonly #deadlines = new Map<string, number>();
  /** The tick at which each target's agent last left. A target that is not listed has had none in this term. */
  readonly #leftAt = new Map<string, number>();
  readonly #duplicates: Duplicates;
  readonly #challenges: Challenges;
  readonly #timer = setInterval(() => this.#onTick(), TICK_MS);
  #tick = 0;
  #isStopped = false;

  constructor(
    private readonly writer: Writer,
    private readonly dispatch: Dispatch,
  ) {
    this.#duplicates = new Duplicates(writer, SILENT_TICKS);
    this.#challenges = new Challenges(writer.fleet, dispatch);
    for (const { metadata } of writer.fleet.list("P4Target")) this.#deadlines.set(metadata.name, STARTUP_GRACE_TICKS);
  }

  /** Gives the target to an agent that asks to follow, unless it is a copy of the one that should have it. */
  async connect(target: string, newcomer: Candidate, signal: AbortSignal): Promise<Session> {
    let ruling = this.#ruleOn(target, newcomer);
    while (ruling === "challenge") {
      const incumbent = this.dispatch.sessionOf(target);
      const isAlive = await incumbent?.isAlive(CHALLENGE_MS);
      if (signal.aborted || this.#isStopped) throw new FleetError("unavailable", "the call has ended");
      if (this.dispatch.sessionOf(target) !== incumbent) ruling = this.#ruleOn(target, newcomer);
      else if (!isAlive) ruling = "admit";
      else ruling = hasSwitch(incumbent?.report?.health) ? "duplicate" : "unproven";
    }
    if (ruling !== "admit") throw this.#refuse(target, newcomer, ruling);
    this.#duplicates.admit(target, newcomer);
    this.#deadlines.set(target, this.#tick + SILENT_TICKS);
    return this.dispatch.open(target, newcomer);
  }

  /** Call it when a target's agent is about to get a new credential. */
  async rejoin(target: string): Promise<void> {
    await this.writer.write((fleet) => forgetAgentFolder(fleet, target));
  }

  disconnect(session: Session): void {
    if (this.dispatch.sessionOf(session.target) === session) this.#markSilent(session.target);
  }

  async report(target: string, report: ReportRequest): Promise<void> {
    const session = this.dispatch.sessionOf(target);
    // A report that has overtaken its Follow, or outlived it, will be sent again.
    if (!session) return;
    const { agent } = session.greeting;
    if (report.process !== (agent?.process ?? "")) return;
    this.#deadlines.set(target, this.#tick + SILENT_TICKS);
    const suspects = this.#challenges.suspects(target, session.report?.ports ?? [], report.ports);
    this.dispatch.acknowledge(session, report);
    if (suspects.length > 0) {
      await Promise.all(suspects.map((suspect) => this.#challenges.challenge(suspect)));
      if (this.dispatch.sessionOf(target) !== session) return;
    }
    const mute = suspects.filter((suspect) => this.#challenges.isUnanswered(suspect));
    const written = this.writer.write((fleet) => {
      acceptReport(fleet, target, report, hasSwitch(report.health) ? agent?.folder.slice(0, 64) : undefined);
      this.#discovery.accept(fleet, target, report.ports, mute);
    });
    // The fleet has the report by now, so what follows from it goes into the same commit.
    for (const suspect of suspects) if (this.#challenges.hasFailed(suspect)) this.#markSilent(suspect);
    await written;
  }

  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#timer);
    for (const session of this.dispatch.sessions()) this.dispatch.close(session);
  }

  #ruleOn(target: string, newcomer: Candidate): Ruling {
    const session = this.dispatch.sessionOf(target);
    const leftAt = this.#leftAt.get(target);
    const mayBeContested = leftAt === undefined || this.#duplicates.has(target);
    return ruleOn(newcomer, {
      incumbent: session && { agent: session.greeting.agent, health: (session.report ?? session.greeting).health },
      knownFolder: this.writer.fleet.get("P4Target", target)?.status.agentFolder,
      isAwaited: mayBeContested && this.#tick < (leftAt ?? 0) + SILENT_TICKS,
      wasRefused: this.#duplicates.hasRefused(target, newcomer),
    });
  }

  #refuse(target: string, newcomer: Candidate, ruling: "duplicate" | "unproven"): FleetError {
    const remedy = "stop it, or give it a --name and an empty --data folder of its own";
    const why =
      ruling === "duplicate"
        ? `another agent has ${target}, and this one runs from a copy of its data folder; ${remedy}`
        : `it runs from a moved or copied data folder, and is not primary on the switch of ${target}; check its --switch, or ${remedy}`;
    // An agent whose folder was merely moved is refused for a moment too, which is no news.
    if (ruling === "duplicate" || newcomer.health?.state !== Health_State.STARTING)
      this.#duplicates.refuse(target, newcomer, why, this.#tick);
    return new FleetError(
      ruling === "duplicate" ? "already_exists" : "failed_precondition",
      `this agent is refused: ${why}`,
    );
  }

  #onTick(): void {
    this.#tick++;
    this.#duplicates.expire(this.#tick);
    for (const [target, deadline] of this.#deadlines) if (deadline <= this.#tick) this.#markSilent(target);
    if (this.#tick % KEEPALIVE_TICKS === 0)
      for (const { outbox } of this.dispatch.sessions()) outbox.put("keepalive", {});
  }

  #markSilent(target: string): void {
    const session = this.dispatch.sessionOf(target);
    if (session) this.dispatch.close(session);
    this.#deadlines.delete(target);
    this.#leftAt.set(target, this.#tick);
    this.writer
      .write((fleet) => {
        acceptSilence(fleet, target);
        this.#discovery.accept(fleet, target, undefined);
      })
      .catch(() => this.#deadlines.has(target) || this.#deadlines.set(target, this.#tick + SILENT_TICKS));
  }
}
