import { randomUUID } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { LRUCache } from "lru-cache";
import { roleKeyOf } from "../../agent/nf-switch/tunnel/elections.ts";
import { MAX_STREAMS } from "../../agent/nf-switch/tunnel/limits.ts";
import { backOff } from "../../agent/waits.ts";
import { NO_LIFE } from "../../agent/written/journal.ts";
import { type ErrorCode, FleetError } from "../../base/fleet-error.ts";
import { demand, fromUint128, StatusError, unpack } from "../../bmv2/switch/p4runtime/protocol.ts";
import type { StreamClient, StreamHandler } from "../../bmv2/switch/p4runtime/service.ts";
import type { Access } from "../../client/access-file.ts";
import { LeaderResolver } from "../../client/leader-resolver.ts";
import { P4RUNTIME_PATH } from "../../client/tunnel.ts";
import { StreamMessageResponseSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { AgentFrame } from "../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import { Calls } from "./calls.ts";
import { Stream } from "./stream.ts";
import { runTunnel, type Tunnel } from "./tunnel.ts";

/** How long the first tunnel is tried for: one controller may be restarting, and several may be electing a leader. */
const FIRST_TRIES_MS = { alone: 5000, several: 20_000 };
const MAX_REDIAL_MS = 1000;
/** A tunnel that closes sooner does not count as a recovery. */
const STEADY_MS = 1000;
const MAX_ROLES = 64;

/** Clients wait through these refusals. The rest fail their calls and streams. */
const PASSING: readonly ErrorCode[] = ["unavailable", "failed_precondition", "resource_exhausted"];
/** These end the forwarder. */
const FINAL: readonly ErrorCode[] = ["unauthenticated", "permission_denied"];

export interface SessionOptions {
  readonly access: Access;
  /** An NF or a Deployment. An empty kind stands for either. */
  readonly reference: { readonly kind: string; readonly name: string; readonly namespace: string };
  log(message: string): void;
}

/** A forwarder's hold on its NF. It keeps a tunnel to wherever that runs, and carries calls and streams across them. */
export class Session {
  readonly calls = new Calls();
  /** The name of the NF, which for a Deployment is its replica. */
  replica = "";
  /** Set while a client replaces the program, and so has asked for the state to be lost. */
  expectsNewLife = false;

  readonly #id = randomUUID();
  readonly #leaders: LeaderResolver;
  readonly #streams = new Map<bigint, Stream>();
  readonly #highestIds = new LRUCache<string, string>({ max: MAX_ROLES });
  #tunnel: Tunnel | undefined;
  #life: string | undefined;
  #lastStream = 0n;
  #lastLogged = "";

  constructor(private readonly options: SessionOptions) {
    this.#leaders = new LeaderResolver(options.access);
  }

  /**
   * Dials until `signal` aborts, and calls `onReached` at the first tunnel. It rejects with a FleetError if there is no
   * first tunnel, or when the token is no longer good.
   */
  async run(signal: AbortSignal, onReached: () => void): Promise<void> {
    const startMs = performance.now();
    const isTooLate = (): boolean =>
      performance.now() - startMs > FIRST_TRIES_MS[this.#leaders.hasSeveral ? "several" : "alone"];
    for (let failures = 0; !signal.aborted; failures++) {
      const dialledMs = performance.now();
      try {
        await this.#runTunnel(signal, onReached);
        if (performance.now() - dialledMs > STEADY_MS) failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof FleetError) || FINAL.includes(error.code)) throw error;
        const isPassing = PASSING.includes(error.code);
        if (this.#life === undefined && (!isPassing || isTooLate())) throw error;
        if (this.#life !== undefined) this.#say(`${error.message}. Still trying`);
        this.calls.obstacle = error.message;
        if (!isPassing) this.fail(new StatusError(status.UNAVAILABLE, error.message));
      }
      if (failures > 0) await backOff(failures, MAX_REDIAL_MS, signal);
    }
  }

  /** Ends every stream, and fails every call that waits. */
  fail(error: StatusError): void {
    for (const stream of this.#streams.values()) stream.end(error);
    this.calls.fail(error);
  }

  openStream(client: StreamClient): StreamHandler {
    demand(this.#streams.size < MAX_STREAMS, `this port has ${MAX_STREAMS} streams already`, status.RESOURCE_EXHAUSTED);
    const id = ++this.#lastStream;
    const stream = new Stream(id, client, () => this.#streams.delete(id));
    this.#streams.set(id, stream);
    if (this.#tunnel?.isOpen) stream.attach(this.#tunnel);
    return stream;
  }

  async #runTunnel(signal: AbortSignal, onReached: () => void): Promise<void> {
    const { access, reference } = this.options;
    const query = { ...reference, replica: this.replica };
    const request = { controllers: access, leaders: this.#leaders, token: access.token, path: P4RUNTIME_PATH, query };
    const highestElectionIds = Object.fromEntries(this.#highestIds.entries());
    await runTunnel(
      { ...request, signal },
      { forwarder: this.#id, life: this.#life, highestElectionIds },
      {
        onWelcome: (tunnel) => {
          this.#attach(tunnel);
          onReached();
        },
        onFrame: (frame) => this.#take(frame),
      },
    );
    this.#tunnel = undefined;
    this.calls.detach();
  }

  #attach(tunnel: Tunnel): void {
    if (this.#life !== undefined) {
      const isLost = tunnel.life !== this.#life && this.#life !== NO_LIFE && !this.expectsNewLife;
      if (isLost) this.#startOver(`${tunnel.replica} has lost its state; connect again, and write it anew`);
      else if (this.#lastLogged || tunnel.replica !== this.replica) this.#say(`forwarding to ${tunnel.replica}`);
    }
    [this.#tunnel, this.#life, this.replica, this.#lastLogged] = [tunnel, tunnel.life, tunnel.replica, ""];
    // Bids go before the writes that rest on them.
    for (const stream of this.#streams.values()) stream.attach(tunnel);
    this.calls.attach(tunnel);
  }

  #startOver(why: string): void {
    const error = new StatusError(status.UNAVAILABLE, why);
    this.#say(why);
    this.#highestIds.clear();
    this.calls.fail(error, "changes");
    for (const stream of this.#streams.values()) if (stream.hasBeenAttached) stream.end(error);
  }

  #take({ id, kind }: AgentFrame): void {
    const stream = this.#streams.get(id);
    if (kind.case === "message") stream?.takeMessage(kind.value);
    else if (kind.case === "credit") stream?.takeCredit(kind.value);
    else if (kind.case === "advisory") this.#takeAdvisory(stream, kind.value);
    else if (kind.case === "part") this.calls.takePart(id, kind.value);
    else if (kind.case === "result") this.calls.takeResult(id, kind.value);
    else if (kind.case === "warning") this.#say(`warning: ${kind.value}`);
    else if (kind.case === "end")
      stream?.end(kind.value.code === status.OK ? undefined : new StatusError(kind.value.code, kind.value.message));
  }

  #takeAdvisory(stream: Stream | undefined, advisory: Uint8Array): void {
    const { update } = unpack(StreamMessageResponseSchema, advisory);
    if (update.case !== "arbitration") return;
    const { role, electionId, status: verdict } = update.value;
    if (electionId) this.#highestIds.set(roleKeyOf(role?.name, role?.id), String(fromUint128(electionId)));
    // On a tunnel that is being left, it tells only of other forwarders that have left sooner.
    if (this.#tunnel?.isOpen) stream?.takeAdvisory(advisory, verdict?.code !== status.NOT_FOUND);
  }

  #say(message: string): void {
    if (message !== this.#lastLogged) this.options.log(message);
    this.#lastLogged = message;
  }
}
