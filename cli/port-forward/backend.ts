import { create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import pLimit from "p-limit";
import { joinResponses, sliceAt, splitRequest } from "../../agent/nf-switch/tunnel/slices.ts";
import { FleetError } from "../../base/fleet-error.ts";
import { demand, pack, StatusError, type Verdict } from "../../bmv2/switch/p4runtime/protocol.ts";
import {
  type Backend,
  MAX_MESSAGE_BYTES,
  partsOf,
  type StreamClient,
  type StreamHandler,
} from "../../bmv2/switch/p4runtime/service.ts";
import type { FleetClient } from "../../client/rpc.ts";
import { type Program, unpackProgram } from "../../p4/program.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  type ForwardingPipelineConfig,
  ForwardingPipelineConfigSchema,
  type GetForwardingPipelineConfigRequest_ResponseType as Parts,
  ReadRequestSchema,
  type SetForwardingPipelineConfigRequest,
  WriteRequestSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { tooMuchToRead } from "./calls.ts";
import { isSameProgram, unwrapped } from "./same-program.ts";
import { SavedPipeline } from "./saved-pipeline.ts";
import type { Session } from "./session.ts";
import { ProgramUpdate } from "./update-program.ts";

const UPDATES = WriteRequestSchema.field.updates.number;
const QUERIES = ReadRequestSchema.field.entities.number;
const NOT_TRIED = new StatusError(status.ABORTED, "not tried, because an earlier part of the batch failed");

/** A push, checked against the program that the NF runs. */
interface Verified {
  readonly digest: string;
  /** Undefined if the NF runs that program already. */
  readonly update: ProgramUpdate | undefined;
  /** With the device config in the form that a switch takes. */
  readonly config: ForwardingPipelineConfig;
}

/** Answers P4Runtime from an NF, wherever it runs. */
export class NfBackend implements Backend {
  readonly #pushes = pLimit(1);
  #saved: SavedPipeline | undefined;
  /** The NF's program as it was last fetched. */
  #known: (Program & { readonly digest: string }) | undefined;

  constructor(
    private readonly session: Session,
    private readonly client: FleetClient,
    private readonly namespace: string,
  ) {}

  openStream(client: StreamClient): StreamHandler {
    return this.session.openStream(client);
  }

  async write(request: Uint8Array, signal: AbortSignal): Promise<Verdict[]> {
    if (this.#saved) await this.#requirePrimary(splitRequest(request, UPDATES).head, signal);
    return this.#saved?.write(request) ?? this.#writeToNf(request, signal);
  }

  async read(request: Uint8Array, signal: AbortSignal): Promise<Uint8Array[]> {
    if (this.#saved) return [this.#saved.read(request)];
    const responses: Uint8Array[] = [];
    const { head, items } = splitRequest(request, QUERIES);
    for (let start = 0; start < items.length; ) {
      const { slice, count } = sliceAt(head, items, start);
      responses.push(...(await this.session.calls.call({ case: "read", value: slice }, signal)).parts);
      start += count;
      if (responses.reduce((sum, { length }) => sum + length, 0) > MAX_MESSAGE_BYTES) throw tooMuchToRead();
    }
    return joinResponses(responses);
  }

  async getConfig(_deviceId: bigint, parts: Parts, signal: AbortSignal): Promise<ReturnType<typeof partsOf>> {
    if (this.#saved) return partsOf(this.#saved.config, parts);
    const { p4info, deviceConfig, cookie } = await this.#running(signal);
    const config = { p4info, p4DeviceConfig: deviceConfig, cookie: cookie === undefined ? undefined : { cookie } };
    return partsOf(create(ForwardingPipelineConfigSchema, config), parts);
  }

  setConfig(request: SetForwardingPipelineConfigRequest, signal: AbortSignal): Promise<void> {
    return this.#pushes(() => this.#push(request, signal)).catch((error: unknown) => {
      throw error instanceof FleetError ? toStatusError(error) : error;
    });
  }

  close(): void {
    this.#save(undefined);
  }

  async #push(request: SetForwardingPipelineConfigRequest, signal: AbortSignal): Promise<void> {
    const { action, role, roleId, electionId, config } = request;
    const writer = pack(WriteRequestSchema, { role, roleId, electionId });
    await this.#requirePrimary(writer, signal);
    demand(action >= Action.VERIFY && action <= Action.RECONCILE_AND_COMMIT, "the push has no action");
    if (action === Action.COMMIT) {
      demand(!config?.p4info && !config?.p4DeviceConfig.length, "a COMMIT takes no config");
      return this.#commitSaved(writer, signal);
    }
    const verified = await this.#verify(config, signal);
    if (action === Action.VERIFY) return;
    if (action === Action.VERIFY_AND_SAVE) return this.#save(new SavedPipeline(verified.config));
    this.#save(undefined);
    return this.#commit(verified, writer, action === Action.RECONCILE_AND_COMMIT, signal);
  }

  async #verify(config: ForwardingPipelineConfig | undefined, signal: AbortSignal): Promise<Verified> {
    demand(config?.p4info, "the push has no P4Info");
    const pushed = { p4info: config.p4info, deviceConfig: unwrapped(config.p4DeviceConfig) };
    const running = await this.#running(signal);
    if (isSameProgram(running, pushed))
      return { digest: running.digest, update: undefined, config: { ...config, p4DeviceConfig: running.deviceConfig } };
    demand(pushed.deviceConfig.length > 0, "this is not the NF's P4Info, so the push needs a device config too");
    const update = new ProgramUpdate(this.client, { name: this.session.replica, namespace: this.namespace }, pushed);
    await update.verify();
    return { digest: update.digest, update, config: { ...config, p4DeviceConfig: pushed.deviceConfig } };
  }

  async #commit(verified: Verified, writer: Uint8Array, keepsState: boolean, signal: AbortSignal): Promise<void> {
    const { session } = this;
    const { digest: program, update, config } = verified;
    // A dry run takes a while, in which another client may have become primary.
    if (update) await this.#requirePrimary(writer, signal);
    session.expectsNewLife = update !== undefined && !keepsState;
    try {
      await update?.run(signal);
      await session.calls.call(
        { case: "commit", value: { writer, program, cookie: config.cookie?.cookie, keepsState } },
        signal,
      );
    } finally {
      session.expectsNewLife = false;
    }
  }

  async #commitSaved(writer: Uint8Array, signal: AbortSignal): Promise<void> {
    const saved = this.#saved;
    demand(saved, "no pipeline is saved; push one with VERIFY_AND_SAVE", status.NOT_FOUND);
    await this.#commit(await this.#verify(saved.config, signal), writer, false, signal);
    this.#save(undefined);
    const refused = (await this.#writeToNf(saved.replay(writer), signal)).filter(Boolean);
    const problem = `the pipeline runs, but the NF refused ${refused.length} of the updates that were saved with it`;
    demand(refused.length === 0, `${problem}, the first because ${refused[0]?.message}`, status.ABORTED);
  }

  #save(saved: SavedPipeline | undefined): void {
    this.#saved?.close();
    this.#saved = saved;
  }

  /** `writer` is a packed WriteRequest with no updates. */
  async #requirePrimary(writer: Uint8Array, signal: AbortSignal): Promise<void> {
    await this.session.calls.call({ case: "write", value: writer }, signal);
  }

  /** The slices go one after another, which keeps the batch's order. */
  async #writeToNf(request: Uint8Array, signal: AbortSignal): Promise<Verdict[]> {
    const { head, items } = splitRequest(request, UPDATES);
    const verdicts = new Array<Verdict>(items.length).fill(undefined);
    let start = 0;
    do {
      const { slice, count } = sliceAt(head, items, start);
      try {
        const { refusals } = (await this.session.calls.call({ case: "write", value: slice }, signal)).result;
        const done = refusals.find(({ code }) => code === status.UNAVAILABLE)?.index ?? count;
        for (const { index, code, message } of refusals)
          if (index < done) verdicts[start + index] = new StatusError(code, message);
        start += done;
      } catch (error) {
        // Once some updates are made, the client must be told which.
        if (start === 0 || !(error instanceof StatusError)) throw error;
        return verdicts.fill(error, start).fill(NOT_TRIED, start + count);
      }
    } while (start < items.length);
    return verdicts;
  }

  async #running(signal: AbortSignal): Promise<Program & { digest: string; cookie: bigint | undefined }> {
    const known = this.#known;
    const { result, parts } = await this.session.calls.call({ case: "getProgram", value: known?.digest ?? "" }, signal);
    const { program: digest, cookie } = result;
    this.#known = known?.digest === digest ? known : { digest, ...unpackProgram(Buffer.concat(parts)) };
    return { ...this.#known, cookie };
  }
}

/** FleetError's codes have gRPC's names. */
export function toStatusError({ code, message }: FleetError): StatusError {
  return new StatusError(status[code.toUpperCase() as keyof typeof status], message);
}
