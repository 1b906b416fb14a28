import { setMaxListeners } from "node:events";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { create, toBinary } from "@bufbuild/protobuf";
import { type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import { p4infoIn } from "../../drivers/dialect.ts";
import type { Driver } from "../../drivers/driver.ts";
import { packUpdates } from "../../p4/entries/pack.ts";
import type { Program } from "../../p4/program.ts";
import {
  type Entity,
  EntitySchema,
  P4Runtime,
  SetForwardingPipelineConfigRequest_Action as PushAction,
  GetForwardingPipelineConfigRequest_ResponseType as ResponseType,
  WriteRequestSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { call, failureOf, openChannel, Refused, type SwitchTls } from "./channel.ts";
import { openStream, type Sender, type StreamOptions, toUint128 } from "./stream.ts";
import { type Translator, translatorFor } from "./translator.ts";
import { type Refusal, reasonsOf, type Update, writeInBatches } from "./write.ts";

/** The deadline of a write or a COMMIT. */
const SHORT_TIMEOUT_MS = 20_000;
/** The deadline of pushes and reads, which take as long as the pipeline and its tables are large. */
const LONG_TIMEOUT_MS = 180_000;

/** Silence is counted in timer ticks rather than read off a clock, so that a starved agent does not suspect its switch. */
const SILENT_TICKS = 5;
/** A switch with one thread says nothing while it loads a pipeline or reads a large table. */
const SILENT_TICKS_WHEN_BUSY = 30;

export type EntityQuery = MessageInitShape<typeof EntitySchema>;

export interface SessionOptions extends Partial<Pick<StreamOptions, "onMessage" | "onRival">> {
  /** `HOST:PORT`. */
  address: string;
  deviceId: bigint;
  /** Up to 128 bits. The default, 1, displaces nobody. */
  electionId?: bigint;
  tls?: SwitchTls;
  /** Its dialect is spoken once `cookie` or `push` has shown which P4Info the switch has. */
  driver?: Driver;
  /** How long the switch may say nothing before the session ends. Defaults to 5 s. */
  silenceMs?: number;
  /** Ends the session, or the wait for it. */
  signal?: AbortSignal;
}

/**
 * A spell as a switch's primary client. A call rejects with `Refused` if the switch says no. Any
 * other failure leaves its outcome unknown and ends the session: open another, and read.
 */
export interface Session extends Sender {
  readonly address: string;
  /** Whether the switch is p4fleet's own, which the bmv2 driver drives too. */
  readonly isEmbedded: boolean;
  /**
   * Its reason is a FleetError: `deadline_exceeded` for a silent switch; `resource_exhausted` for
   * silence during a write, which is also how Node takes a trailer of errors that is too long;
   * `permission_denied` when another client took over; and otherwise `unavailable`.
   */
  readonly ended: AbortSignal;
  /** The cookie of the switch's pipeline: 0 if it has none, and undefined if there is no pipeline. */
  cookie(): Promise<bigint | undefined>;
  /** VERIFY_AND_SAVE. On BMv2, reads and writes then go to this pipeline while the old one forwards. */
  save(program: Program, cookie: bigint): Promise<void>;
  commit(): Promise<void>;
  /** VERIFY_AND_COMMIT. The tables start empty. */
  push(program: Program, cookie: bigint): Promise<void>;
  /** Tries every update, and returns those that were refused. None may depend on another, unless `inOrder`. */
  write<T extends Update>(updates: readonly T[], options?: { inOrder: boolean }): Promise<Refusal<T>[]>;
  read(queries: EntityQuery[]): Promise<Entity[]>;
  /** Sends a packet-out that has no metadata. */
  sendPacket(payload: Uint8Array): void;
  close(): void;
}

/**
 * Connects, and resolves once this client is primary. It rejects as `Session.ended` does, or with
 * `already_exists` if its election id is in use, or `not_found` if there is no such device.
 */
export function openSession(options: SessionOptions): Promise<Session> {
  const { address, deviceId, silenceMs = 5000, signal } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const channel = openChannel(address, options.tls);
    const life = new AbortController();
    const ended = life.signal;
    setMaxListeners(0, ended);
    let electionId = options.electionId ?? 1n;
    let silentTicks = 0;
    let translator: Translator | undefined;
    const inFlight = { long: 0, writes: 0 };

    const close = (): void => life.abort(new FleetError("unavailable", `the session with switch ${address} is closed`));
    const primary = () => ({ deviceId, electionId: toUint128(electionId) });
    const heard = (): void => {
      silentTicks = 0;
    };

    function fail(what: string, error: ServiceError): never {
      ended.throwIfAborted();
      const failure = failureOf(address, what, error);
      if (!(failure instanceof Refused)) life.abort(failure);
      throw failure;
    }

    function during<T>(kind: keyof typeof inFlight, work: Promise<T>): Promise<T> {
      inFlight[kind]++;
      return work.finally(() => {
        inFlight[kind]--;
        heard();
      });
    }

    async function setPipeline(what: string, action: PushAction, program?: Program, cookie?: bigint): Promise<void> {
      const p4info = program && p4infoIn(options.driver?.dialect ?? {}, program.p4info);
      const config = program && { p4info, p4DeviceConfig: program.deviceConfig, cookie: { cookie } };
      const request = { ...primary(), action, config };
      const limits = program ? long : short;
      await during("long", call(channel, P4Runtime.method.setForwardingPipelineConfig, request, limits)).catch(
        (error) => fail(what, error),
      );
      if (program) translator = translatorFor(options.driver, p4info);
    }

    async function writeBatch(updates: Update[]): Promise<(string | undefined)[]> {
      const head = toBinary(WriteRequestSchema, create(WriteRequestSchema, primary()));
      const request = Buffer.concat([head, packUpdates(updates)]);
      return call(channel, P4Runtime.method.write, request, short).then(
        () => [],
        (error) => reasonsOf(error, updates.length) ?? fail("a write", error),
      );
    }

    async function translateBatch(updates: Update[]): Promise<(string | undefined)[]> {
      if (!translator) return writeBatch(updates);
      const translated = updates.map(translator.update);
      const sendable = translated.filter((each) => typeof each !== "string");
      const reasons = sendable.length > 0 ? await writeBatch(sendable) : [];
      return translated.map((each) => (typeof each === "string" ? each : reasons.shift()));
    }

    const short = { timeoutMs: SHORT_TIMEOUT_MS, signal: ended };
    const long = { timeoutMs: LONG_TIMEOUT_MS, signal: ended };
    const session: Omit<Session, "isEmbedded"> = {
      address,
      ended,
      async cookie() {
        // COOKIE_ONLY cannot tell a pipeline without a cookie from no pipeline.
        const request = { deviceId, responseType: ResponseType.P4INFO_AND_COOKIE };
        const [response] = await call(channel, P4Runtime.method.getForwardingPipelineConfig, request, long).catch(
          (error) => (error.code === status.FAILED_PRECONDITION ? [] : fail("to show its pipeline", error)),
        );
        translator = translatorFor(options.driver, response?.config?.p4info);
        return response?.config?.p4info && (response.config.cookie?.cookie ?? 0n);
      },
      save: (program, cookie) => setPipeline("the pipeline", PushAction.VERIFY_AND_SAVE, program, cookie),
      commit: () => setPipeline("to commit the pipeline", PushAction.COMMIT),
      push: (program, cookie) => setPipeline("the pipeline", PushAction.VERIFY_AND_COMMIT, program, cookie),
      write: (updates, order) => writeInBatches(updates, (batch) => during("writes", translateBatch(batch)), order),
      async read(queries) {
        if (queries.length === 0) return [];
        const entities = queries.map((query) => translator?.query(create(EntitySchema, query)) ?? query);
        const responses = await during(
          "long",
          call(channel, P4Runtime.method.read, { deviceId, entities }, long),
        ).catch((error) => fail("a read", error));
        return responses.flatMap((response) => response.entities);
      },
      send: (update) => stream.send(translator?.message(update) ?? update),
      sendPacket: (payload) => stream.send({ case: "packet", value: { payload } }),
      backlog: () => stream.backlog(),
      close,
    };

    const stream = openStream(channel, {
      address,
      deviceId,
      electionId,
      onPrimary(winner, isEmbedded) {
        electionId = winner;
        resolve(Object.assign(session, { isEmbedded }));
      },
      onRival: (rival) => options.onRival?.(rival),
      onMessage(update) {
        heard();
        options.onMessage?.(update);
      },
      onEnd: (reason) => life.abort(reason),
    });

    const watchdog = setInterval(() => {
      if (++silentTicks > (inFlight.long > 0 ? SILENT_TICKS_WHEN_BUSY : SILENT_TICKS)) {
        const code = inFlight.writes > 0 ? "resource_exhausted" : "deadline_exceeded";
        life.abort(new FleetError(code, `switch ${address} has not answered for ${silenceMs / 1000} s`));
      } else if (silentTicks > 1) {
        // Capabilities takes no lock on the switch, and even UNIMPLEMENTED is an answer.
        call(channel, P4Runtime.method.capabilities, { deviceId }, long).then(heard, (error) => {
          if (!ended.aborted && failureOf(address, "", error) instanceof Refused) heard();
        });
      }
    }, silenceMs / SILENT_TICKS);

    signal?.addEventListener("abort", close);
    ended.addEventListener("abort", () => {
      signal?.removeEventListener("abort", close);
      clearInterval(watchdog);
      stream.cancel();
      channel.close();
      reject(ended.reason);
    });
  });
}
