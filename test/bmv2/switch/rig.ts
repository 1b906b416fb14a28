import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { fromBinary } from "@bufbuild/protobuf";
import { Client, credentials, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../../base/grpc-method.ts";
import { packagePath } from "../../../base/package-path.ts";
import { type SwitchKind, startLocalSwitch } from "../../../bmv2/lab/local-switch.ts";
import { toHex } from "../../../p4/bytes.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import { encodeEntries } from "../../../p4/entries/encode.ts";
import { readP4Info } from "../../../p4/p4info/read.ts";
import type { Program } from "../../../p4/program.ts";
import { StatusSchema } from "../../../proto/gen/google/rpc/status_pb.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  Update_Type as Change,
  ErrorSchema,
  P4Runtime,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";

const DEADLINE_MS = 30_000;

export function testProgram(name: string): Program {
  const read = (suffix) => readFileSync(packagePath("test", "programs", "compiled", name + suffix));
  return { p4info: readP4Info(read(".p4info.txtpb")), deviceConfig: read(".json") };
}

/** Hex digits, which may be spaced. */
export const bytes = (hex: string) => Buffer.from(hex.replaceAll(" ", ""), "hex");

/** What has arrived and has not been taken yet. */
export function createInbox<T>() {
  const items: T[] = [];
  const events = new EventEmitter();
  /** Whether there are `count` items within the time. */
  async function until(count: number, timeoutMs: number): Promise<boolean> {
    if (items.length >= count) return true;
    // AbortSignal.timeout would let a script end in silence here once its switch has died.
    const expiry = new AbortController();
    const [timer, { signal }] = [setTimeout(() => expiry.abort(), timeoutMs), expiry];
    while (items.length < count && !signal.aborted) await once(events, "item", { signal }).catch(() => {});
    clearTimeout(timer);
    return items.length >= count;
  }
  async function expectItems(count: number): Promise<T[]> {
    if (await until(count, DEADLINE_MS)) return items;
    throw new Error(`only ${items.length} of ${count} items arrived: ${items}`);
  }
  return {
    put(item: T) {
      items.push(item);
      events.emit("item");
    },
    until,
    /** Waits for `count` items, and takes all that there are. */
    take: async (count: number): Promise<T[]> => (await expectItems(count)).splice(0),
    next: async (): Promise<T> => (await expectItems(1)).shift(),
  };
}

/** A bare P4Runtime client, which checks and retries nothing. Failures come back as the names of their codes. */
export function connect(address: string, deviceId = 0n) {
  const client = new Client(address, credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
    "grpc.max_receive_message_length": -1,
  });
  const codec = (name) => {
    const { path, requestSerialize, responseDeserialize } = grpcMethod(P4Runtime.method[name]);
    return [path, requestSerialize, responseDeserialize] as const;
  };
  const limit = () => ({ deadline: Date.now() + DEADLINE_MS });
  const call = (name, request) =>
    new Promise((resolve) => {
      client.makeUnaryRequest(...codec(name), { deviceId, ...request }, limit(), (error, response) =>
        resolve({ code: status[error?.code ?? 0], response, error }),
      );
    });
  const streams = [];
  const electionId = { low: 1n };

  async function write(type: Change, entities, request = {}): Promise<string[] | string> {
    const updates = entities.map((entity) => ({ type: type ?? changeFor(entity), entity }));
    const { code, error } = await call("write", { electionId, updates, ...request });
    const [trailer] = error?.metadata.get("grpc-status-details-bin") ?? [];
    const details = trailer ? fromBinary(StatusSchema, trailer).details : [];
    return details.length > 0 ? details.map(({ value }) => status[fromBinary(ErrorSchema, value).canonicalCode]) : code;
  }

  return {
    grpc: client,
    call,
    ready: () => promisify(client.waitForReady).call(client, limit().deadline),
    /** "OK", a code for each update, or the code of the whole call. */
    write,
    async push({ p4info, deviceConfig }: Partial<Program>, action = Action.VERIFY_AND_COMMIT, cookie = 0n) {
      const config = p4info && { p4info, p4DeviceConfig: deviceConfig, cookie: { cookie } };
      return (await call("setForwardingPipelineConfig", { electionId, action, config })).code;
    },
    async fill({ p4info }: Program, config: EntriesConfig) {
      const outcome = await write(undefined, encodeEntries(p4info, config));
      if (outcome !== "OK") throw new Error(`the switch refused entries: ${outcome}`);
    },
    /** The values of the entities that were found, or a code. */
    async read(kind: string, value = {}) {
      const request = { deviceId, entities: [{ entity: { case: kind, value } }] };
      try {
        const responses = await client.makeServerStreamRequest(...codec("read"), request, limit()).toArray();
        return responses.flatMap(({ entities }) => entities.map(({ entity }) => entity.value));
      } catch (error) {
        return status[error.code];
      }
    },
    /** Its inbox gets each message's update, and then `{ case: "end" }` with a code. A null id is left unset. */
    openStream(id = electionId, bid = {}) {
      const stream = client.makeBidiStreamRequest(...codec("streamChannel"));
      const inbox = createInbox();
      stream.on("data", ({ update }) => inbox.put(update));
      stream.on("error", ({ code }) => inbox.put({ case: "end", value: status[code] }));
      const send = (kind, value) => stream.write({ update: { case: kind, value } });
      send("arbitration", { deviceId, electionId: id ?? undefined, ...bid });
      streams.push(stream);
      return { send, next: inbox.next, call: stream, close: () => stream.cancel() };
    },
    close() {
      for (const stream of streams) stream.cancel();
      client.close();
    },
  };
}

function changeFor({ entity }): Change {
  return entity.case === "meterEntry" || entity.value.isDefaultAction ? Change.MODIFY : Change.INSERT;
}

/** A switch with a primary client. Frames are written as "PORT: HEX". */
export async function startRig(kind: SwitchKind, onTransmit?: (port: number, frame: Uint8Array) => void) {
  const sent = createInbox<string>();
  const device = await startLocalSwitch(kind, {
    onTransmit: onTransmit ?? ((port, frame) => sent.put(`${port}: ${toHex(frame)}`)),
  });
  const client = connect(device.address);
  const stream = client.openStream();
  await stream.next();
  return {
    ...client,
    device,
    stream,
    async load(program: Program, config: EntriesConfig = {}) {
      const code = await client.push(program);
      if (code !== "OK") throw new Error(`the switch refused the pipeline: ${code}`);
      await client.fill(program, config);
    },
    sent: sent.take,
    /** Sends a frame, and waits for `count` frames, which come back sorted. A stray one shows in the next exchange. */
    async exchange(port: number, hex: string, count = 1): Promise<string[]> {
      device.inject(port, bytes(hex));
      return count === 0 ? [] : (await sent.take(count)).sort();
    },
    async stop() {
      client.close();
      await device.stop();
    },
  };
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A frame as `exchange` gives it. */
export const on = (port: number, hex: string): string => `${port}: ${hex.replaceAll(" ", "").toLowerCase()}`;
