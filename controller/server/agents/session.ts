import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError, failedPrecondition } from "../../../base/fleet-error.ts";
import {
  type AnswerRequest,
  type FollowResponseSchema,
  Health_State,
  type QuerySchema,
  type ReportRequest,
} from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { FinalCounters, RuleRates } from "../../reconcilers/reconciler.ts";
import type { Desired } from "../../reconcilers/steering/assignment.ts";
import { Mailbox } from "../mailbox.ts";
import type { Candidate } from "./succession.ts";

const QUERY_TIMEOUT_MS = 10_000;
/** An agent that is to show that it runs is pinged this often, and at least twice. */
const PING_MS = 200;

type Message = MessageInitShape<typeof FollowResponseSchema>;

/** What a Query asks for in place of counters and entities. */
export type QueryRequest = MessageInitShape<typeof QuerySchema>["request"];

/** One agent's open Follow call, with the latest Assignment and report. */
export class Session {
  /** A newer Assignment replaces one that has not been sent, so a slow agent costs no memory. */
  readonly outbox = new Mailbox<Message>();
  wanted: (Desired & { readonly generation: number }) | undefined;
  /** The latest rates of its metered rules, by their uids. */
  rates: ReadonlyMap<string, RuleRates> = new Map();
  /** What has been read of the Expired rules in `wanted`, by their uids. */
  readonly finalCounters = new Map<string, FinalCounters>();

  readonly #asked = new Map<bigint, (answer: AnswerRequest | undefined) => void>();
  #lastQuery = 0n;
  #report: ReportRequest | undefined;
  #reportedAtMs = 0;
  #heard = 0;
  #isClosed = false;

  /** `greeting` is what the agent said of itself when it called. */
  constructor(
    readonly target: string,
    readonly greeting: Candidate = {},
  ) {}

  get report(): ReportRequest | undefined {
    return this.#report;
  }

  set report(report: ReportRequest | undefined) {
    [this.#report, this.#reportedAtMs] = [report, performance.now()];
    this.#heard++;
  }

  /** How many reports and answers the agent has sent. */
  get heard(): number {
    return this.#heard;
  }

  /** How old a standby's checkpoint of a donor is by now, going by the last report. Undefined if that had none. */
  checkpointAgeMs(uid: string, donor: string): number | undefined {
    const { transfer } = this.#report?.residents.find((each) => each.uid === uid) ?? {};
    const ageMs = transfer?.checkpoints.find((each) => each.donor === donor)?.ageMs;
    return ageMs === undefined ? undefined : ageMs + Math.round(performance.now() - this.#reportedAtMs);
  }

  get generation(): number {
    const reported = Number(this.report?.generation ?? 0);
    // After a restore, an agent may report a generation from the history that the restore discarded.
    return reported <= (this.wanted?.generation ?? 0) ? reported : 0;
  }

  get isUpToDate(): boolean {
    return this.generation === this.wanted?.generation;
  }

  /** Whether the agent is able to take an Assignment, or may be in a moment. */
  get canApply(): boolean {
    const state = this.report?.health?.state;
    return state !== Health_State.BLOCKED && state !== Health_State.UNREACHABLE;
  }

  /**
   * Sends the agent a Query about the resident `uid`. With no `request` it asks for the agent's counters, and for the
   * resident's entities unless `uid` is empty. It fails as `failed_precondition` if the agent refuses. It fails as
   * `unavailable` on any other error, after `timeoutMs`, and when the session closes, and the work may then have been done.
   */
  async ask(uid: string, request?: QueryRequest, timeoutMs = QUERY_TIMEOUT_MS): Promise<AnswerRequest> {
    const id = ++this.#lastQuery;
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<AnswerRequest | undefined>((resolve) => {
      if (this.#isClosed) return resolve(undefined);
      timer = setTimeout(() => resolve(undefined), timeoutMs).unref();
      this.#asked.set(id, resolve);
      this.outbox.put(`query ${id}`, { message: { case: "query", value: { id, uid, request } } });
    });
    clearTimeout(timer);
    this.#asked.delete(id);
    this.outbox.withdraw(`query ${id}`);
    if (answer && !answer.error) return answer;
    if (answer?.refused) throw failedPrecondition(answer.error);
    const silence = this.#isClosed ? "its agent is not connected" : "its agent did not answer";
    throw new FleetError("unavailable", `${this.target} cannot be read: ${answer?.error ?? silence}`);
  }

  /** Whether the agent answers or reports within `timeoutMs`. One that is fetching an Assignment does only the second. */
  async isAlive(timeoutMs: number): Promise<boolean> {
    const heard = this.#heard;
    const hasSpoken = (): boolean => this.#heard > heard;
    // The wait is in parts, so that one stall of the controller does not use it up. A late answer or a refusal counts.
    const count = Math.max(2, Math.round(timeoutMs / PING_MS));
    for (let pings = 0; pings < count && !hasSpoken(); pings++)
      await this.ask("", { case: "ping", value: true }, timeoutMs / count).catch(() => {});
    return !this.#isClosed && hasSpoken();
  }

  answer(answer: AnswerRequest): void {
    this.#heard++;
    this.#asked.get(answer.id)?.(answer);
  }

  /** Ends the Follow call, and fails the queries that wait for an answer. */
  close(): void {
    this.#isClosed = true;
    this.outbox.close();
    for (const settle of this.#asked.values()) settle(undefined);
  }
}
