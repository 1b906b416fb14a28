import type { ReportRequest } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { LinkDiscovery } from "../reconcilers/health/link-discovery.ts";
import { acceptReport, acceptSilence } from "../reconcilers/health/target.ts";
import type { Dispatch } from "./agents/dispatch.ts";
import type { Session } from "./agents/session.ts";
import type { Writer } from "./writer.ts";

const TICK_MS = 500;
/* Timeouts are counted in ticks and not by the clock, so that a stalled controller does not take agents for silent. */
const SILENT_TICKS = 14;
const STARTUP_GRACE_TICKS = 30;
const KEEPALIVE_TICKS = 10;

/** Takes the agents' reports into the fleet, and notices those that stop. */
export class HeartbeatMonitor {
  readonly #discovery = new LinkDiscovery();
  /** The tick by which each target must report. */
  readonly #deadlines = new Map<string, number>();
  readonly #timer = setInterval(() => this.#onTick(), TICK_MS);
  #tick = 0;

  constructor(
    private readonly writer: Writer,
    private readonly dispatch: Dispatch,
  ) {
    for (const { metadata } of writer.fleet.list("P4Target")) this.#deadlines.set(metadata.name, STARTUP_GRACE_TICKS);
  }

  connect(target: string): Session {
    this.#deadlines.set(target, this.#tick + SILENT_TICKS);
    return this.dispatch.open(target);
  }

  disconnect(session: Session): void {
    if (this.dispatch.sessionOf(session.target) === session) this.#markSilent(session.target);
  }

  async report(target: string, report: ReportRequest): Promise<void> {
    const session = this.dispatch.sessionOf(target);
    // A report that has overtaken its Follow, or outlived it, will be sent again.
    if (!session) return;
    this.#deadlines.set(target, this.#tick + SILENT_TICKS);
    this.dispatch.acknowledge(session, report);
    await this.writer.write((fleet) => {
      acceptReport(fleet, target, report);
      this.#discovery.accept(fleet, target, report.ports);
    });
  }

  stop(): void {
    clearInterval(this.#timer);
    for (const session of this.dispatch.sessions()) this.dispatch.close(session);
  }

  #onTick(): void {
    this.#tick++;
    for (const [target, deadline] of this.#deadlines) if (deadline <= this.#tick) this.#markSilent(target);
    if (this.#tick % KEEPALIVE_TICKS === 0)
      for (const { outbox } of this.dispatch.sessions()) outbox.put("keepalive", {});
  }

  #markSilent(target: string): void {
    const session = this.dispatch.sessionOf(target);
    if (session) this.dispatch.close(session);
    this.#deadlines.delete(target);
    this.writer
      .write((fleet) => {
        acceptSilence(fleet, target);
        this.#discovery.accept(fleet, target, undefined);
      })
      .catch(() => this.#deadlines.has(target) || this.#deadlines.set(target, this.#tick + SILENT_TICKS));
  }
}
