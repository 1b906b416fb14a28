import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError } from "../../../base/fleet-error.ts";
import {
  type AnswerRequest,
  type FollowResponseSchema,
  Health_State,
  type ReportRequest,
} from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Desired } from "../../reconcilers/steering/assignment.ts";
import { Mailbox } from "../mailbox.ts";

const QUERY_TIMEOUT_MS = 10_000;

type Message = MessageInitShape<typeof FollowResponseSchema>;

/** One agent's open Follow call, with the latest Assignment and report. */
export class Session {
  /** A newer Assignment replaces one that has not been sent, so a slow agent costs no memory. */
  readonly outbox = new Mailbox<Message>();
  wanted: (Desired & { readonly generation: number }) | undefined;
  report: ReportRequest | undefined;

  readonly #asked = new Map<bigint, (answer: AnswerRequest) => void>();
  #lastQuery = 0n;

  constructor(readonly target: string) {}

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

  /** Asks the agent for its counters, and for the entities of the resident `uid` unless that is empty. */
  async ask(uid: string): Promise<AnswerRequest> {
    const id = ++this.#lastQuery;
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<AnswerRequest | undefined>((resolve) => {
      timer = setTimeout(() => resolve(undefined), QUERY_TIMEOUT_MS).unref();
      this.#asked.set(id, resolve);
      this.outbox.put(`query ${id}`, { message: { case: "query", value: { id, uid } } });
    });
    clearTimeout(timer);
    this.#asked.delete(id);
    this.outbox.withdraw(`query ${id}`);
    if (answer && !answer.error) return answer;
    throw new FleetError(
      "unavailable",
      `${this.target} cannot be read: ${answer?.error ?? "its agent did not answer"}`,
    );
  }

  answer(answer: AnswerRequest): void {
    this.#asked.get(answer.id)?.(answer);
  }
}
