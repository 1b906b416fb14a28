import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { MAX_CALLS } from "../../agent/nf-switch/tunnel/limits.ts";
import { StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { MAX_MESSAGE_BYTES } from "../../bmv2/switch/p4runtime/service.ts";
import type { Call, CallSchema, Result } from "../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import type { Tunnel } from "./tunnel.ts";

/** How long a call waits for its NF, if its client has set no sooner deadline. */
const MAX_WAIT_MS = 60_000;
const [FIRST_RETRY_MS, MAX_RETRY_MS] = [10, 250];

const IN_DOUBT = "the NF's agent went away during this change, which may or may not have been made; read to find out";

export type Request = NonNullable<Exclude<MessageInitShape<typeof CallSchema>, Call>["request"]>;

export interface Answer {
  readonly result: Result;
  readonly parts: Uint8Array[];
}

interface Pending {
  readonly id: bigint;
  readonly request: Request;
  /** The tunnel on which it awaits its result. */
  sentOn: Tunnel | undefined;
  /** For a change that may have been made: the agent's memory that would know. */
  knownTo: string | undefined;
  parts: Uint8Array[];
  partsBytes: number;
  retryMs: number;
  retry: NodeJS.Timeout | undefined;
  isOverdue: boolean;
  settle(outcome: Answer | StatusError): void;
}

/**
 * The calls that a forwarder has for its NF's agent. They wait while there is no tunnel, and are sent again until one
 * is answered. A change whose answer was lost is sent again only to an agent that would remember it.
 */
export class Calls {
  /** Why calls have to wait, for those that wait too long. */
  obstacle = "";

  /** In order of arrival. */
  readonly #pending = new Map<bigint, Pending>();
  /** The calls that the agent has yet to answer on this tunnel, even if their clients have given up. */
  readonly #sent = new Set<bigint>();
  #tunnel: Tunnel | undefined;
  #lastId = 0n;

  /** It rejects with a StatusError. */
  call(request: Request, signal: AbortSignal): Promise<Answer> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => call.settle(signal.reason);
      const timer = setTimeout(() => {
        call.isOverdue = true;
        if (!call.sentOn) this.#giveUp(call);
      }, MAX_WAIT_MS);
      const call: Pending = {
        id: ++this.#lastId,
        request,
        sentOn: undefined,
        knownTo: undefined,
        parts: [],
        partsBytes: 0,
        retryMs: FIRST_RETRY_MS,
        retry: undefined,
        isOverdue: false,
        settle: (outcome) => {
          this.#pending.delete(call.id);
          clearTimeout(timer);
          clearTimeout(call.retry);
          signal.removeEventListener("abort", abort);
          if ("result" in outcome) resolve(outcome);
          else reject(outcome);
        },
      };
      signal.addEventListener("abort", abort);
      this.#pending.set(call.id, call);
      this.#sendWaiting();
    });
  }

  attach(tunnel: Tunnel): void {
    this.#tunnel = tunnel;
    for (const call of this.#pending.values()) {
      if (call.knownTo !== undefined && call.knownTo !== tunnel.memory) this.#giveUp(call);
    }
    this.#sendWaiting();
  }

  detach(): void {
    this.#tunnel = undefined;
    this.#sent.clear();
    for (const call of this.#pending.values()) {
      if (call.sentOn && changesSomething(call)) call.knownTo = call.sentOn.memory;
      call.sentOn = undefined;
      if (call.isOverdue) this.#giveUp(call);
    }
  }

  /** Fails the calls that wait, or only the changes among them. */
  fail(error: StatusError, which: "all" | "changes" = "all"): void {
    for (const call of this.#pending.values()) if (which === "all" || changesSomething(call)) call.settle(error);
  }

  takePart(id: bigint, part: Uint8Array): void {
    const call = this.#pending.get(id);
    if (!call) return;
    call.parts.push(part);
    call.partsBytes += part.length;
    if (call.partsBytes > MAX_MESSAGE_BYTES) call.settle(tooMuchToRead());
  }

  takeResult(id: bigint, result: Result): void {
    const call = this.#pending.get(id);
    this.#sent.delete(id);
    if (result.code === status.OK) call?.settle({ result, parts: call.parts });
    else if (result.code !== status.UNAVAILABLE) call?.settle(new StatusError(result.code, result.message));
    else if (call) this.#retryLater(call, result.message);
    this.#sendWaiting();
  }

  #retryLater(call: Pending, why: string): void {
    [call.sentOn, call.knownTo, this.obstacle] = [undefined, undefined, why];
    call.retry = setTimeout(() => {
      call.retry = undefined;
      this.#sendWaiting();
    }, call.retryMs);
    call.retryMs = Math.min(MAX_RETRY_MS, 2 * call.retryMs);
    if (call.isOverdue) this.#giveUp(call);
  }

  #giveUp(call: Pending): void {
    const late = `the NF could not be reached for ${MAX_WAIT_MS / 1000} s: ${this.obstacle}`;
    call.settle(new StatusError(status.UNAVAILABLE, call.knownTo === undefined ? late : IN_DOUBT));
  }

  #sendWaiting(): void {
    const tunnel = this.#tunnel;
    if (!tunnel?.isOpen || this.#sent.size >= MAX_CALLS) return;
    const waiting = [...this.#pending.values()].filter(({ sentOn, retry }) => !sentOn && !retry);
    // Changes in doubt go first and together, since the agent forgets those that a call does not name as unanswered.
    const inDoubtFirst = waiting.sort((a, b) => Number(b.knownTo !== undefined) - Number(a.knownTo !== undefined));
    const next = inDoubtFirst.slice(0, MAX_CALLS - this.#sent.size);
    for (const { id } of next) this.#sent.add(id);
    for (const call of next) {
      [call.sentOn, call.parts, call.partsBytes] = [tunnel, [], 0];
      tunnel.send(call.id, { case: "call", value: { request: call.request, unanswered: [...this.#sent] } });
    }
  }
}

const changesSomething = ({ request }: Pending): boolean => request.case === "write" || request.case === "commit";

export const tooMuchToRead = (): StatusError =>
  new StatusError(status.RESOURCE_EXHAUSTED, `the answer has over ${MAX_MESSAGE_BYTES >> 20} MiB; read less at once`);
