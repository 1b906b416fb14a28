import { randomUUID } from "node:crypto";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { backOff } from "../../agent/waits.ts";
import {
  AgentService,
  type Assignment,
  FollowResponseSchema,
  Health_State,
  ReportRequestSchema,
} from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { Connection, type Server } from "./connection.ts";
import { envelope, STREAM_TYPE, unwrapping } from "./envelopes.ts";

/* As in a real agent. */
export const REPORT_MS = 2000;
const MAX_RETRY_MS = 2000;

export const SLOTS = 16;

export interface SimulatedAgentOptions {
  readonly name: string;
  readonly server: Server;
  readonly joinToken: string;
  readonly reportMs: number;
  /** Whether it fetches the programs of each Assignment and reports its NFs as loaded. If not, it only reports. */
  readonly obeys: boolean;
}

/** An agent with no switch. It joins, follows and reports over the real protocol, and comes back as a real one does. */
export class SimulatedAgent {
  /** How many Follow streams it has had an Assignment on. */
  sessions = 0;
  isReporting = false;

  readonly #credential = randomUUID();
  readonly #stopping = new AbortController();
  readonly #stream: Connection;
  readonly #calls: Connection;
  readonly #blobs = new Set<string>();
  #held: Assignment | undefined;
  #offered: Buffer | undefined;
  #report: Uint8Array;
  #wake = (): void => {};

  constructor(private readonly options: SimulatedAgentOptions) {
    [this.#stream, this.#calls] = [new Connection(options.server), new Connection(options.server)];
    this.#report = this.#encodeReport();
  }

  async join(): Promise<void> {
    const body = JSON.stringify({ name: this.options.name, credential: this.#credential });
    await this.#calls.call({ path: pathOf("Join"), token: this.options.joinToken, body });
  }

  async run(): Promise<void> {
    const { signal } = this.#stopping;
    for (let failures = 0; !signal.aborted; await backOff(failures++, MAX_RETRY_MS, signal)) {
      const before = this.sessions;
      await this.#follow();
      if (this.sessions > before) failures = 0;
    }
  }

  stop(): void {
    this.#stopping.abort();
    this.#stream.close();
  }

  async #follow(): Promise<void> {
    const session = { isOpen: true };
    let reporting: Promise<void> | undefined;
    const onData = unwrapping((message) => {
      if (message.length > 0 && this.options.obeys) {
        this.#offered = message;
        this.#wake();
      }
      reporting ??= this.#keepReporting(session).catch(() => this.#stream.close());
    });
    const body = envelope(new Uint8Array());
    await this.#stream
      .call({ path: pathOf("Follow"), token: this.#credential, type: STREAM_TYPE, body, onData })
      .catch(() => {});
    session.isOpen = false;
    this.#calls.close();
    this.#wake();
    await reporting;
    this.isReporting = false;
  }

  async #keepReporting(session: { isOpen: boolean }): Promise<void> {
    this.sessions++;
    while (session.isOpen) {
      if (this.#offered) await this.#obey(this.#offered);
      const call = { path: pathOf("Report"), token: this.#credential, type: "application/proto", body: this.#report };
      await this.#calls.call(call);
      this.isReporting = true;
      if (this.#offered || !session.isOpen) continue;
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        [this.#wake, timer] = [resolve, setTimeout(resolve, this.options.reportMs)];
      });
      clearTimeout(timer);
    }
  }

  async #obey(offered: Buffer): Promise<void> {
    this.#offered = undefined;
    const { message } = fromBinary(FollowResponseSchema, offered);
    if (message.case !== "assignment") return;
    for (const { program: digest } of message.value.residents) {
      if (this.#blobs.has(digest)) continue;
      await this.#calls.call({ path: pathOf("GetBlob"), token: this.#credential, body: JSON.stringify({ digest }) });
      this.#blobs.add(digest);
    }
    this.#held = message.value;
    this.#report = this.#encodeReport();
  }

  #encodeReport(): Uint8Array {
    const capacity = { slots: SLOTS, cpu: 32, memory: 2 ** 37 };
    const report = create(ReportRequestSchema, {
      description: { arch: "v1model", driver: "bmv2", switchAddress: "127.0.0.1:9559", capacity },
      health: { state: Health_State.READY },
      usage: { cpu: 0.1, memory: 0.1 },
      generation: this.#held?.generation ?? 0n,
      residents: this.#held?.residents.map(({ uid }) => ({ uid, loaded: true })) ?? [],
    });
    return toBinary(ReportRequestSchema, report);
  }
}

const pathOf = (method: string): string => `/${AgentService.typeName}/${method}`;
